"""The job that django-q2 runs: claim an operation, and run its steps for as long as they belong to this pool."""

import logging
import math
import os
import socket
import time
import traceback
import uuid
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django_q.exceptions import TimeoutException
from django_q.timeout import TimeoutHandler

from project.common import logs
from project.common.errors import Problem, StalePlan
from project.common.masking import boundary
from project.operations import heartbeat, kinds, limits, scheduling, transitions
from project.operations.models import IS_SPENT, Operation, State, Step, StepState
from project.operations.run import Cancelled, Interruption, LeaseLost, Run
from project.storage.transactions import storable, writing

log = logging.getLogger(__name__)


@dataclass
class Membership:
    """Set by the pool before it forks its workers."""

    pool: str = ""
    stop_by: Any = None  # shared memory; once not zero, the `time.monotonic()` by which steps must have ended

    def is_draining(self) -> bool:
        return bool(self.stop_by is not None and self.stop_by.value)

    def must_stop(self) -> bool:
        return self.is_draining() and bool(time.monotonic() > self.stop_by.value)


membership = Membership()


@dataclass(frozen=True)
class _Failed:
    error: str
    transient: bool
    is_final: bool = False
    spent: str = ""  # why a retry could only fail


def identity(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


def execute(operation_id: int) -> None:
    if membership.is_draining():
        _pass_on(operation_id)
    elif run := _claim(operation_id):
        with logs.about(operation_id, run.operation.target):
            try:
                with heartbeat.beating(run):
                    while _conclude(run, _attempt(run)):
                        pass
            except LeaseLost:
                log.warning("Lost the lease of operation %d; another worker takes over.", operation_id)


def _offered(operation_id: int) -> Any:
    return Operation.objects.filter(id=operation_id, pool=membership.pool, lease=None)


def _pass_on(operation_id: int) -> None:
    """Returning acknowledges the message, so the operation needs a new one."""
    with writing():
        if operation := _offered(operation_id).first():
            scheduling.make_ready(operation)


def _claim(operation_id: int) -> Run | None:
    asked_at = time.monotonic()
    with writing() as now:
        lease = {"lease": uuid.uuid4(), "lease_until": now + timedelta(seconds=settings.LEASE_SECONDS)}
        if not _offered(operation_id).update(pool="", state=State.RUNNING, worker=identity(os.getpid()), **lease):
            return None
        operation = Operation.objects.get(id=operation_id)
        operation.started_at = operation.started_at or now
        step = scheduling.current_step(operation)
        assert step
        _begin(operation, step, now)
    return Run(operation, step, asked_at, membership.must_stop)


def _begin(operation: Operation, step: Step, now: datetime) -> None:
    if step.state != StepState.WAITING:
        step.started_at = now
    step.state, step.note, step.finished_at, step.attempts = StepState.RUNNING, "", None, step.attempts + 1
    step.deadline = now + timedelta(seconds=kinds.of(operation).step(step.name).timeout)
    step.save()
    operation.woken = False
    operation.save(update_fields=["started_at", "woken", "crashes", "error"])
    scheduling.announce(operation)


def _attempt(run: Run) -> kinds.Outcome | _Failed | Interruption:
    step_kind = kinds.of(run.operation).step(run.step.name)
    log.debug("Operation %d is at “%s”.", run.operation.id, run.step.title)
    run.step_ends_by = time.monotonic() + step_kind.timeout
    try:
        with (
            TimeoutHandler(math.ceil(step_kind.timeout)),
            limits.confining(run.operation),
            boundary.guarded(run.masker),
        ):
            return step_kind.run(run)
    except Problem as problem:
        is_stale = isinstance(problem, StalePlan) or isinstance(problem.__cause__, StalePlan)
        spent = "Its plan is stale. Preview again." if is_stale else ""
        return _Failed(str(problem), problem.transient, isinstance(problem, kinds.Final), spent)
    except Interruption as interruption:
        return interruption
    except TimeoutException:
        connection.close()  # the signal may have struck in the middle of a query
        return _Failed(f"The step was stopped at its deadline of {step_kind.timeout:g} s.", transient=False)
    except (OperationalError, InterfaceError) as error:
        connection.close()
        return _Failed(f"The database failed: {error}", transient=True)
    except OSError as error:
        return _Failed(f"The system refused: {error}", transient=True)
    except Exception as error:
        log.error("Operation %d crashed:\n%s", run.operation.id, run.masker.text(traceback.format_exc()))
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}:{place.lineno}"
        return _Failed(f"A bug in Quarterdeck: {type(error).__name__} at {where}: {error}", transient=False)


def _conclude(run: Run, outcome: kinds.Outcome | _Failed | Interruption) -> bool:
    """Records the outcome. True if this worker goes on with another step."""
    with run.writing() as now:
        run.flush_log()
        operation, step = Operation.objects.get(id=run.operation.id), run.step
        match outcome:
            case Interruption():
                transitions.interrupt(operation, _why(outcome), now, crashed=isinstance(outcome, LeaseLost))
                return False
            case _Failed(error, transient, is_final, spent):
                operation.memo |= {IS_SPENT: spent} if spent else {}
                transitions.fail(operation, step, storable(run.masker.text(error)), transient, now, is_final=is_final)
                return False
            case kinds.Wait():
                transitions.wait(operation, step, replace(outcome, reason=run.masker.text(outcome.reason)), now)
                return False
        _complete(operation, step, replace(outcome, note=run.masker.text(outcome.note)), now)
        following = None if operation.ends_as else scheduling.current_step(operation)
        if not following:
            transitions.end(operation, operation.ends_as or State.SUCCEEDED, now)
            # Hooks may run every second.
            level = logging.INFO if operation.requested_by else logging.DEBUG
            log.log(level, "Operation %d (%s) ended: %s.", operation.id, operation.title, operation.state)
            return False
        asked_to_stop = operation.cancelled_by or operation.paused_by or membership.is_draining()
        following_kind = kinds.of(operation).step(following.name)
        if asked_to_stop or (following_kind.pool != membership.pool and not following_kind.is_brief):
            transitions.hand_over(operation, now)
            return False
        _begin(operation, following, now)
        run.operation, run.step = operation, following
        return True


def _complete(
    operation: Operation, step: Step, outcome: kinds.Done | kinds.Skipped | kinds.Repeat, now: datetime
) -> None:
    step.state = StepState.SKIPPED if isinstance(outcome, kinds.Skipped) else StepState.SUCCEEDED
    step.note, step.finished_at, step.waiting_since = storable(outcome.note), now, None
    step.save()
    operation.crashes = 0
    # One that converges keeps its error until the end, since it goes back and may fail at the same step again.
    if not (operation.ends_as or kinds.of(operation).converges):
        operation.error = ""
    if isinstance(outcome, kinds.Repeat):
        transitions.rewind(operation, outcome.from_step)
    elif isinstance(outcome, kinds.Done) and outcome.skip:
        later = Step.objects.filter(operation=operation, position__gt=step.position)
        later.filter(name__in=outcome.skip).update(state=StepState.SKIPPED)


def _why(interruption: Interruption) -> str:
    if isinstance(interruption, Cancelled):
        return "Stopped on request."
    if isinstance(interruption, LeaseLost):
        return "Stopped because the worker could not renew its lease in time."
    return "Stopped because Quarterdeck is shutting down. It goes on at the next start."
