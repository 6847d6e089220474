"""Every way in which an operation moves on. Each runs inside `writing()` on a row that was read there."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from project.common.headlines import headline
from project.operations import backoff, kinds, logs, questions, registry, scheduling, waking
from project.operations.models import IN_CLEANUP, UNFINISHED, Operation, OperationQuerySet, State, Step, StepState
from project.operations.stored import Request
from project.storage import bells
from project.storage.prepared import prepared
from project.storage.transactions import isolated

log = logging.getLogger(__name__)

# A step that takes its worker down every time must not do so for ever.
MAX_CRASHES = 5
LOOKS_SOON = timedelta(seconds=1)
_FIRST_CAUSE = "\nThe first attempt failed differently: "


def drop_lease(operation: Operation) -> None:
    operation.lease = operation.lease_until = None
    operation.worker = operation.pool = operation.runs_in = ""


def hand_over(operation: Operation, now: datetime) -> None:
    """Passes it to the next free worker, unless someone has asked it to stop."""
    drop_lease(operation)
    if operation.cancelled_by and not operation.ends_as:
        end(operation, State.CANCELLED, now)
    elif operation.paused_by and not operation.ends_as:
        operation.state, operation.reason = State.PAUSED, f"Paused by {operation.paused_by}."
        operation.wake_at, operation.needs_approval = None, False
        _settle(operation)
    elif operation.awaits_second_person and not operation.ends_as:
        losses, shown = operation.planned.losses, Request.read(operation.request).shown_losses
        agreed = [loss for loss in losses if loss.id in shown]
        question = questions.about_plan(operation.requesters, agreed, asks_again=agreed != losses)
        operation.state, operation.needs_approval = State.WAITING, True
        operation.question, operation.reason = question.stored(), question.text
        _settle(operation)
    else:
        scheduling.make_ready(operation)


def each_child(operation: Operation, *states: str) -> Iterator[Operation]:
    """By default the unfinished ones. Newest first, and each read in its turn, as one may change the others."""
    found = operation.owned.filter(state__in=states or UNFINISHED).values_list("id", flat=True)
    for child in list(found) if kinds.of(operation).children else ():
        yield Operation.objects.get(id=child)


def cancel(operation: Operation, by: str, now: datetime) -> None:
    if operation.is_finished:
        return
    for child in each_child(operation):
        if not child.child_key.startswith(IN_CLEANUP):
            cancel(child, by, now)
    if operation.ends_as:
        return
    operation.cancelled_by = by
    if operation.lease:  # its worker stops the step, and ends it
        operation.store()
        operation.announce()
    else:
        end(operation, State.CANCELLED, now)


def call_off_children(operation: Operation, now: datetime) -> None:
    """For a parent that fails or is replaced. Those under way may finish, but nothing starts or tries for ever."""
    for child in each_child(operation):
        is_idle = not child.started_at or not (child.holds_lanes or child.needs_cleanup)
        is_endless = kinds.of(child).converges and child.is_backing_off
        if (is_idle or is_endless) and not child.child_key.startswith(IN_CLEANUP):
            cancel(child, f"the controller, as operation {operation.id} has stopped", now)


def pause(operation: Operation, by: str, now: datetime) -> None:
    """One that was woken a moment ago gives back the lanes that its wait had lent out."""
    operation.paused_by = operation.paused_by or by  # who may resume it follows from that
    for child in each_child(operation):
        if child.can_be_stopped:
            pause(child, operation.paused_by, now)
    if operation.lease:
        operation.store()
        operation.announce()
        return
    step = scheduling.current_step(operation)
    if operation.holds_lanes and step and step.state == StepState.WAITING and operation.notes.lent_lanes:
        _rest(operation, "", None, False, now)
    else:
        hand_over(operation, now)


def wait(operation: Operation, step: Step, outcome: kinds.Wait, reason: str, now: datetime) -> None:
    step.waiting_since = step.waiting_since or now
    seconds = outcome.seconds
    if outcome.give_up_after is not None:
        step.deadline = step.waiting_since + timedelta(seconds=outcome.give_up_after)
        if (remaining := (step.deadline - now).total_seconds()) <= 0:
            fail(operation, step, f"Gave up after {outcome.give_up_after:g} s. {reason}", False, now)
            return
        seconds = remaining if seconds is None else min(seconds, remaining)
    step.state, step.note, step.attempts = StepState.WAITING, reason, step.attempts - 1
    step.save()
    if not operation.ends_as:
        operation.error = ""
    with operation.noting() as notes:
        notes.lent_lanes = not outcome.keep_lanes
    if operation.woken and not operation.paused_by:
        hand_over(operation, now)
        return
    operation.needs_approval = outcome.question is not None
    operation.question = outcome.question.stored() if outcome.question else {}
    _rest(operation, step.note, seconds, outcome.keep_lanes, now)


def fail(
    operation: Operation, step: Step, error: str, transient: bool, now: datetime, *, is_final: bool = False
) -> None:
    kind = kinds.of(operation)
    operation.failures += 1
    with operation.noting() as notes:
        notes.failed_in_passing = transient
    step.state, step.note, step.finished_at, step.waiting_since = StepState.FAILED, "", now, None
    step.save()
    logs.append(step, f"Failed: {error}")
    log.warning("Operation %d (%s) failed at “%s”: %s", operation.id, operation.title, step.title, headline(error))
    converges = kind.converges and not (operation.ends_as or is_final)
    tries_again = converges or (transient and operation.failures < kind.attempts)
    if not operation.ends_as:
        earlier = operation.error or notes.first_cause
        operation.error = error if kind.converges else _with_first_cause(error, earlier)
    elif not tries_again:
        operation.error = f"{operation.error} The clean-up failed: {error}".strip()
    if not tries_again:
        end(operation, operation.ends_as or State.FAILED, now)
        return
    if from_step := kind.step(step.name).retry_from:
        rewind(operation, from_step, keep=step)
    delay = backoff.delay(operation.failures)
    _rest(operation, f"Attempt {operation.failures} failed.", delay, not kind.converges, now)


def _with_first_cause(error: str, earlier: str) -> str:
    """Later attempts often fail only because the first one did."""
    first = earlier.rpartition(_FIRST_CAUSE)[2]
    return error if first in ("", error) else f"{error}{_FIRST_CAUSE}{first}"


def interrupt(operation: Operation, why: str, now: datetime, *, crashed: bool) -> None:
    """The step's outcome is unknown. It runs again, and recognises what it has done already."""
    step = scheduling.current_step(operation)
    assert step
    operation.crashes += crashed
    if operation.crashes >= MAX_CRASHES:
        operation.crashes = 0
        fail(operation, step, f"{why} That has happened {MAX_CRASHES} times.", False, now)
        return
    step.state, step.note = StepState.PENDING, why
    if operation.cancelled_by and not operation.ends_as:
        step.state, step.finished_at = StepState.CANCELLED, now
    step.save()
    logs.append(step, why)
    hand_over(operation, now)


