"""What a person typed for an operation. If that fails, as when its plan has gone stale, they need not type it again."""

from urllib.parse import parse_qsl

from project.accounts.roles import Actor
from project.operations.models import Operation, State, TypedForm
from project.storage.transactions import writing
from project.web.pages import PageRequest, is_ours, number

PARAMETER = "typed_for"


def keep(request: PageRequest, operation: Operation) -> Operation:
    """typed_forms.js sends the editor's page and fields along with the plan that is applied."""
    if is_ours(page := request.POST.get("typed_on", "")):
        with writing():
            typed = {"page": page, "fields": parse_qsl(request.POST.get("typed", ""), keep_blank_values=True)}
            TypedForm.objects.get_or_create(operation=operation, defaults=typed)
    return operation


def way_back(operation: Operation, actor: Actor) -> str:
    """The address of the editor, filled as it was. Empty unless there is something to try again."""
    if operation.state not in (State.FAILED, State.CANCELLED) or not (typed := _own(operation.id, actor)):
        return ""
    return f"{typed.page}{'&' if '?' in typed.page else '?'}{PARAMETER}={operation.id}"


def fields_for(request: PageRequest) -> list[list[str]]:
    """The names and values that this page's editor is to be filled with."""
    operation_id = number(request.GET.get(PARAMETER), PARAMETER)
    typed = _own(operation_id, request.user.actor) if operation_id else None
    return list(typed.fields) if typed and typed.page.partition("?")[0] == request.path else []


def _own(operation_id: int, actor: Actor) -> TypedForm | None:
    """Only for whoever typed it, since it may hold secrets."""
    own = TypedForm.objects.filter(operation=operation_id, operation__requested_by=actor.name)
    return own.first() if actor.is_operator else None
