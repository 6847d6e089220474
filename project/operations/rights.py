"""Who may do what to an operation. `steering` enforces it, and pages offer only that."""

from collections.abc import Collection

from project.accounts.roles import Actor
from project.clusters import observing
from project.common.errors import Frozen, OnlyObserving
from project.operations import kinds, registry
from project.operations.models import IN_CLEANUP, Operation, State

_DRIVING = {"approve", "skip", "retry", "resume"}


def require_writable(kind: kinds.Kind) -> None:
    if kind.writes_to_cluster and not kind.works_while_observing:
        observing.refuse_writes()


def heeds_freezes(operation: Operation) -> bool:
    """One that stands in the middle of its change must still be able to reach its end."""
    is_midway = operation.holds_lanes and (operation.needs_cleanup or operation.needs_approval)
    return not is_midway or (operation.state == State.PAUSED and kinds.of(operation).converges)


def why_refused(actor: Actor, kind: kinds.Kind, target: str, namespaces: Collection[str]) -> str:
    """Why a request for this change would be refused now, whatever it holds. Empty if it would not."""
    try:
        require_writable(kind)
        registry.freezes.emergencies_needed(actor, [target], namespaces)
    except (OnlyObserving, Frozen) as refusal:
        return str(refusal)
    return ""


def why_held(operation: Operation, actor: Actor) -> str:
    """Why the actor cannot drive it on now, or empty."""
    kind, passed_at = kinds.of(operation), None if operation.is_finished else operation.emergency_at
    try:
        if operation.requested_by:
            require_writable(kind)
        if kind.writes_to_cluster and heeds_freezes(operation):
            registry.freezes.emergencies_needed(actor, [operation.target], operation.other_namespaces, passed_at)
    except (OnlyObserving, Frozen) as refusal:
        return str(refusal)
    return ""


def why_outdated(operation: Operation) -> str:
    """Why a retry of this finished operation would bring back what is no longer wanted, or empty."""
    owner = operation.parent if operation.child_key else None
    whole = owner or operation
    if not kinds.of(whole).is_outdated_by_newer:
        return ""
    if owner and not operation.child_key.startswith(IN_CLEANUP) and owner.ends_as and owner.notes.is_spent:
        return f"It belongs to operation {owner.id}. {owner.notes.is_spent}"
    later = Operation.objects.filter(kind=whole.kind, target=whole.target, id__gt=whole.id)
    newer = later.exclude(state=State.CANCELLED, started_at=None).values_list("id", flat=True).first()
    return f"Operation {newer} has taken its place." if newer else ""


def is_within_limit(actor: Actor, action: str, operation: Operation) -> bool:
    """A limited person may hold any operation back, but drives on only those with the same limit."""
    only_holds_back = action in ("cancel", "pause") or (action == "resume" and operation.paused_by == actor.name)
    only_seconds = action == "approve" and operation.awaits_second_person
    return not actor.is_limited or operation.is_confined or only_holds_back or only_seconds


def offered(operation: Operation, actor: Actor) -> set[str]:
    """The actions that its state allows, and that the actor may take."""
    if not actor.is_operator:
        return set()
    question, can_stop = operation.asked, operation.can_be_stopped
    lacks_role = kinds.of(operation).takes_an_admin and not actor.is_admin
    possible = {
        "approve": question and registry.approvals.may_approve(actor, operation),
        "skip": question and question.skip,
        "retry": operation.can_retry and not (operation.is_finished and (lacks_role or why_outdated(operation))),
        "resume": can_stop and operation.paused_by,
        "pause": can_stop and not operation.paused_by,
        "cancel": can_stop,
    }
    actions = {action for action, can in possible.items() if can and is_within_limit(actor, action, operation)}
    return actions - _DRIVING if actions & _DRIVING and why_held(operation, actor) else actions
