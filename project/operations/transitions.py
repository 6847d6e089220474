"""Every way in which an operation moves on. Each runs inside `writing()` on a row that was read there."""

import logging
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError, transaction

from project.automation import outbox
from project.common.headlines import headline
from project.operations import backoff, kinds, logs, plans, questions, scheduling
from project.operations.models import FAILED_IN_PASSING, FIRST_CAUSE, LENT_LANES, Operation, State, Step, StepState
from project.storage import bells
from project.storage.transactions import storable

log = logging.getLogger(__name__)

# A step that takes its worker down every time must not do so for ever.
MAX_CRASHES = 5
_FIRST_CAUSE = "\nThe first attempt failed differently: "


def drop_lease(operation: Operation) -> None:
    operation.lease, operation.lease_until, operation.worker, operation.pool = None, None, "", ""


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
        losses, shown = operation.plan.get("losses", []), operation.request.get(plans.SHOWN_LOSSES, ())
        agreed = [loss for loss in losses if loss.get("id") in shown]
        question = questions.about_plan(operation.requesters, agreed, asks_again=agreed != losses)
        operation.state, operation.needs_approval = State.WAITING, True
        operation.question, operation.reason = question.stored(), question.text
        _settle(operation)
    else:
        operation.save()
        scheduling.make_ready(operation)
        scheduling.admit()


def pause(operation: Operation, now: datetime) -> None:
    """While no worker has it. One that was woken a moment ago gives back the lanes that its wait had lent out."""
    step = scheduling.current_step(operation)
    if operation.holds_lanes and step and step.state == StepState.WAITING and operation.memo.get(LENT_LANES):
        _rest(operation, "", None, False, now)
    else:
        hand_over(operation, now)


def wait(operation: Operation, step: Step, outcome: kinds.Wait, now: datetime) -> None:
    step.waiting_since = step.waiting_since or now
    seconds = outcome.seconds
    if outcome.give_up_after is not None:
        step.deadline = step.waiting_since + timedelta(seconds=outcome.give_up_after)
        if (remaining := (step.deadline - now).total_seconds()) <= 0:
            fail(operation, step, f"Gave up after {outcome.give_up_after:g} s. {outcome.reason}", False, now)
            return
        seconds = remaining if seconds is None else min(seconds, remaining)
    step.state, step.note, step.attempts = StepState.WAITING, storable(outcome.reason), step.attempts - 1
    step.save()
    if not operation.ends_as:
        operation.error = ""
    operation.memo = {**operation.memo, LENT_LANES: not outcome.keep_lanes}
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
    operation.memo = {**operation.memo, FAILED_IN_PASSING: transient}
    step.state, step.note, step.finished_at, step.waiting_since = StepState.FAILED, "", now, None
    step.save()
    logs.append(step, f"Failed: {error}")
    log.warning("Operation %d (%s) failed at “%s”: %s", operation.id, operation.title, step.title, headline(error))
    converges = kind.converges and not (operation.ends_as or is_final)
    tries_again = converges or (transient and operation.failures < kind.attempts)
    if not operation.ends_as:
        earlier = operation.error or operation.memo.get(FIRST_CAUSE, "")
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
    if state == State.CANCELLED and not operation.ends_as:
        steps.filter(state__in=(StepState.RUNNING, StepState.WAITING)).update(
            state=StepState.CANCELLED, finished_at=now
        )
    cleanup = kinds.of(operation).cleanup
    if state != State.SUCCEEDED and cleanup and operation.needs_cleanup and not operation.ends_as:
        cleanup = kinds.of(operation).step(operation.memo.get("cleanup", cleanup.name))
        Step.objects.create(operation=operation, position=steps.count(), name=cleanup.name, title=cleanup.title)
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


def supersede(operation: Operation, newer: Operation, now: datetime) -> None:
    if operation.paused_by:  # a pause is meant for the work, whichever operation carries it
        newer.paused_by = operation.paused_by
        newer.save(update_fields=["paused_by"])
        if not newer.lease:
            hand_over(newer, now)
    operation.superseded_by = newer
    operation.needs_cleanup = False  # the newer one meets the same state
    end(operation, State.CANCELLED, now)


def _rest(operation: Operation, reason: str, seconds: float | None, keep_lanes: bool, now: datetime) -> None:
    drop_lease(operation)
    keep_lanes = keep_lanes or bool(operation.ends_as)  # nothing may meet what is still to be cleaned up
    operation.holds_lanes, operation.has_waited = keep_lanes, True
    if not keep_lanes and operation.supersede_key:
        same_work = Operation.objects.brief().filter(supersede_key=operation.supersede_key, target=operation.target)
        if newer := same_work.unfinished().filter(id__gt=operation.id, awaits_second_person=False).first():
            supersede(operation, newer, now)
            return
    if (operation.cancelled_by or operation.paused_by) and not operation.ends_as:
        hand_over(operation, now)
        return
    operation.state, operation.reason = State.WAITING, reason
    operation.wake_at = None if seconds is None else now + timedelta(seconds=seconds)
    if operation.wake_at:
        bells.ring(scheduling.TIMER_BELL)
    _settle(operation)


def _settle(operation: Operation) -> None:
    operation.save()
    scheduling.announce(operation)
    for on_settled in filter(None, (kinds.of(operation).on_settled, outbox.consider)):
        try:
            with transaction.atomic():
                on_settled(operation)
        except (OperationalError, InterfaceError):
            raise
        except Exception:  # it would come again at every takeover, and stop the timers of all operations
            log.exception("Could not record the outcome of operation %d", operation.id)
    scheduling.admit()
