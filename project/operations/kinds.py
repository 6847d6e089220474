"""How an app describes its operations to the engine.

A step is a function that may be called again at any time, also after a crash half-way through. It returns an outcome,
or raises a `Problem`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from project.common.errors import Conflict, Problem
from project.operations.models import Operation
from project.operations.questions import Question

if TYPE_CHECKING:
    from project.operations.run import Run

HOOKS_POOL = "hooks"
HELM_POOL = "helm"


class Final(Problem):
    """Ends even an operation that converges."""


@dataclass(frozen=True)
class Done:
    note: str = ""
    skip: tuple[str, ...] = ()  # later steps that are now known to have nothing to do


@dataclass(frozen=True)
class Skipped:
    note: str


@dataclass(frozen=True)
class Wait:
    """Gives the worker back. The step is called again when woken, or after `seconds`."""

    reason: str
    seconds: float | None = None
    keep_lanes: bool = False  # giving them up lets others run, and lets a newer request supersede this one
    give_up_after: float | None = None
    question: Question | None = None  # see `ask`


def ask(question: Question, seconds: float | None = None, *, keep_lanes: bool = False) -> Wait:
    """Waits for a person. The step reads the answer with `Run.answer_to` or `Run.approver_of`, by the question's name.

    With `seconds` the step is called again unanswered too, since the question may have gone.
    """
    return Wait(question.text, seconds, keep_lanes, question=question)


@dataclass(frozen=True)
class Repeat:
    """Goes back to an earlier step."""

    from_step: str
    note: str


Outcome = Done | Skipped | Wait | Repeat


@dataclass(frozen=True)
class StepKind:
    name: str
    title: str
    run: Callable[["Run"], Outcome]
    pool: str = HOOKS_POOL
    timeout: float = 120
    retry_from: str = ""  # an earlier step that has to run again after this one fails
    is_brief: bool = False  # so a worker of any pool runs it, rather than hand the operation over
    is_before_the_change: bool = False  # so a freeze holds an operation that waits here without its lanes


@dataclass(frozen=True)
class Kind:
    name: str
    steps: tuple[StepKind, ...]
    page: Callable[[Operation], str] = lambda operation: ""  # the address of what it works on
    # An operation that converges retries every failure for as long as it is wanted, and leaves its lanes meanwhile.
    # Any other retries only transient failures, this many times, and keeps its place.
    converges: bool = False
    attempts: int = 8
    is_routine: bool = False  # so many succeed that lists leave those out unless asked
    writes_to_cluster: bool = True
    works_while_observing: bool = False  # whatever it writes, Quarterdeck does not write for it
    removes_its_page: bool = False
    cleans_up: bool = False  # after another operation, so a freeze lets the controller's own through
    # Runs before the operation ends as failed or cancelled, if a step has called `Run.require_cleanup`.
    cleanup: StepKind | None = None
    other_cleanups: tuple[StepKind, ...] = ()  # that `require_cleanup` may name instead
    # Called inside the transaction in which the operation starts to wait or finishes.
    on_settled: Callable[[Operation], None] | None = None

    def step(self, name: str) -> StepKind:
        known = (step for step in (*self.steps, self.cleanup, *self.other_cleanups) if step and step.name == name)
        return next(known, None) or StepKind(name, name, _unknown_step)


def _unknown_step(run: "Run") -> Outcome:
    """Fails in a worker, because raising in the scheduler would stop every other operation too."""
    raise Conflict("This step was planned by another version of Quarterdeck. Request the change again.")


_kinds: dict[str, Kind] = {}


def register(kind: Kind) -> Kind:
    _kinds[kind.name] = kind
    return kind


def named(name: str) -> Kind:
    return _kinds.get(name) or Kind(name, ())


def of(operation: Operation) -> Kind:
    return named(operation.kind)


def names(*, only_routine: bool = False) -> list[str]:
    return sorted(name for name, kind in _kinds.items() if kind.is_routine or not only_routine)