def rewind(operation: Operation, from_step: str, keep: Step | None = None) -> None:
    steps = Step.objects.filter(operation=operation)
    later = steps.filter(position__gte=steps.get(name=from_step).position)
    if keep:
        later = later.exclude(id=keep.id)
    later.update(state=StepState.PENDING, note="", finished_at=None, waiting_since=None)


def end(operation: Operation, state: str, now: datetime) -> None:
    drop_lease(operation)
    operation.awaits_second_person = False
    steps = Step.objects.filter(operation=operation)
    if state == State.FAILED and operation.child_key and not operation.ends_as:
        _stop_siblings(operation, now)
    if state == State.CANCELLED and not operation.ends_as:
        steps.filter(state__in=(StepState.RUNNING, StepState.WAITING)).update(
            state=StepState.CANCELLED, finished_at=now
        )
    if last := _last_step(operation, state, now):
        Step.objects.create(operation=operation, position=steps.count(), name=last.name, title=last.title)
        if state != State.SUCCEEDED:
            operation.ends_as, operation.failures = state, 0
        hand_over(operation, now)
        return
    operation.state, operation.finished_at = state, now
    operation.holds_lanes, operation.wake_at, operation.needs_approval = False, None, False
    operation.reason = f"Cancelled by {operation.cancelled_by}." if state == State.CANCELLED else ""
    if operation.superseded_by_id:
        operation.reason = f"Superseded by operation {operation.superseded_by_id}."
    if state == State.SUCCEEDED:
        operation.error = ""
    _settle(operation)


def _stop_siblings(failed: Operation, now: datetime) -> None:
    """Its worker would begin the next of them before the parent has had a look."""
    parent = Operation.objects.brief().get(id=failed.parent_id or 0)
    if kinds.of(parent).stops_at_first_failure and not parent.ends_as:
        call_off_children(parent, now)


