"""Who may do what to an operation. The service enforces it, and pages offer only that."""

from project.accounts.roles import Actor
from project.controls import approvals
from project.operations.models import Operation


def is_within_limit(actor: Actor, action: str, operation: Operation) -> bool:
    """A limited person may hold any operation back, but drives on only those with the same limit."""
    only_holds_back = action in ("cancel", "pause") or (action == "resume" and operation.paused_by == actor.name)
    only_seconds = action == "approve" and operation.awaits_second_person
    return not actor.is_limited or operation.is_confined or only_holds_back or only_seconds


def offered(operation: Operation, actor: Actor) -> set[str]:
    """The actions that its state allows, and that the actor may take."""
    if not actor.is_operator:
        return set()
    question, can_stop = operation.asked, not (operation.is_finished or operation.cancelled_by or operation.ends_as)
    possible = {
        "approve": question and approvals.may_approve(actor, operation),
        "skip": question and question.skip,
        "retry": operation.can_retry,
        "resume": can_stop and operation.paused_by,
        "pause": can_stop and not operation.paused_by,
        "cancel": can_stop,
    }
    return {action for action, can in possible.items() if can and is_within_limit(actor, action, operation)}
