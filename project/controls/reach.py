"""Freezes and approval rules go by every namespace that a change touches, and only its plan knows those.

A person's request is planned at once where that can matter, so that it is refused or waits from the start. A run asks
again with the plan that it is about to apply, since that may differ, and the controller's changes have no other.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from project.accounts.roles import ALL_NAMESPACES
from project.common.errors import Conflict, Frozen, Problem
from project.common.trees import Tree
from project.controls import approvals, coverage, holding
from project.controls.models import Freeze
from project.operations import kinds, planning
from project.operations.run import Run

_ANY = (ALL_NAMESPACES,)


@dataclass(frozen=True)
class Foreseen:
    namespaces: Collection[str] = ()
    plan: Tree | None = None  # only where a second person is to read it. The request must then be bound to it


def foresee(kind: kinds.Kind, target: str, preview: Callable[[], Tree]) -> Foreseen:
    if approvals.is_needed(kind, target):
        return Foreseen(planning.namespaces_of(plan := preview()), plan)
    frozen = Freeze.objects.in_force().values_list("scope", flat=True)
    is_frozen_elsewhere = any(
        coverage.covers(each, target, _ANY) and not coverage.covers(each, target) for each in frozen
    )
    if not (is_frozen_elsewhere or approvals.is_needed(kind, target, _ANY)):
        return Foreseen()
    try:
        plan = preview()
    except Problem as problem:
        if problem.transient:  # or settings could be saved past a rule at a bad moment
            raise
        return Foreseen()  # its run meets the same trouble, or gets past it and asks `clear`
    namespaces = planning.namespaces_of(plan)
    return Foreseen(namespaces, plan if approvals.is_needed(kind, target, namespaces) else None)


def clear(run: Run, plan: planning.Plan) -> kinds.Wait | None:
    """None if the step may go on. Call it before the first write of the plan."""
    operation, kind = run.operation, kinds.of(run.operation)
    known = {coverage.home_of(operation.target)[1], *operation.other_namespaces}
    if not (new := planning.namespaces_of(plan.shown()) - known):
        return None
    with run.writing():
        if why := holding.newly_met(operation, new):
            return kinds.Wait(f"Held by a freeze. {why}")
        was_asked = approvals.is_needed(kind, operation.target, known)
        run.note_namespaces(new)
    if operation.requested_by and not was_asked and approvals.is_needed(kind, operation.target, new):
        raise Conflict(
            f"This change turned out to touch {planning.listed(sorted(new))}, and takes a second person there. "
            "It was stopped before it wrote there. Retry it, to ask for that approval."
        )
    return None


def require_unfrozen(run: Run, namespaces: Collection[str]) -> None:
    """For writes that no plan foretold, and that cannot be kept for later: those that a hook asks for."""
    if why := holding.newly_met(run.operation, namespaces):
        raise Frozen(f"Nothing that the hook asked for was applied. {why}")
