"""Which of a queue's tasks one run of their hook takes. `take` runs in the transaction that claims its operation."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from django.db.models import Exists, Func, IntegerField, OuterRef, QuerySet, Subquery, Sum

from modules_app.config import places
from modules_app.hooks import contexts, pacing
from modules_app.hooks.config import KUBERNETES, snapshot_names
from modules_app.metrics import store as metrics
from modules_app.models import Binding, Global, Hook, Owner, ShellFolder, SnapshotEntry, Task
from modules_app.runner import execution, queues
from modules_app.runner.invocation import Invocation
from modules_app.runner.records import Trigger
from modules_app.runner.snapshots import Reader
from project.clusters.models import Cluster
from project.operations.kinds import Skipped, Wait
from project.operations.run import Run
from project.operations.stored import Memo
from project.storage.prepared import prepared

LOOKED_AHEAD = 2000
# A larger one is read after the claim: it would hold up other writers, and a crash inside the claim is not counted.
SMALL_BYTES = 128 << 10


class HookMemo(Memo):
    failed_in: str = ""  # the binding of its first failure
    first_failed_up_to: int = 0  # and the last task of that run
    most_tasks: int = 0  # since a crash


QueuedRun = Run[queues.HookRequest, HookMemo]


class _Bytes(Func):
    """Of a column as it is stored, which is a third more than its JSON."""

    function, output_field = "OCTET_LENGTH", IntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        return self.as_sql(compiler, connection, function="LENGTH")


@dataclass
class Batch:
    run: QueuedRun
    first: Task
    is_alone: bool
    cluster: Cluster | None
    invocation: Invocation | None = None  # once it has begun

    @cached_property
    def tasks(self) -> list[Task]:
        return [self.first] if self.is_alone else list(self.run.operation.tasks.select_related("binding"))

    @cached_property
    def owner(self) -> Owner:
        hook = self.first.hook
        return hook.module or (Global.get() if hook.owner == Global.target else ShellFolder())

    def begin(self) -> Invocation:
        """Reads the inputs, and records the start of the run."""
        hook, first, tasks = self.first.hook, self.tasks[0], self.tasks
        snapshots = Reader(hook, (task.binding for task in tasks))
        causes = [contexts.Cause(task.type, task.binding.spec, task.binding.position, task.event) for task in tasks]
        trigger = Trigger(
            binding=first.binding.spec["group"] or first.binding.name,
            context=contexts.for_causes(hook.config, causes, snapshots.read),
            summary=first.summary + (f" and {len(tasks) - 1} more" if len(tasks) > 1 else ""),
            activation=first.type,
            queue=first.binding.spec["queue"],
            is_retried=not first.binding.spec["allowFailure"],
            secret_bindings=snapshots.secret_bindings,
        )
        invocation = execution.prepare(self.run, self.owner, hook, trigger)
        invocation.cluster, first.binding.hook = self.cluster, hook
        with self.run.writing() as now:
            if not self.run.operation.failures:
                waited = max((now - first.created_at).total_seconds(), 0)
                name = f"{metrics.prefix_of(hook.owner)}task_wait_in_queue_seconds_total"
                metrics.attach(invocation.record, metrics.count(name, waited, **metrics.labels_of(first.binding)))
            invocation.open(now, self.run.operation)
        self.invocation = invocation
        return invocation


@prepared
def _first_task(operation: int) -> QuerySet[Any]:
    unlisted = Binding.objects.filter(hook=OuterRef("hook"), family=KUBERNETES, state__in=queues.UNLISTED)
    own = Task.objects.filter(operation=operation).select_related("binding", "hook__module")
    return own.annotate(
        size=_Bytes("event"),
        must_wait=Exists(unlisted),
        has_company=Exists(Task.objects.filter(lane=OuterRef("lane")).exclude(id=OuterRef("id"))),
        context=Subquery(Cluster.objects.filter(name=places.CLUSTER).values("context")),
    )[:1]


def take(run: QueuedRun, now: datetime) -> Batch | Skipped | Wait:
    """Also on a retry, so that it takes in what has queued up behind it."""
    first = next(iter(_first_task(run.operation.id)), None)
    if not first or first.must_wait:
        run.operation.tasks.update(operation=None)
        return Skipped("Its tasks are gone, or wait for the hook to start afresh.")
    hook = first.hook
    if limit := hook.config.get("settings"):
        seconds, full_at = pacing.take_token(limit, hook.tokens_full_at, now)
        if seconds:
            return Wait("The hook's `settings` limit how often it runs.", seconds)
        Hook.objects.filter(id=hook.id).update(tokens_full_at=full_at)
    if run.operation.crashes:
        halve(run, run.operation.tasks.count())
    cluster = None if first.context is None else Cluster(name=places.CLUSTER, context=first.context)
    size = _fold(run, first) if first.has_company else first.size + _snapshot_sizes(hook)(first.type, first.binding)
    batch = Batch(run, first, not first.has_company, cluster)
    if size <= SMALL_BYTES:
        batch.begin()
    return batch


def halve(run: QueuedRun, tasks: int) -> None:
    """After a run that may have ended for lack of memory."""
    run.memo.most_tasks = max(tasks // 2, 1)
    run.remember()


def _snapshot_sizes(hook: Hook) -> Callable[[str, Binding], int]:
    """For a task's type and binding, how much of the snapshots its item of the context repeats."""

    @cache
    def by_position() -> dict[int, int]:
        entries = SnapshotEntry.objects.filter(binding__hook=hook)
        return dict(entries.values_list("binding__position").annotate(size=Sum(_Bytes("entry"))))

    def size(type: str, binding: Binding) -> int:
        positions = contexts.positions(hook.config, snapshot_names(hook.config, binding.spec)).values()
        listed = [binding.position] if type == contexts.SYNCHRONIZATION and not binding.spec["group"] else []
        return sum(by_position().get(position, 0) for position in (*positions, *listed))

    return cache(size)


def _fold(run: QueuedRun, first: Task) -> int:
    """Gives the operation its tasks, and returns their size."""
    hook, bindings = first.hook, first.hook.bindings.in_bulk()
    behind = queues.runnable(first.lane).filter(id__gte=first.id)
    waiting = list(behind.values_list("id", "binding", "type", "hook")[:LOOKED_AHEAD])
    keys = [(hook_id, _fold_key(type, bindings.get(binding))) for _, binding, type, hook_id in waiting]
    takes_one = hook.config["configVersion"] == "v0" and hook.owner != ShellFolder.target
    most = 1 if takes_one else run.memo.most_tasks or pacing.MAX_BATCH
    alike = Task.objects.filter(id__in=[waiting[index][0] for index in pacing.batch(keys, most)])
    rows, snapshots = list(alike.values_list("id", "binding", "type", _Bytes("event"))), _snapshot_sizes(hook)
    count, size = pacing.fitting(
        (own + snapshots(type, bindings[binding]), bindings[binding].spec["group"]) for _, binding, type, own in rows
    )
    ticks = [(binding, id) for id, binding, type, _ in rows[:count] if type == contexts.SCHEDULE]
    Task.objects.filter(id__in={id for _, id in ticks} - set(dict(reversed(ticks)).values())).delete()
    run.operation.tasks.update(operation=None)
    Task.objects.filter(id__in=[row[0] for row in rows[:count]]).update(operation=run.operation)
    return size


def _fold_key(type: str, binding: Binding | None) -> object:
    """Events and schedules fold together. What may fail never does with what may not."""
    spec = binding.spec if binding else {}
    return spec.get("allowFailure"), spec.get("waitForSynchronization") if type == contexts.SYNCHRONIZATION else None
