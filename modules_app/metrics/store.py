"""Counting. Everything here but `add_up` runs inside `writing()`.

An event and its hook run cost no statement here. Their samples go into rows that are written anyway, so a crash loses
none, and `add_up` moves them into the series: every few seconds, and before a scrape.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from modules_app.hooks.metrics import EXPIRE, MAX_SERIES, TYPES, Sample
from modules_app.models import Binding, Hook, HookRun, Series, ShellFolder
from project.common.errors import Invalid, TooLarge
from project.common.trees import digest
from project.storage import prepared
from project.storage.transactions import writing

ADDON = "addon_operator_"
SHELL = "shell_operator_"
SECONDS_BUCKETS = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 300)
_RUNS_PER_TRANSACTION = 100

_series = prepared.prepared(lambda keys: Series.objects.filter(key__in=prepared.one_of(keys)))


def prefix_of(owner: str) -> str:
    return SHELL if owner == ShellFolder.target else ADDON


def labels_of(binding: Binding) -> dict[str, str]:
    return {"hook": binding.hook.name, "binding": binding.name, "queue": binding.spec["queue"]}


def count(name: str, by: float = 1, **labels: str) -> Sample:
    return Sample("add", name, by, labels)


def gauge(name: str, value: float, **labels: str) -> Sample:
    return Sample("set", name, value, labels)


def timing(name: str, seconds: float, **labels: str) -> Sample:
    return Sample("observe", name, seconds, labels, SECONDS_BUCKETS)


def record(*samples: Sample, hook: Hook | None = None) -> None:
    _store([(sample, hook.id if hook else None) for sample in samples])


def attach(run: HookRun, *samples: Sample) -> None:
    """The caller saves the run."""
    run.uncounted = [*(run.uncounted or ()), *map(vars, samples)]


def event_timings(seconds: Mapping[str, float]) -> str:
    """What to append to `Binding.uncounted`."""
    return "".join(f"{name}={each:.6g} " for name, each in seconds.items())


def add_up() -> None:
    bindings = Binding.objects.exclude(uncounted="")
    if bindings.exists():
        with writing():
            _store((each, it.hook_id) for it in bindings.select_related("hook") for each in _of_events(it))
            bindings.update(uncounted="")
    runs = HookRun.objects.filter(uncounted__isnull=False).exclude(state="running").order_by("id")
    for _ in range(0, runs.count(), _RUNS_PER_TRANSACTION):
        with writing():
            some = list(runs.values_list("id", "owner", "hook", "uncounted")[:_RUNS_PER_TRANSACTION])
            known = Hook.objects.filter(name__in={row[2] for row in some}).values_list("owner", "name", "id")
            hooks = {(owner, name): id for owner, name, id in known}
            _store((Sample(**each), hooks[row[1:3]]) for row in some if row[1:3] in hooks for each in row[3] or ())
            HookRun.objects.filter(id__in=[row[0] for row in some]).update(uncounted=None)


def _of_events(binding: Binding) -> Iterable[Sample]:
    prefix, labels = prefix_of(binding.hook.owner), labels_of(binding)
    for name, seconds in (each.split("=") for each in binding.uncounted.split()):
        yield timing(f"{prefix}kube_{name}_duration_seconds", float(seconds), **labels)


def record_written(hook: Hook, samples: Sequence[Sample]) -> None:
    """Writing to a group replaces it. Without a group, gauges are replaced in the same way and the rest add up."""
    written = Series.objects.filter(is_written_by_hook=True)
    groups = {sample.group for sample in samples}
    written.filter(group__in=groups - {""}).delete()
    if "" in groups or hook.name in groups:
        ungrouped = written.filter(hook=hook, group="")
        is_expired = any(sample.action == EXPIRE and sample.group in ("", hook.name) for sample in samples)
        (ungrouped if is_expired else ungrouped.filter(type="gauge")).delete()
    last_expiry = {sample.group: index for index, sample in enumerate(samples) if sample.action == EXPIRE}
    standing = [sample for index, sample in enumerate(samples) if index > last_expiry.get(sample.group, -1)]
    types = dict(written.filter(name__in={sample.name for sample in standing}).values_list("name", "type").distinct())
    for sample in standing:
        if types.setdefault(sample.name, TYPES[sample.action]) != TYPES[sample.action]:
            raise Invalid(f"The metrics of {hook.name}: {sample.name} is a {types[sample.name]} already.")
    own = {"hook": hook.name, **({"module": hook.owner_name} if hook.module_id else {})}
    _store([(replace(each, labels=each.labels | own), hook.id) for each in standing], is_written_by_hook=True)
    if written.filter(hook=hook).count() > MAX_SERIES:
        raise TooLarge(f"The metrics of {hook.name} would be more than {MAX_SERIES:,} series.")


def _store(samples: Iterable[tuple[Sample, int | None]], *, is_written_by_hook: bool = False) -> None:
    """Each sample comes with the id of its hook."""
    keyed = [(digest(sample.name, sample.labels, is_written_by_hook), sample, hook) for sample, hook in samples]
    rows = {row.key: row for row in _series({key for key, _, _ in keyed})}
    for key, sample, hook in keyed:
        row = rows[key] = rows.get(key) or Series(key, sample.name, TYPES[sample.action], sample.labels)
        row.hook_id, row.group, row.is_written_by_hook = hook, sample.group, is_written_by_hook
        row.value = sample.value if sample.action == "set" else row.value + sample.value
        if sample.action == "observe":
            buckets = row.buckets or [[bound, 0] for bound in (*sample.buckets, None)]
            row.buckets = [[bound, seen + (bound is None or sample.value <= bound)] for bound, seen in buckets]
    prepared.insert(rows.values(), ["key"], ["value", "buckets", "group"])
