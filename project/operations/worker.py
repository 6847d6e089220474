"""The job that django-q2 runs: claim an operation, and run its steps for as long as they belong to this worker."""

import logging
import os
import socket
import time
from datetime import datetime

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from project.common import logs
from project.common.masking import boundary
from project.operations import attempts, fairness, heartbeat, kinds, offers, registry, transitions
from project.operations.attempts import Failed, Result, Returned
from project.operations.fairness import Tier
from project.operations.interruptions import Interruption, LeaseLost
from project.operations.membership import Membership
from project.operations.models import Operation, State, Step, StepState
from project.operations.progress import Progress
from project.operations.run import Closing, Run
from project.storage.prepared import prepared
from project.storage.transactions import storable, writing

log = logging.getLogger(__name__)

# django-q2 renews a worker after so many tasks, so under steady load a task has to end too.
OPERATIONS_PER_TASK = 20

membership = Membership()
_steps_of = prepared(lambda operation: Step.objects.filter(operation=operation))


def identity(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


def work(operation_id: int | None) -> None:
    """Afterwards it passes its seat on, since no bell rings for an operation that lacked only that."""
    try:
        for _ in range(OPERATIONS_PER_TASK):
            if not operation_id or membership.is_draining():
                return
            execute(operation_id)
            operation_id = next(offers.due(membership.pool, membership.seats.taken()), (None,))[0]
        registry.broker(membership.pool, 1)
    except Exception:  # or django-q2 would keep a record of it, which nobody reads
        log.exception("A worker gave up operation %s. It is taken up again.", operation_id)


def execute(operation_id: int) -> None:
    try:
        if not membership.is_draining() and (run := _claim(operation_id)):
            with logs.about(operation_id, run.operation.target):
                try:
                    with heartbeat.beating(run):
                        while _conclude(run, attempts.attempt(run)):
                            pass
                except LeaseLost:
                    log.warning("Lost the lease of operation %d; another worker takes over.", operation_id)
    finally:
        membership.seats.leave(os.getpid(), operation_id)


def _claim(operation_id: int, *, opens: bool = True) -> Run | None:
    asked_at, run = time.monotonic(), None
    try:
        with writing() as now:
            if not (operation := offers.take(operation_id, membership.pool, identity(os.getpid()), now)):
                return None
            if not _take_seat(operation):
                transaction.set_rollback(True)
                return None
            kind, progress = kinds.of(operation), Progress(_steps_of(operation_id))
            step = progress.current(is_ending=bool(operation.ends_as))
            assert step
            run = Run(operation, progress, step, (kind.request, kind.memo), asked_at, membership.must_stop)
            with run.fenced(is_claim=True, shows_steps=not kind.is_routine):  # most of those end within a beat
                _begin(run, step, now)
                if opens and (opening := kind.step(step.name).opening):
                    with boundary.guarded(run.masker):
                        run.opened = [opening(run)]
        return run
    except Exception:
        if not (opens and run and kinds.of(run.operation).step(run.step.name).opening):
            raise
    return _claim(operation_id, opens=False)  # the step then opens by itself, and fails like any other


def _take_seat(operation: Operation) -> bool:
    others = {each: seat for each, seat in membership.seats.taken().items() if each != operation.id}
    if fairness.in_the_way(operation.seat, others, settings.WORKER_POOLS[membership.pool]):
        return False
    membership.seats.leave(None, operation.id)  # its last worker may not have left yet
    membership.seats.take(operation.id, operation.seat)
    return True


def _begin(run: Run, step: Step, now: datetime) -> None:
    run.advance(step)
    run.progress.begin(step, kinds.of(run.operation).step(step.name).timeout, now)


def _conclude(run: Run, result: Result) -> bool:
    """Records the result. True if this worker goes on with a step."""
    step, closings, run.closings = run.step, run.closings, []
    with run.changing:
        if not closings and _passes_unrecorded(run, result):
            return True
    try:
        return _record(run, result, closings)
    except Exception as error:
        if not closings or isinstance(error, OperationalError | InterfaceError):
            raise
        run.step = step  # the next one may have begun
        return _record(run, attempts.failure(run, error), [])


def _passes_unrecorded(run: Run, result: Result) -> bool:
    """A step that had no effect can be repeated, so its end is stored only with the next write or before an effect."""
    if not isinstance(result, Returned) or isinstance(result.outcome, kinds.Wait):
        return False
    if run.has_had_effect or run.has_logged or result.memo is not None or run.operation.ends_as:
        return False
    following = _complete(run, result.outcome, now := timezone.now())
    if not (following and _is_for_this_worker(run.operation, following)):
        return False
    operation = run.reload(now)
    if _is_asked_to_stop(operation) or operation.woken or operation.crashes or operation.error or operation.topics:
        return False
    _begin(run, following, now)
    run.is_ahead = True
    return True


def _record(run: Run, result: Result, closings: list[Closing]) -> bool:
    with run.fenced() as now:
        if isinstance(result, Returned) and result.memo is not None:
            run.operation.memo = result.memo
        with boundary.guarded(run.masker):
            for closing in closings:
                closing(now)
        run.flush_log()
        run.is_ahead = False
        outcome = result.outcome if isinstance(result, Returned) else result
        if isinstance(outcome, kinds.Done | kinds.Skipped | kinds.Repeat):
            return _go_on(run, outcome, now)
        operation, step = run.reload(now), run.step
        if run.progress.store():
            operation.announce()
        match outcome:
            case Interruption():
                transitions.interrupt(operation, outcome.why, now, crashed=isinstance(outcome, LeaseLost))
            case Failed(error, transient, is_final, spent):
                with operation.noting() as notes:
                    notes.is_spent = spent or notes.is_spent
                transitions.fail(operation, step, storable(run.masker.text(error)), transient, now, is_final=is_final)
            case kinds.Wait():
                if unheard := set(outcome.on) - operation.topics.keys():
                    # It has missed what was said on them since it looked, so it looks once more.
                    operation.topics = operation.topics | dict.fromkeys(unheard, True)
                    operation.woken = _is_asked_to_stop(operation)
                    if not operation.woken:
                        run.advance(step)
                        return True
                transitions.wait(operation, step, outcome, storable(run.masker.text(outcome.reason)), now)
        return False


def _go_on(run: Run, outcome: kinds.Done | kinds.Skipped | kinds.Repeat, now: datetime) -> bool:
    operation, kind = run.operation, kinds.of(run.operation)
    following = _complete(run, outcome, now)
    if following or operation.ends_as or kind.children:  # otherwise it has succeeded, whatever was asked of it since
        run.reload(now)
    operation.crashes, operation.topics = 0, operation.topics and {}
    # One that converges keeps its error until the end, since it goes back and may fail at the same step again.
    if operation.error and not (operation.ends_as or kind.converges):
        operation.error = ""
    stays = following and _is_for_this_worker(operation, following) and not _is_asked_to_stop(operation)
    if following and stays and not operation.ends_as:
        operation.woken = False
        _begin(run, following, now)
        return True
    run.progress.mark()
    run.progress.store()
    if following and not operation.ends_as:
        transitions.hand_over(operation, now)
        return False
    transitions.end(operation, operation.ends_as or State.SUCCEEDED, now)
    if operation.is_finished:
        level = logging.INFO if operation.requested_by else logging.DEBUG  # hooks may run every second
        log.log(level, "Operation %d (%s) ended: %s.", operation.id, operation.title, operation.state)
    return False


def _complete(run: Run, outcome: kinds.Done | kinds.Skipped | kinds.Repeat, now: datetime) -> Step | None:
    """Returns the step that follows."""
    state = StepState.SKIPPED if isinstance(outcome, kinds.Skipped) else StepState.SUCCEEDED
    run.progress.complete(run.step, state, storable(run.masker.text(outcome.note)), now)
    if isinstance(outcome, kinds.Repeat):
        run.progress.rewind(outcome.from_step)
    elif isinstance(outcome, kinds.Done):
        run.progress.skip(outcome.skip, after=run.step)
    return run.progress.current()


def _is_for_this_worker(operation: Operation, step: Step) -> bool:
    """The seat that it was claimed with serves a brief step too, but nothing of another tier."""
    kind = kinds.of(operation)
    tier = kind.tier(operation, step.name)
    return tier == Tier.BRIEF or (tier, kind.step(step.name).pool) == (operation.tier, membership.pool)


def _is_asked_to_stop(operation: Operation) -> bool:
    is_steered = bool(operation.cancelled_by or operation.paused_by) and not operation.ends_as
    return is_steered or membership.is_draining()
