"""Cancelling, pausing, resuming, retrying and answering. What is done to a parent reaches its children."""

from collections.abc import Callable
from datetime import datetime

from project.accounts import audit, refusals
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Forbidden
from project.operations import answers, kinds, registry, rights, scheduling, service, transitions, waking
from project.operations.models import IN_CLEANUP, STEPS_DONE, Operation, State, Step, StepState
from project.operations.queries import get_for
from project.storage.transactions import writing


def withdraw(by: str, *operations: Operation) -> None:
    """Cancels operations that the controller no longer wants."""
    with writing() as now:
        for operation in operations:
            transitions.cancel(_fresh(operation), by, now)


def cancel(actor: Actor, operation_id: int, wait: str = "") -> Operation:
    """With `wait` it is a no to that question, and does not stop what someone else has approved since."""
    with writing() as now:
        operation = _steered(actor, "cancel", operation_id)
        answers.require_open(operation, wait)
        _require(not operation.is_finished, operation, "cancelled")
        transitions.cancel(operation, actor.name, now)
    return _fresh(operation)


def pause(actor: Actor, operation_id: int) -> Operation:
    """A step that is running finishes first."""
    with writing() as now:
        operation = _steered(actor, "pause", operation_id)
        _require(operation.can_be_stopped, operation, "paused")
        transitions.pause(operation, actor.name, now)
    return _fresh(operation)


def resume(actor: Actor, operation_id: int) -> Operation:
    with writing() as now:
        operation = _steered(actor, "resume", operation_id)
        _require(bool(operation.paused_by) and not operation.is_finished, operation, "resumed")
        _resume(actor, operation, now)
    return _fresh(operation)


def _resume(actor: Actor, operation: Operation, now: datetime) -> None:
    _require_open(actor, operation)
    by, operation.paused_by = operation.paused_by, ""
    if operation.state == State.PAUSED:
        transitions.hand_over(operation, now)
    else:
        operation.store()
        operation.announce()
    # It may have its pause from one that it replaced, whose children have yet to end.
    replaced = Operation.objects.unfinished().brief().filter(superseded_by=operation)
    for child in (child for parent in (operation, *replaced) for child in transitions.each_child(parent)):
        if child.paused_by == by and not child.is_finished:
            _resume(actor, child, now)


def retry(actor: Actor, operation_id: int) -> Operation:
    """Ends a back-off now, or takes a failed or cancelled operation up again where it stopped."""
    with writing() as now:
        operation = _steered(actor, "retry", operation_id)
        if operation.is_finished and kinds.of(operation).takes_an_admin:
            actor.require(Role.ADMIN, f"retry operation {operation.id}")
        if operation.is_finished and (why := operation.notes.is_spent or rights.why_outdated(operation)):
            raise Conflict(f"Operation {operation.id} cannot be retried. {why}")
        _require(operation.can_retry, operation, "retried")
        _retry(actor, operation, now)
    return _fresh(operation)


def _retry(actor: Actor, operation: Operation, now: datetime, parent: Operation | None = None) -> None:
    if had_ended := operation.is_finished:
        operation.emergency_at = registry.freezes.passed_down(parent, operation) if parent else None
    _require_open(actor, operation)
    if had_ended:
        _reopen(operation, parent)
        if (operation.requested_by or not parent) and service.needs_second_person(operation):
            service.ask_second_person(actor.name, operation)
    operation.retries += 1
    transitions.hand_over(operation, now)
    if had_ended and not operation.awaits_second_person:
        _retry_children(actor, operation, now)


def _retry_children(actor: Actor, parent: Operation, now: datetime) -> None:
    for child in transitions.each_child(parent, State.FAILED, State.CANCELLED):
        if child.is_finished and child.can_retry:
            child.requesters = sorted({*child.requesters, *parent.requesters})
            _retry(actor, child, now, parent)


def _reopen(operation: Operation, parent: Operation | None) -> None:
    kind, steps = kinds.of(operation), Step.objects.filter(operation=operation)
    if operation.ends_as:
        last, *earlier = steps.reverse()
        last.delete()
        for step in earlier if kind.children else ():  # a parent may have waited for them before its clean-up and after
            is_join = kind.children and step.name == kind.children.name and step.state in STEPS_DONE
            if not (kind.is_cleanup(step.name) or is_join):
                break
            step.delete()
        operation.owned.filter(child_key__startswith=IN_CLEANUP).update(child_key="")
    failed = steps.filter(state=StepState.FAILED).first()
    if failed and (from_step := kind.step(failed.name).retry_from):
        transitions.rewind(operation, from_step)
    steps.filter(state__in=(StepState.FAILED, StepState.CANCELLED)).update(state=StepState.PENDING, waiting_since=None)
    with operation.noting() as notes:
        notes.first_cause = notes.first_cause or operation.error
        notes.seconded_for = parent.notes.seconded_for if parent else []
    operation.cancelled_by = operation.paused_by = operation.approved_by = operation.ends_as = operation.error = ""
    operation.failures = operation.crashes = 0
    operation.approvals, operation.answer, operation.finished_at = {}, {}, None