def _last_step(operation: Operation, state: str, now: datetime) -> kinds.StepKind | None:
    """What still has to happen before it may end in that state."""
    kind = kinds.of(operation)
    if state == State.SUCCEEDED:
        return kind.children if kind.children and operation.owned.exclude(state=state).exists() else None
    call_off_children(operation, now)
    if kind.children and operation.owned.unfinished().exists():
        return kind.children
    if not (kind.cleanup and operation.needs_cleanup):
        return None
    cleanup = kind.step(operation.notes.cleanup or kind.cleanup.name)
    has_run = operation.ends_as and (not kind.children or operation.steps.filter(name=cleanup.name).exists())
    return None if has_run else cleanup


@prepared
def _idle_before(id: int, target: str, supersede_key: str) -> OperationQuerySet:
    same_work = Operation.objects.filter(target=target, supersede_key=supersede_key)
    return same_work.unfinished().filter(ends_as="", holds_lanes=False, id__lt=id)


def supersede_older(operation: Operation, now: datetime) -> None:
    if operation.supersede_key:
        for replaced in _idle_before(operation.id, operation.target, operation.supersede_key):
            _supersede(replaced, operation, now)


def _supersede(operation: Operation, newer: Operation, now: datetime) -> None:
    if operation.paused_by:  # a pause is meant for the work, whichever operation carries it
        newer.paused_by = operation.paused_by
        newer.store()
        if not newer.lease:
            hand_over(newer, now)
    operation.superseded_by = newer
    operation.needs_cleanup = False  # the newer one meets the same state
    end(operation, State.CANCELLED, now)


def _rest(operation: Operation, reason: str, seconds: float | None, keep_lanes: bool, now: datetime) -> None:
    drop_lease(operation)
    keep_lanes = keep_lanes or bool(operation.ends_as)  # nothing may meet what is still to be cleaned up
    if not keep_lanes and operation.supersede_key:
        same_work = Operation.objects.brief().filter(supersede_key=operation.supersede_key, target=operation.target)
        if newer := same_work.unfinished().filter(id__gt=operation.id, awaits_second_person=False).first():
            _supersede(operation, newer, now)
            return
    # Only `_settle` gives claims up. One that ends may go on to a clean-up instead, and would queue behind itself.
    operation.holds_lanes = keep_lanes or bool(operation.cancelled_by)
    if (operation.cancelled_by or operation.paused_by) and not operation.ends_as:
        hand_over(operation, now)
        return
    operation.state, operation.reason = State.WAITING, reason
    operation.wake_at = None if seconds is None else now + timedelta(seconds=seconds)
    if operation.wake_at:
        bells.ring(scheduling.TIMER_BELL)
    _settle(operation)


def _is_news_to_its_parent(child: Operation) -> bool:
    """An ordinary wait is not, nor a success if the parent is about to look anyway. One that asks is always told."""
    is_waiting = child.state == State.WAITING and not (child.needs_approval or kinds.of(child).converges)
    if not (is_waiting or child.state == State.SUCCEEDED):
        return True
    if not (resting := _resting(child.parent_id)):
        return True
    (wake_at,) = resting[0]
    return not (is_waiting or (wake_at and wake_at <= timezone.now() + LOOKS_SOON))


@prepared
def _resting(id: int) -> QuerySet[Operation, tuple[datetime | None]]:
    return Operation.objects.filter(id=id, state=State.WAITING, needs_approval=False).values_list("wake_at")


def _settle(operation: Operation) -> None:
    operation.store()
    operation.announce()
    if not operation.holds_lanes:
        scheduling.release(operation)
    if operation.child_key and _is_news_to_its_parent(operation):
        waking.prompt(*operation.owner_topics)
    kind = kinds.of(operation)
    # One that converges tells of its own failures, so after none there is no recovery to tell of either.
    is_uneventful = kind.is_routine and kind.converges and operation.state == State.SUCCEEDED and not operation.failures
    for on_settled in filter(None, (kind.on_settled, *(() if is_uneventful else registry.listeners))):
        try:
            with isolated():
                on_settled(operation)
        except (OperationalError, InterfaceError):
            raise
        except Exception:  # it would come again at every takeover, and stop the timers of all operations
            log.exception("Could not record the outcome of operation %d", operation.id)
