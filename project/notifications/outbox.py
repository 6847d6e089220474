"""Decides who is told of an operation. It runs in the transaction in which the operation settles, so none is lost."""

from project.common.trees import Tree, digest
from project.live import feed
from project.notifications import messages
from project.notifications.models import Delivery, Endpoint, Event, Told
from project.operations import kinds
from project.operations.models import Operation, State
from project.storage import bells
from project.storage.prepared import prepared
from project.storage.transactions import writing

BELL = "notifications"
TOPIC = "notifications"

_endpoints = prepared(lambda: Endpoint.objects.defer("url", "key"))


def consider(operation: Operation) -> None:
    if not (endpoints := _endpoints()):
        return
    approval, trouble = digest("approval", str(operation.uid)), _trouble(operation)
    if operation.is_finished:
        Told.objects.filter(subject=approval).delete()
    if operation.state == State.CANCELLED and kinds.of(operation).children:  # so it has no failure of its own to tell
        for child in operation.owned.brief().filter(state=State.FAILED):
            _tell(endpoints, child, Event.FAILURE)
    if _is_left_to_its_parent(operation):
        return
    if operation.state == State.WAITING and operation.needs_approval:
        asks_for = filter(None, [operation.question.get("asks_for")])
        question = digest(operation.question.get("name"), operation.approved_by, *asks_for)
        _tell(_not_told(endpoints, approval, question), operation, Event.APPROVAL)
    elif operation.state == State.FAILED and operation.requested_by:
        _tell(endpoints, operation, Event.FAILURE)
    elif operation.state == State.FAILED or (kinds.of(operation).converges and operation.is_backing_off):
        _tell(_not_told(endpoints, trouble), operation, Event.FAILURE)
    elif operation.is_finished and not operation.superseded_by_id:
        told = Told.objects.filter(subject=trouble)
        if operation.state == State.SUCCEEDED:
            knowing = set(told.values_list("endpoint", flat=True))
            _tell([each for each in endpoints if each.id in knowing], operation, Event.RECOVERY)
        told.delete()


def listening_for(event: Event) -> list[Endpoint]:
    return [each for each in _endpoints() if each.enabled and event in each.events]


def add(endpoint: Endpoint, event: str, title: str, message: Tree, operation_id: int | None = None) -> Delivery:
    with writing() as now:
        feed.publish(TOPIC)
        bells.ring(BELL)
        return Delivery.objects.create(
            endpoint=endpoint,
            event=event,
            title=title,
            operation_id=operation_id,
            message=message,
            created_at=now,
            next_at=now,
        )


def _is_left_to_its_parent(operation: Operation) -> bool:
    """A parent repeats its children's questions, and fails with them."""
    if not (operation.child_key and (operation.needs_approval or operation.state == State.FAILED)):
        return False
    return Operation.objects.unfinished().filter(id=operation.parent_id or 0).exists()


def _trouble(operation: Operation) -> str:
    """The same for every operation that does this work. A module's hooks share a target, and differ in the title."""
    return digest(operation.kind, operation.target, operation.title if kinds.of(operation).is_routine else "")


def _not_told(endpoints: list[Endpoint], subject: str, detail: str = "") -> list[Endpoint]:
    enabled = (each for each in endpoints if each.enabled)
    return [each for each in enabled if Told.objects.get_or_create(endpoint=each, subject=subject, detail=detail)[1]]


def _tell(endpoints: list[Endpoint], operation: Operation, event: Event) -> None:
    if listening := [each for each in endpoints if each.enabled and event in each.events]:
        message = messages.about(operation, event)
        for endpoint in listening:
            add(endpoint, event.value, message["operation"]["title"], message, operation.id)
