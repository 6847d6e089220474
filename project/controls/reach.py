"""Freezes and approval rules go by every namespace that a change touches, and only its plan knows those.

A `Change` is planned at once where that can matter, so that it is refused or waits from the start. A run asks again
with the plan that it is about to apply, since that may differ, and the controller's changes have no other.
"""

from collections.abc import Collection

from django.conf import settings

from project.common.errors import Conflict, Frozen
from project.controls import approvals, holding
from project.controls.models import TOPIC
from project.operations import kinds, planning
from project.operations.run import Run


def clear(run: Run, plan: planning.Plan) -> kinds.Wait | None:
    """None if the step may go on. Call it before the first write of the plan."""
    operation, kind, target = run.operation, kinds.of(run.operation), run.operation.target
    known = {operation.namespace or settings.MODULES_NAMESPACE, *operation.other_namespaces}
    if not (new := plan.namespaces - known):
        return None
    with run.writing():
        if why := holding.newly_met(operation, new):
            return kinds.Wait(f"Held by a freeze. {why}", on=(TOPIC,))
        # A child may have started on its parent's approval, which is only for the places that the parent named.
        was_asked = not operation.child_key and approvals.is_needed(kind, target, known)
        run.note_namespaces(new)
    if operation.requested_by and not was_asked and approvals.is_needed(kind, target, new, run.memo.seconded_for):
        raise Conflict(
            f"This change turned out to touch {planning.listed(sorted(new))}, and takes a second person there. "
            "It was stopped before it wrote there. Retry it, to ask for that approval."
        )
    return None


def require_unfrozen(run: Run, namespaces: Collection[str]) -> None:
    """For writes that no plan foretold, and that cannot be kept for later: those that a hook asks for."""
    if why := holding.newly_met(run.operation, namespaces):
        raise Frozen(f"Nothing that the hook asked for was applied. {why}")
