"""What a freeze refuses and holds. The engine asks inside its own transactions."""

from collections.abc import Collection, Iterable
from datetime import datetime

from django.utils import timezone

from project.accounts import audit
from project.accounts.roles import Actor
from project.common.errors import Frozen
from project.controls import coverage
from project.controls.models import Emergency, Freeze
from project.operations import kinds
from project.operations.models import Operation, StepState


def let_through(actor: Actor, operation: Operation) -> None:
    """Refuses a person's change under a freeze, or marks it as an emergency. The caller saves it."""
    if not kinds.of(operation).writes_to_cluster:
        return
    if pass_freezes(actor, [operation.target], f"operation {operation.id}", operation.emergency_at):
        operation.emergency_at = timezone.now()


def pass_freezes(actor: Actor, targets: Collection[str], what: str, passed_at: datetime | None = None) -> bool:
    """Raises `Frozen`, or tells whether it took an emergency. Call it inside the change's transaction."""
    took_emergency = False
    for freeze in Freeze.objects.in_force():
        if _was_passed(freeze, passed_at):
            continue
        if not (target := next((each for each in targets if coverage.covers(freeze.scope, each)), "")):
            continue
        emergency = Emergency.objects.in_force().filter(freeze=freeze, admin=actor.name).last()
        if not (emergency and actor.is_admin):
            raise Frozen(f"{freeze.summary.rstrip('.')}. Previews still work, and an admin can declare an emergency.")
        audit.record(actor, "freeze.emergency-change", target, f"{what}: {emergency.reason}")
        took_emergency = True
    return took_emergency


def held(queued: Iterable[int]) -> dict[int, str]:
    """Those of these operations that may not take their lanes, each with the reason."""
    if not (freezes := list(Freeze.objects.in_force())):
        return {}
    emergencies = list(Operation.objects.unfinished().exclude(emergency_at=None).values_list("target", "emergency_at"))
    urgent = {freeze: {target for target, at in emergencies if _was_passed(freeze, at)} for freeze in freezes}
    return {
        operation.id: f"Held by a freeze. {freeze.summary}"
        for operation in Operation.objects.brief().filter(id__in=queued)
        for freeze in freezes
        if coverage.covers(freeze.scope, operation.target) and not _was_passed(freeze, operation.emergency_at)
        if not _goes_on(operation, urgent[freeze])
    }


def _was_passed(freeze: Freeze, emergency_at: datetime | None) -> bool:
    return bool(emergency_at and freeze.created_at <= emergency_at)


def _goes_on(operation: Operation, urgent_targets: set[str]) -> bool:
    kind = kinds.of(operation)
    if operation.ends_as or not kind.writes_to_cluster or (kind.cleans_up and not operation.requested_by):
        return True
    if kind.is_routine:  # a module's run may wait for its own hooks
        return operation.target in urgent_targets
    if Operation.objects.filter(children=operation, target__in=urgent_targets).exists():
        return True  # an emergency converge waits for the runs that an earlier one requested
    # It has begun to write, and only lent its lanes out while it waited for the cluster.
    return operation.needs_cleanup and operation.steps.filter(state=StepState.WAITING).exists()
