"""What a person's limit to namespaces means for operations."""

from contextlib import AbstractContextManager

from django.db.models import Prefetch

from project.accounts import confinement
from project.accounts.roles import Actor, Role
from project.operations import shown_logs
from project.operations.checklist import FAILED
from project.operations.models import LogChunk, Operation
from project.operations.stored import Request
from project.storage import keys

WITHHELD = "The details concern namespaces beyond your limit."


def requester(operation: Operation) -> Actor:
    """It follows from the row alone, so it holds for every step and attempt, whoever retries or approves."""
    scopes = Request.read(operation.request).scopes or [f"{operation.cluster}/{operation.namespace}"]
    return Actor(operation.requested_by, Role.OPERATOR, tuple(scopes) if operation.is_confined else ())


def confining(operation: Operation) -> AbstractContextManager[None]:
    return confinement.acting(requester(operation), operation.cluster, operation.namespace)


def shown_to(actor: Actor, operation: Operation) -> Operation:
    """For display only: someone with a wider reach may have made its plan."""
    if operation.error:  # an earlier version may have kept more of a hook's last words
        operation.error = keys.new_masker().text(operation.error)
    if not _reaches_premises(actor, operation):
        premises = [{**premise, "detail": WITHHELD} for premise in operation.plan.get("premises", ())]
        operation.plan = {**operation.plan, "premises": premises, "unblocked_by": [], "beyond": []}
        if _has_failed_premise(operation) and operation.error:
            operation.error = f"A premise failed. {WITHHELD}"
    return operation


def steps_with_logs(actor: Actor, operation: Operation) -> list[shown_logs.ShownStep]:
    """A failed premise is logged with its details. Ask before `shown_to`."""
    is_withheld = not _reaches_premises(actor, operation) and _has_failed_premise(operation)
    chunks = LogChunk.objects.none() if is_withheld else LogChunk.objects.all()
    return shown_logs.of(actor, operation, operation.steps.prefetch_related(Prefetch("chunks", chunks)))


def _reaches_premises(actor: Actor, operation: Operation) -> bool:
    """By the stored keys, so that a plan which cannot be read as a whole hides no operation and reveals nothing."""
    beyond = operation.plan.get("beyond", ()) if actor.is_limited else ()
    return all(actor.reaches(operation.cluster, namespace) for namespace in beyond)


def _has_failed_premise(operation: Operation) -> bool:
    return any(premise.get("state") == FAILED for premise in operation.plan.get("premises", ()))
