"""What a person's limit to namespaces means for operations."""

from contextlib import AbstractContextManager

from project.accounts.roles import Actor, Role
from project.clusters import confinement
from project.common.trees import Tree
from project.operations.models import Operation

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
    if not actor.is_limited:
        return operation
    plan: Tree = operation.plan
    if not all(actor.reaches(operation.cluster, namespace) for namespace in plan.get(BEYOND, ())):
        premises = [{**premise, "detail": WITHHELD} for premise in plan["premises"]]
        operation.plan = {**plan, "premises": premises, "unblocked_by": [], BEYOND: []}
        if any(premise["state"] == "failed" for premise in premises) and operation.error:
            operation.error = f"A premise failed. {WITHHELD}"
    return operation
