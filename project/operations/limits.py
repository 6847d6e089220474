"""What a person's limit to namespaces means for operations."""

from contextlib import AbstractContextManager

from django.db.models import Prefetch

from project.accounts.roles import Actor, Role
from project.clusters import confinement
from project.common.trees import Tree
from project.operations import shown_logs
from project.operations.models import LogChunk, Operation
from project.storage import keys

# In a request: the scopes of whoever asked. In a plan: the other namespaces that its premises speak of.
SCOPES, BEYOND = "scopes", "beyond"
WITHHELD = "The details concern namespaces beyond your limit."


def confining(operation: Operation) -> AbstractContextManager[None]:
    """It follows from the row alone, so it holds for every step and attempt, whoever retries or approves."""
    scopes = operation.request.get(SCOPES) or [f"{operation.cluster}/{operation.namespace}"]
    requester = Actor(operation.requested_by, Role.OPERATOR, tuple(scopes)) if operation.is_confined else None
    return confinement.acting(requester, operation.cluster, operation.namespace)


def shown_to(actor: Actor, operation: Operation) -> Operation:
    """For display only: someone with a wider reach may have made its plan."""
    if operation.error:  # an earlier version may have kept more of a hook's last words
        operation.error = keys.new_masker().text(operation.error)
    if not actor.is_limited:
        return operation
    plan: Tree = operation.plan
    if not _reaches_premises(actor, operation):
        premises = [{**premise, "detail": WITHHELD} for premise in plan["premises"]]
        operation.plan = {**plan, "premises": premises, "unblocked_by": [], BEYOND: []}
        if _has_failed_a_premise(operation) and operation.error:
            operation.error = f"A premise failed. {WITHHELD}"
    return operation


def steps_with_logs(actor: Actor, operation: Operation) -> list[shown_logs.ShownStep]:
    """A failed premise is logged with its details. Ask before `shown_to`."""
    is_withheld = not _reaches_premises(actor, operation) and _has_failed_a_premise(operation)
    chunks = LogChunk.objects.none() if is_withheld else LogChunk.objects.all()
    return shown_logs.of(actor, operation, operation.steps.prefetch_related(Prefetch("chunks", chunks)))


def _reaches_premises(actor: Actor, operation: Operation) -> bool:
    return all(actor.reaches(operation.cluster, namespace) for namespace in operation.plan.get(BEYOND, ()))


def _has_failed_a_premise(operation: Operation) -> bool:
    return any(premise["state"] == "failed" for premise in operation.plan["premises"])
