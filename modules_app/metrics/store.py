"""Counting. Everything here runs inside `writing()`."""

from collections.abc import Iterable, Sequence

from modules_app.hooks.metrics import EXPIRE, MAX_SERIES, TYPES, Sample
from modules_app.models import Hook, Series
from project.common.errors import Invalid, TooLarge
from project.common.trees import digest

ADDON = "addon_operator_"
SHELL = "shell_operator_"
SECONDS_BUCKETS = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 300)
_PER_QUERY = 500


def count(name: str, by: float = 1, **labels: str) -> Sample:
    return Sample("add", name, by, labels)


def gauge(name: str, value: float, **labels: str) -> Sample:
    return Sample("set", name, value, labels)


def timing(name: str, seconds: float, **labels: str) -> Sample:
    return Sample("observe", name, seconds, labels, SECONDS_BUCKETS)


def record(*samples: Sample, hook: Hook | None = None) -> None:
    _store(samples, hook, is_written_by_hook=False)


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
    labelled = [Sample(it.action, it.name, it.value, {**it.labels, **own}, it.buckets, it.group) for it in standing]
    _store(labelled, hook, is_written_by_hook=True)
    if written.filter(hook=hook).count() > MAX_SERIES:
        raise TooLarge(f"The metrics of {hook.name} would be more than {MAX_SERIES:,} series.")


def _store(samples: Iterable[Sample], hook: Hook | None, *, is_written_by_hook: bool) -> None:
    keyed = [(digest(sample.name, sample.labels, is_written_by_hook), sample) for sample in samples]
    rows = Series.objects.in_bulk({key for key, _ in keyed})
    for key, sample in keyed:
        row = rows.setdefault(key, Series(key, sample.name, TYPES[sample.action], sample.labels))
        row.hook, row.group, row.is_written_by_hook = hook, sample.group, is_written_by_hook
        row.value = sample.value if sample.action == "set" else row.value + sample.value
        if sample.action == "observe":
            buckets = row.buckets or [[bound, 0] for bound in (*sample.buckets, None)]
            row.buckets = [[bound, seen + (bound is None or sample.value <= bound)] for bound, seen in buckets]
    Series.objects.bulk_create(
        rows.values(),
        batch_size=_PER_QUERY,
        update_conflicts=True,
        unique_fields=["key"],
        update_fields=["value", "buckets", "group"],
    )
