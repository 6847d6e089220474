"""Calls a step once, within its deadline and its requester's limits, and says how that ended."""

import logging
import math
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.db import InterfaceError, OperationalError, connection

from project.common.errors import Problem, StalePlan
from project.common.masking import boundary
from project.common.trees import Tree
from project.operations import kinds, limits
from project.operations.interruptions import Interruption
from project.operations.run import Run
from project.operations.stored import Unreadable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Returned:
    outcome: kinds.Outcome
    memo: Tree | None  # if it has changed


@dataclass(frozen=True)
class Failed:
    error: str
    transient: bool
    is_final: bool = False
    spent: str = ""  # why a retry could only fail


Result = Returned | Failed | Interruption


class _Overdue(BaseException):
    pass


def attempt(run: Run) -> Result:
    step = kinds.of(run.operation).step(run.step.name)
    log.debug("Operation %d is at “%s”.", run.operation.id, run.step.title)
    run.step_ends_by = time.monotonic() + step.timeout
    try:
        with _deadline(step.timeout), limits.confining(run.operation), boundary.guarded(run.masker):
            if step.opening and not run.opened:
                with run.writing():
                    run.opened = [step.opening(run)]
            outcome = (run.opened and run.opened[0]) or step.run(run)
            return Returned(outcome, run.unstored_memo())
    except Interruption as interruption:
        return interruption
    except _Overdue:
        connection.close()  # the signal may have struck in the middle of a query
        return Failed(f"The step was stopped at its deadline of {step.timeout:g} s.", transient=False)
    except Exception as error:
        return failure(run, error)


def failure(run: Run, error: Exception) -> Failed:
    if isinstance(error, Problem):
        is_stale = isinstance(error, StalePlan) or isinstance(error.__cause__, StalePlan)
        spent = "Its plan is stale. Preview again." if is_stale else ""
        return Failed(str(error), error.transient, isinstance(error, kinds.Final | Unreadable), spent)
    if isinstance(error, OperationalError | InterfaceError):
        connection.close()
        return Failed(f"The database failed: {error}", transient=True)
    if isinstance(error, OSError):
        return Failed(f"The system refused: {error}", transient=True)
    log.error("Operation %d crashed:\n%s", run.operation.id, run.masker.text(traceback.format_exc()))
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(place.filename).name}:{place.lineno}"
    return Failed(f"A bug in Quarterdeck: {type(error).__name__} at {where}: {error}", transient=False)


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def strike(*_: object) -> None:
        raise _Overdue

    before = signal.signal(signal.SIGALRM, strike)
    signal.alarm(math.ceil(seconds))
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)
