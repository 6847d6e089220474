"""How an app describes its operations to the engine.

A step is a function that may be called again at any time, also after a crash half-way through. It returns an outcome,
or raises a `Problem`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from typing_extensions import TypeVar

from project.common.errors import Conflict, Problem
from project.operations.fairness import Tier
from project.operations.models import Operation
from project.operations.planning import Plan
from project.operations.questions import Question
from project.operations.run import Run
from project.operations.stored import Memo, Request

HOOKS_POOL = "hooks"
HELM_POOL = "helm"

# A bare `Kind` or `StepKind` is one of any types. A step fits each kind whose types have the fields that it asks for.
R = TypeVar("R", bound=Request, default=Any)
M = TypeVar("M", bound=Memo, default=Any)
Request_contra = TypeVar("Request_contra", bound=Request, contravariant=True, default=Any)
Memo_contra = TypeVar("Memo_contra", bound=Memo, contravariant=True, default=Any)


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
    on: tuple[str, ...] = ()  # topics that wake it, besides those that every operation hears; see `waking`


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
class StepKind(Generic[Request_contra, Memo_contra]):
    name: str
    title: str
    run: Callable[[Run[Request_contra, Memo_contra]], Outcome]
    pool: str = HOOKS_POOL
    timeout: float = 120
    retry_from: str = ""  # an earlier step that has to run again after this one fails
    is_brief: bool = False  # bookkeeping: it waits behind no slow work, and stays with the worker of the step before
    is_before_the_change: bool = False  # so a freeze holds an operation that waits here without its lanes
    # Runs first, in a transaction: that of the claim, where there is one. An outcome takes the place of `run`.
    opening: Callable[[Run[Request_contra, Memo_contra]], Outcome | None] | None = None


@dataclass(frozen=True)
class Kind(Generic[R, M]):
    name: str
    steps: tuple[StepKind[R, M], ...]
    request: type[R]
    memo: type[M] = Memo  # type: ignore[assignment]  # for a kind whose steps note nothing
    plan: type[Plan] = Plan
    page: Callable[[Operation], str] = lambda operation: ""  # the address of what it works on
    # An operation that converges retries every failure for as long as it is wanted, and leaves its lanes meanwhile.
    # Any other retries only transient failures, this many times, and keeps its place.
    converges: bool = False
    attempts: int = 8
    is_routine: bool = False  # so many succeed that lists leave those out unless asked
    # It ends or undoes other work, so it has workers of its own. A function says so for each operation.
    is_remedy: bool | Callable[[Operation], bool] = False
    # Whether one of this kind has another cancelled that is slow and ahead of it in a lane. It is given the two.
    displaces: Callable[[Operation, Operation], bool] | None = None
    children: StepKind[R, M] | None = None  # `family.JOIN`, if it starts any
    stops_at_first_failure: bool = False  # of a child: those that have not begun by then are called off at once
    is_outdated_by_newer: bool = False  # of its kind and target; then neither it nor its children can be retried
    takes_an_admin: bool = False  # to request it, and so to take it up again once it has ended
    writes_to_cluster: bool = True
    works_while_observing: bool = False  # whatever it writes, Quarterdeck does not write for it
    removes_its_page: bool = False
    cleans_up: bool = False  # after another operation, so a freeze lets the controller's own through
    # Runs before the operation ends as failed or cancelled, if a step has called `Run.require_cleanup`.
    cleanup: StepKind[R, M] | None = None
    other_cleanups: tuple[StepKind[R, M], ...] = ()  # that `require_cleanup` may name instead
    # Called inside the transaction in which the operation starts to wait or finishes.
    on_settled: Callable[[Operation], None] | None = None

    def step(self, name: str) -> StepKind[R, M]:
        known = (*self.steps, self.cleanup, *self.other_cleanups, self.children)
        return next((step for step in known if step and step.name == name), None) or StepKind(name, name, _unknown_step)

    def is_cleanup(self, name: str) -> bool:
        return any(step and step.name == name for step in (self.cleanup, *self.other_cleanups))

    def tier(self, operation: Operation, step: str, *, is_ending: bool = False) -> Tier:
        if self.step(step).is_brief:
            return Tier.BRIEF
        is_remedy = self.is_remedy(operation) if callable(self.is_remedy) else self.is_remedy
        return Tier.REMEDY if is_remedy or is_ending else Tier.WORK


def _unknown_step(run: Run) -> Outcome:
    """Fails in a worker, because raising in the scheduler would stop every other operation too."""
    raise Conflict("This step was planned by another version of Quarterdeck. Request the change again.")


_kinds: dict[str, Kind] = {}


def register(kind: Kind[R, M]) -> Kind[R, M]:
    _kinds[kind.name] = kind
    return kind


def named(name: str) -> Kind:
    return _kinds.get(name) or Kind(name, (), Request, Memo)


def of(operation: Operation) -> Kind:
    return named(operation.kind)


def displacing() -> list[str]:
    return [name for name, kind in _kinds.items() if kind.displaces]


def names(*, only_routine: bool = False) -> list[str]:
    return sorted(name for name, kind in _kinds.items() if kind.is_routine or not only_routine)
