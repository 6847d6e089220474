"""What a freeze refuses and holds. The engine asks inside its own transactions."""

from collections.abc import Collection, Sequence
from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from project.accounts import audit
from project.accounts.roles import Actor
from project.common.errors import Frozen
from project.common.targets import Target
from project.controls import coverage
from project.controls.models import Emergency, Freeze
from project.operations import kinds
from project.operations.models import IN_CLEANUP, Operation, OperationQuerySet, Step, StepState
from project.storage.prepared import prepared

_BEYOND_THE_LIMIT = "This change reaches a namespace beyond your limit, where changes are frozen."
_in_force = prepared(Freeze.objects.in_force)


def let_through(actor: Actor, operation: Operation) -> None:
    """Refuses a person's change under a freeze, or marks it as an emergency. The caller saves it."""
    if not kinds.of(operation).writes_to_cluster:
        return
    what = f"operation {operation.id}"
    if pass_freezes(actor, [operation.target], what, operation.other_namespaces, operation.emergency_at):
        operation.emergency_at = timezone.now()


def pass_freezes(
    actor: Actor, targets: Collection[str], what: str, others: Collection[str] = (), passed_at: datetime | None = None
) -> bool:
    """Raises `Frozen`, or tells whether it took an emergency. Call it inside the change's transaction."""
    needed = emergencies_needed(actor, targets, others, passed_at)
    for target, emergency in needed:
        audit.record(actor, "freeze.emergency-change", target, f"{what}: {emergency.reason}")
    return bool(needed)


def emergencies_needed(
    actor: Actor, targets: Collection[str], others: Collection[str] = (), passed_at: datetime | None = None
) -> list[tuple[str, Emergency]]:
    """The actor's emergency for each freeze in the way, with the target that it covers. Or raises `Frozen`."""
    needed = []
    for freeze in Freeze.objects.in_force():
        if _was_passed(freeze, passed_at):
            continue
        if not (target := next((each for each in targets if coverage.covers(freeze.scope, each, others)), "")):
            continue
        if not (emergency := actor.is_admin and freeze.emergencies.in_force().filter(admin=actor.name).last()):
            why = _summary(freeze, target, others) if coverage.concerns(freeze.scope, actor) else _BEYOND_THE_LIMIT
            raise Frozen(f"{why} Previews still work, and an admin can declare an emergency.")
        needed.append((target, emergency))
    return needed


def newly_met(operation: Operation, others: Collection[str]) -> str:
    """Why it must not go on into these namespaces, or empty. It got past the freezes on those known at its start."""
    for freeze in Freeze.objects.in_force():
        if coverage.covers(freeze.scope, operation.target, others) and not _was_weighed(freeze, operation):
            return _summary(freeze, operation.target, others)
    return ""


def in_the_way(operation: Operation, others: Collection[str]) -> str:
    """Why an operation that is under way must not begin to write in these namespaces now, or empty."""
    for freeze in Freeze.objects.in_force():
        if coverage.covers(freeze.scope, operation.target, others) and not _was_passed(freeze, operation.emergency_at):
            return _summary(freeze, operation.target, others)
    return ""


def _was_weighed(freeze: Freeze, operation: Operation) -> bool:
    """Also where it carries out an emergency change, as a module's run does for a save of settings."""
    if coverage.covers_operation(freeze.scope, operation):
        return True
    origin = operation.parent
    while origin and not (_was_passed(freeze, origin.emergency_at) and coverage.covers_operation(freeze.scope, origin)):
        origin = origin.parent
    return bool(origin)


def _summary(freeze: Freeze, target: str, others: Collection[str]) -> str:
    summary = f"{freeze.summary.rstrip('.')}."
    if coverage.covers(freeze.scope, target) or Target.parse(target).spans_clusters:
        return summary
    return f"{summary} This change {'writes' if freeze.scope.partition('/')[2] in others else 'may write'} there too."


def held(operations: Sequence[Operation]) -> list[str]:
    if not (freezes := _in_force(timezone.now())):
        return [""] * len(operations)
    emergencies = list(Operation.objects.unfinished().exclude(emergency_at=None).values_list("target", "emergency_at"))
    urgent = {freeze: {target for target, at in emergencies if _was_passed(freeze, at)} for freeze in freezes}

    def why(operation: Operation) -> str:
        for freeze in reversed(freezes):
            is_covered = coverage.covers_operation(freeze.scope, operation)
            if is_covered and not (_was_passed(freeze, operation.emergency_at) or _goes_on(operation, urgent[freeze])):
                return f"Held by a freeze. {freeze.summary}"
        return ""

    return [why(operation) for operation in operations]


def freed_by(emergency: Operation) -> OperationQuerySet:
    hooks = Q(kind__in=kinds.names(only_routine=True), target=emergency.target)
    return Operation.objects.filter(hooks | Q(parent__target=emergency.target, child_key=""))


def passed_down(parent: Operation, child: Operation) -> datetime | None:
    """An emergency is declared for one freeze, so it takes no child past a freeze that the parent never met."""
    if not parent.emergency_at:
        return None
    passed = (freeze.scope for freeze in Freeze.objects.in_force() if _was_passed(freeze, parent.emergency_at))
    met = (scope for scope in passed if coverage.covers_operation(scope, child))
    return parent.emergency_at if all(coverage.covers_operation(scope, parent) for scope in met) else None


def _was_passed(freeze: Freeze, emergency_at: datetime | None) -> bool:
    return bool(emergency_at and freeze.created_at <= emergency_at)


def _goes_on(operation: Operation, urgent_targets: set[str]) -> bool:
    kind = kinds.of(operation)
    is_cleanup = operation.ends_as or operation.child_key.startswith(IN_CLEANUP)
    if is_cleanup or not kind.writes_to_cluster or (kind.cleans_up and not operation.requested_by):
        return True
    if kind.is_routine:  # a module's run may wait for its own hooks
        return operation.target in urgent_targets
    origin = Operation.objects.filter(id=operation.parent_id or 0, target__in=urgent_targets)
    if not operation.child_key and origin.exists():
        return True  # an emergency converge waits for the runs that an earlier one requested
    # It has begun to write, and only lent its lanes out while it waited for the cluster.
    waiting = Step.objects.filter(operation=operation.pk or 0, state=StepState.WAITING).values_list("name", flat=True)
    return operation.needs_cleanup and any(not kind.step(name).is_before_the_change for name in waiting)