def approve(actor: Actor, operation_id: int, wait: str = "") -> Operation:
    return _answer(actor, operation_id, wait, skips=False)


def skip(actor: Actor, operation_id: int, wait: str = "") -> Operation:
    return _answer(actor, operation_id, wait, skips=True)


def _answer(actor: Actor, operation_id: int, wait: str, *, skips: bool) -> Operation:
    """`wait` is the `wait_id` that the person saw. With it, a late or repeated answer cannot hit a later question."""
    with writing() as now:
        action = "skip" if skips else "approve"
        operation = _steerable(actor, action, operation_id)
        if not skips:
            registry.approvals.require_second_person(actor, operation)
        question = answers.question_for(operation, wait, skips=skips)
        if question.asks_for and operation.owned.filter(id=question.asks_for).exists():
            _answer(actor, question.asks_for, question.name, skips=skips)  # with all the checks of the child
        else:
            told = answers.told(operation, question, skips=skips)
            audit.record(actor, f"operation.{action}", operation.target, told)
            _require_open(actor, operation)
            if operation.awaits_second_person:
                _second(actor, operation, now)
            else:
                answers.give(operation, actor.name, now, skips=skips)
            waking.prompt(*operation.owner_topics)
    return _fresh(operation)


def _second(actor: Actor, operation: Operation, now: datetime) -> None:
    operation.approved_by, operation.awaits_second_person, operation.question = actor.name, False, {}
    with operation.noting() as notes:
        notes.seconded_for = sorted({*notes.seconded_for, *registry.approvals.guarded_places(operation)})
    operation.store()
    # Only now, or asking would be enough to stop them. And first, so that their children end before this one begins.
    transitions.supersede_older(operation, now)
    transitions.hand_over(operation, now)
    _retry_children(actor, operation, now)


def pass_on(operation_id: int, wait: str, by: str, *, skips: bool) -> None:
    """An answer that a person gave to an operation which asked on this one's behalf."""
    with writing() as now:
        if (operation := Operation.objects.get(id=operation_id)).wait_id == wait and not operation.awaits_second_person:
            answers.give(operation, by, now, skips=skips)


def steer(actor: Actor, operation_id: int, action: str, wait: str = "") -> Operation:
    target = Operation.objects.filter(id=operation_id).values_list("target", flat=True).first() or "operations"
    with refusals.noting(target, f"operation {operation_id}: {action}"):
        if action in ("approve", "skip"):
            return _answer(actor, operation_id, wait, skips=action == "skip")
        return cancel(actor, operation_id, wait) if action == "cancel" else ACTIONS[action](actor, operation_id)


ACTIONS: dict[str, Callable[[Actor, int], Operation]] = {
    each.__name__: each for each in (cancel, pause, resume, retry, approve, skip)
}


def _fresh(operation: Operation) -> Operation:
    return Operation.objects.get(id=operation.id)


def _steered(actor: Actor, action: str, operation_id: int) -> Operation:
    operation = _steerable(actor, action, operation_id)
    audit.record(actor, f"operation.{action}", operation.target, f"operation {operation.id}: {operation.title}.")
    return operation


def _steerable(actor: Actor, action: str, operation_id: int) -> Operation:
    actor.require(Role.OPERATOR, f"{action} an operation")
    operation = get_for(actor, operation_id)
    if not rights.is_within_limit(actor, action, operation):
        raise Forbidden(
            f"Operation {operation.id} runs with rights beyond its namespace, so {actor.name} cannot {action} it. "
            "Ask someone who is not limited, or request the change yourself."
        )
    return operation


def _require_open(actor: Actor, operation: Operation) -> None:
    if operation.requested_by:  # before Quarterdeck was started with --observe
        rights.require_writable(kinds.of(operation))
    if rights.heeds_freezes(operation):
        registry.freezes.let_through(actor, operation)
        scheduling.follow_emergency(operation)  # one whose step is running is not queued again


def _require(allowed: bool, operation: Operation, action: str) -> None:
    if not allowed:
        raise Conflict(f"Operation {operation.id} cannot be {action}: its status is “{operation.status}”.")
