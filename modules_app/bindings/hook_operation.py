"""The operation at the head of a queue: it folds tasks into one run of their hook."""

from datetime import datetime

from django.conf import settings
from django.urls import reverse

from modules_app.bindings import queues
from modules_app.bindings.snapshots import Reader
from modules_app.execution import records, running
from modules_app.execution.records import Trigger
from modules_app.hooks import config as hook_config
from modules_app.hooks import contexts, pacing
from modules_app.lifecycle import steps, triggers
from modules_app.metrics import store as metrics
from modules_app.models import Hook, ShellFolder, SnapshotEntry, Task, owner_of
from project.common.errors import Problem
from project.live import feed
from project.operations import kinds
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.models import Operation, State
from project.operations.run import Run

LOOKED_AHEAD = 2000
# Every item of a batch repeats its snapshots, so large ones make for small batches.
MAX_SNAPSHOT_ENTRIES = 20_000


def _run(run: Run) -> Outcome:
    with run.writing() as now:
        claimed = _claim(run, now)
    if not isinstance(claimed, Hook):
        return claimed
    hook, tasks = claimed, list(Task.objects.filter(operation=run.operation).select_related("binding"))
    if not tasks or not (owner := owner_of(hook.owner)):
        return Skipped("Its tasks are gone.")
    trigger = _trigger(hook, tasks)
    try:
        running.execute(run, owner, hook, trigger, triggers.for_hook(run.operation, hook))
    except Problem as problem:
        if trigger.is_retried:
            run.remember(**{"failed_in": trigger.binding, "first_failed_up_to": tasks[-1].id, **run.memo})
            raise
        run.log(str(problem))
        return Done("The hook failed, which its binding allows.")
    return Done(f"{trigger.summary}.")


def _claim(run: Run, now: datetime) -> Hook | Outcome:
    """Also on a retry, so that it takes in what has queued up behind it."""
    lane, own = run.request["lane"], Task.objects.filter(operation=run.operation)
    first = queues.runnable(lane).filter(operation=run.operation).select_related("hook", "binding").first()
    if not first or queues.is_listing(first.hook_id):
        own.update(operation=None)
        return Skipped("Its tasks are gone, or wait for the hook to start afresh.")
    hook = first.hook
    if limit := hook.config.get("settings"):
        seconds, full_at = pacing.take_token(limit, hook.tokens_full_at, now)
        if seconds:
            return Wait("The hook's `settings` limit how often it runs.", seconds)
        Hook.objects.filter(id=hook.id).update(tokens_full_at=full_at)
    if Task.objects.filter(lane=lane).exclude(id=first.id).exists():
        _fold(run, first)
    if not run.operation.failures:
        prefix = metrics.SHELL if hook.owner == ShellFolder.target else metrics.ADDON
        waited = max((now - first.created_at).total_seconds(), 0)
        labels = {"hook": hook.name, "binding": first.binding.name, "queue": first.binding.spec["queue"]}
        metrics.record(metrics.count(f"{prefix}task_wait_in_queue_seconds_total", waited, **labels), hook=hook)
    return hook


def _fold(run: Run, first: Task) -> None:
    lane, hook = first.lane, first.hook
    waiting = list(
        queues.runnable(lane).filter(id__gte=first.id).values_list("id", "binding", "type", "hook")[:LOOKED_AHEAD]
    )
    specs = dict(hook.bindings.values_list("id", "spec"))
    flags = {id: (spec["allowFailure"], spec.get("waitForSynchronization")) for id, spec in specs.items()}
    keys = [(hook_id, _fold_key(type, flags.get(binding))) for _, binding, type, hook_id in waiting]
    Task.objects.filter(operation=run.operation).update(operation=None)
    taken = Task.objects.filter(id__in=[waiting[index][0] for index in pacing.batch(keys, _batch_limit(hook))])
    ticks = taken.filter(type=contexts.SCHEDULE)
    ticks.exclude(id__in=list(dict(ticks.order_by("-id").values_list("binding", "id")).values())).delete()
    taken.update(operation=run.operation)


def _fold_key(type: str, flags: tuple[bool, bool | None] | None) -> object:
    """Events and schedules fold together. What may fail never does with what may not."""
    return flags if type == contexts.SYNCHRONIZATION or flags is None else flags[0]


def _batch_limit(hook: Hook) -> int:
    if hook.config["configVersion"] == "v0" and hook.owner != ShellFolder.target:
        return 1
    bindings = [*hook.config.get(hook_config.KUBERNETES, []), *hook.config.get(hook_config.SCHEDULE, [])]
    if not any(binding["includeSnapshotsFrom"] for binding in bindings):
        return pacing.MAX_BATCH
    entries = SnapshotEntry.objects.filter(binding__hook=hook).count()
    return min(max(MAX_SNAPSHOT_ENTRIES // max(entries, 1), 1), pacing.MAX_BATCH)


def _trigger(hook: Hook, tasks: list[Task]) -> Trigger:
    snapshots, first = Reader(hook), tasks[0]
    causes = [contexts.Cause(task.type, task.binding.spec, task.binding.position, task.event) for task in tasks]
    return Trigger(
        binding=first.binding.spec["group"] or first.binding.name,
        context=contexts.for_causes(hook.config, causes, snapshots.read),
        summary=first.summary + (f" and {len(tasks) - 1} more" if len(tasks) > 1 else ""),
        activation=first.type,
        queue=first.binding.spec["queue"],
        is_retried=not first.binding.spec["allowFailure"],
        secret_bindings=snapshots.secret_bindings,
    )


def _on_settled(operation: Operation) -> None:
    """Cancelling it is how its tasks are skipped."""
    records.mark_abandoned(operation.id)
    steps.wake_synchronizing()
    if not operation.is_finished:
        feed.publish(queues.TOPIC)
        return
    tasks = Task.objects.filter(operation=operation)
    if operation.state != State.SUCCEEDED and (last := operation.memo.get("first_failed_up_to")):
        tasks.filter(id__gt=last).update(operation=None)  # retries took these in, and they may be sound
    tasks.delete()
    # Whatever became of its tasks, their failure holds nothing up any more.
    stuck = Hook.objects.filter(id=operation.request["hook"], is_stuck=True)
    if operation.failures and (hook := stuck.filter(failed_in=operation.memo.get("failed_in", "")).first()):
        hook.is_stuck = False
        if operation.state == State.SUCCEEDED or operation.cancelled_by.startswith("the controller"):
            hook.clear_error()
        hook.save()
        records.announce(hook.owner)
    queues.advance_all([operation.request["lane"]])


KIND = kinds.register(
    kinds.Kind(
        queues.KIND,
        steps=(kinds.StepKind("run", "Run the hook", _run, timeout=2 * settings.HOOK_TIMEOUT + 60),),
        page=lambda operation: reverse("hook", args=[operation.request["hook"]]),
        converges=True,
        is_routine=True,
        on_settled=_on_settled,
    )
)
