"""The operation at the head of a queue: one run of a hook, for as many of its tasks as fold together.

A run that goes well takes three transactions: the one that queues it, the claim, and the one that ends the operation.
"""

import signal

from django.conf import settings
from django.urls import reverse

from modules_app.config import inputs
from modules_app.models import Global, Hook, Module, Phase
from modules_app.operations import converge, run_module, steps
from modules_app.runner import batches, execution, queues, records
from modules_app.runner.batches import Batch, HookMemo, QueuedRun
from modules_app.runner.effects import OnChange
from modules_app.values.names import GLOBAL
from project.common.errors import Problem
from project.live import feed
from project.operations import kinds, waking
from project.operations.kinds import Done, Outcome, Skipped
from project.operations.models import Operation, State
from project.processes.children import Killed
from project.storage.transactions import writing

# How a hook ends that the kernel kills for its memory, and a shell whose command it kills.
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


def _take(run: QueuedRun) -> Outcome | None:
    with writing() as now:
        if run.operation.crashes:
            records.mark_abandoned(run.operation.id)
        run.at_hand = taken = batches.take(run, now)
    return None if isinstance(taken, Batch) else taken


def _run(run: QueuedRun) -> Outcome:
    batch = run.at_hand
    assert isinstance(batch, Batch)
    if not batch.tasks:
        return Skipped("Its tasks are gone.")
    invocation = batch.invocation or batch.begin()
    trigger = invocation.trigger
    run.closings.append(invocation.close)
    try:
        with invocation.judged():
            execution.call(run, batch.owner, invocation, _on_change(run.operation, invocation.hook))
    except Problem as problem:
        if not trigger.is_retried:
            run.log(str(problem))
            return Done("The hook failed, which its binding allows.")
        if not run.memo.first_failed_up_to:
            run.memo.failed_in, run.memo.first_failed_up_to = trigger.binding, batch.tasks[-1].id
        if isinstance(problem, Killed) or invocation.record.exit_code in _KILLED:
            batches.halve(run, len(batch.tasks))
        run.remember()
        raise
    return Done(f"{trigger.summary}.")


def _on_change(operation: Operation, hook: Hook) -> OnChange:
    """What follows when the hook changes values. It runs in the transaction of that change."""

    def on_change(paths: list[str]) -> None:
        listed = ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
        cause = f"{hook.name} changed {listed}."
        if hook.module_id:
            _rerun(Module.objects.get(id=hook.module_id), cause, operation)
        else:
            _reload(cause, has_changed_flags=any(path.split("/")[1] != GLOBAL for path in paths))

    return on_change


def _rerun(module: Module, cause: str, parent: Operation) -> None:
    is_still_to_come = module.phase in (Phase.STARTUP, Phase.WAIT_FOR_SYNCHRONIZATION)
    if not module.enabled or is_still_to_come:
        return
    if module.is_held:
        module.requested_with[inputs.PATCHED] = "while it was held"
        module.save(update_fields=["requested_with"])
    else:
        run_module.request(Global.get(), module, cause, parent=parent)


def _reload(cause: str, *, has_changed_flags: bool) -> None:
    """A converge that is under way finishes first, or a busy hook would keep the last modules from ever running."""
    converge.ask_for_reload()
    is_under_way = Operation.objects.unfinished().filter(kind=steps.CONVERGE).exists()
    if not is_under_way or (has_changed_flags and Global.get().is_settled):
        converge.request(cause)


def _on_settled(operation: Operation) -> None:
    """Cancelling it is how its tasks are skipped."""
    request, memo = queues.HookRequest.read(operation.request), HookMemo.read(operation.memo)
    has_succeeded = operation.state == State.SUCCEEDED
    feed.publish(queues.TOPIC)
    if operation.failures or not has_succeeded:
        records.mark_abandoned(operation.id)
        waking.wake(queues.SYNCHRONIZING)
    if not operation.is_finished:
        return
    if not has_succeeded and memo.first_failed_up_to:  # retries took in the later ones, and they may be sound
        operation.tasks.filter(id__gt=memo.first_failed_up_to).update(operation=None)
    queues.drop_tasks(operation, request.lane)
    # Whatever became of its tasks, their failure holds nothing up any more.
    stuck = Hook.objects.filter(id=request.hook, is_stuck=True, failed_in=memo.failed_in) if operation.failures else ()
    for hook in stuck:
        hook.is_stuck = False
        if has_succeeded or operation.cancelled_by.startswith("the controller"):
            hook.clear_error()
        hook.save()
        records.announce(hook.owner)


KIND = kinds.register(
    kinds.Kind(
        queues.KIND,
        steps=(kinds.StepKind("run", "Run the hook", _run, timeout=2 * settings.HOOK_TIMEOUT + 60, opening=_take),),
        request=queues.HookRequest,
        memo=HookMemo,
        page=lambda operation: reverse("hook", args=[queues.HookRequest.read(operation.request).hook]),
        converges=True,
        is_routine=True,
        on_settled=_on_settled,
    )
)
