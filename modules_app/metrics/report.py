"""The series as Prometheus reads them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from django.db import OperationalError
from django.db.models import Count, Min
from prometheus_client.utils import floatToGoString

from modules_app.hooks import config as hook_config
from modules_app.metrics.store import ADDON, add_up, prefix_of
from modules_app.models import Binding, Hook, Module, Series, ShellFolder, Task
from project.common.trees import Tree


def written_by_hooks() -> str:
    return exposition(Series.objects.filter(is_written_by_hook=True))


def of_operators() -> str:
    with suppress(OperationalError):  # a database that takes no writes is when the figures are needed most
        add_up()
    return exposition([*Series.objects.filter(is_written_by_hook=False), *_modules(), *_bindings(), *_queues()])


def exposition(series: Iterable[Series]) -> str:
    """Written here because the client library adds `_total` to every counter, and dashboards know the plain names."""
    lines, family = [], ""
    for each in sorted(series, key=lambda each: (each.name, each.key)):
        if each.name != family:
            lines.append(f"# TYPE {(family := each.name)} {each.type}\n")
        if each.type != "histogram":
            lines.append(_line(each.name, each.labels, each.value))
            continue
        for bound, seen in each.buckets:
            limit = "+Inf" if bound is None else floatToGoString(bound).removesuffix(".0")  # type: ignore[no-untyped-call]
            lines.append(_line(f"{each.name}_bucket", {**each.labels, "le": limit}, seen))
        lines.append(_line(f"{each.name}_sum", each.labels, each.value))
        lines.append(_line(f"{each.name}_count", each.labels, each.buckets[-1][1]))
    return "".join(lines)


def _line(name: str, labels: Tree, value: float) -> str:
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
    pairs = ",".join(f'{label}="{text.translate(escapes)}"' for label, text in sorted(labels.items()))
    return f"{name}{{{pairs}}} {value:.17g}\n" if pairs else f"{name} {value:.17g}\n"


def _gauge(name: str, value: float, **labels: str) -> Series:
    return Series(name=name, type="gauge", labels=labels, value=value)


def _modules() -> Iterator[Series]:
    for name, enabled, in_maintenance in Module.objects.exclude(path="").values_list(
        "name", "enabled", "in_maintenance"
    ):
        yield _gauge(f"{ADDON}mm_module_info", 1, module=name, enabled=str(bool(enabled)).lower())
        yield _gauge(f"{ADDON}mm_module_enabled", bool(enabled), module=name)
        if in_maintenance:
            yield _gauge(f"{ADDON}mm_module_maintenance", 1, moduleName=name, state="NoResourceReconciliation")


def _bindings() -> Iterator[Series]:
    for hook in Hook.objects.exclude(owner=ShellFolder.target).only("owner", "module", "name", "config"):
        bound = sum(len(hook.config[each]) if each in hook_config.LISTED else 1 for each in hook.bound_to)
        yield _gauge(f"{ADDON}binding_count", bound, hook=hook.name, module=hook.owner_name if hook.module_id else "")
    sizes: Counter[tuple[str, str, str, str]] = Counter()
    watching = Binding.objects.filter(family=hook_config.KUBERNETES).select_related("hook")
    for binding in watching.annotate(size=Count("entries")):
        sizes[prefix_of(binding.hook.owner), binding.hook.name, binding.name, binding.spec["queue"]] += binding.size
    for (prefix, name, binding_name, queue), size in sizes.items():
        yield _gauge(f"{prefix}kube_snapshot_objects", size, hook=name, binding=binding_name, queue=queue)


def _queues() -> Iterator[Series]:
    lengths: Counter[tuple[str, str]] = Counter()
    by_lane = Task.objects.order_by().values_list("lane")
    waiting = dict(by_lane.annotate(Count("id")))
    bindings = Binding.objects.select_related("hook").only("spec", "hook__owner")
    for prefix, name, lane in {(prefix_of(each.hook.owner), each.spec["queue"], each.lane) for each in bindings}:
        lengths[prefix, name] += waiting.get(lane, 0)
    heads = Task.objects.filter(id__in=by_lane.annotate(first=Min("id")).values("first"))
    for head in heads.select_related("hook", "binding").defer("event"):
        module = head.hook.owner_name if head.hook.module_id else ""
        labels = {"queue": head.binding.spec["queue"], "hook": head.hook.name, "module": module, "task_type": head.type}
        yield _gauge(f"{ADDON}tasks_queue_head_info", 1, **labels)
    for (prefix, name), length in lengths.items():
        yield _gauge(f"{prefix}tasks_queue_length", length, queue=name)
