"""Finding operations, for pages and the API."""

from collections.abc import Callable, Iterable

from django.db.models import Q

from project.accounts import scopes
from project.accounts.roles import Actor
from project.common.errors import NotFound, require_choice
from project.operations import kinds
from project.operations.models import Operation, OperationQuerySet, State
from project.storage.transactions import storable

# The ids of the operations that span clusters, and that a limited actor reaches all the same.
spanning: list[Callable[[Actor], Iterable[int]]] = []


def within_reach(found: OperationQuerySet, actor: Actor) -> OperationQuerySet:
    if not actor.is_limited:
        return found
    return found.filter(scopes.reached(actor) | Q(id__in=[each for reached in spanning for each in reached(actor)]))


def get_for(actor: Actor, operation_id: int) -> Operation:
    """One that is out of the actor's reach looks absent."""
    if not (operation := within_reach(Operation.objects.filter(id=operation_id), actor).first()):
        raise NotFound(f"There is no operation {operation_id}.")
    return operation


def search(*, state: str = "", kind: str = "", target: str = "", q: str = "") -> OperationQuerySet:
    require_choice("state", state, State.values)
    require_choice("kind", kind, kinds.names())
    exact = {"state": state, "kind": kind, "target": target}
    found = Operation.objects.brief().filter(**{field: storable(value) for field, value in exact.items() if value})
    for word in storable(q).split()[:10]:
        found = found.filter(Q(title__icontains=word) | Q(cause__icontains=word) | Q(requested_by__icontains=word))
    return found.explained_together().prefetch_related("steps")


def asking(target: str, actor: Actor) -> list[Operation]:
    """Each question once, although a save of settings repeats that of its module."""
    waiting = Operation.objects.brief().filter(target=target, state=State.WAITING, needs_approval=True)
    found = {each.id: each for each in within_reach(waiting, actor).order_by("id")}
    return [each for each in found.values() if each.last_question.asks_for not in found]


def notable(found: OperationQuerySet) -> OperationQuerySet:
    return found.exclude(kind__in=kinds.names(only_routine=True), state=State.SUCCEEDED, failures=0)
