from typing import Any

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from project.accounts import scopes
from project.operations import limits, service
from project.operations.models import Operation, State, Step
from project.operations.schemas import OperationDetailOut, OperationOut, StepLogOut
from project.web.api import ApiRequest, Paging

router = Router(tags=["operations"])


class _AsShown(Paging):
    def paginate_queryset(self, *arguments: Any, **options: Any) -> Any:
        page = super().paginate_queryset(*arguments, **options)
        return {**page, "items": [limits.shown_to(options["request"].auth, each) for each in page["items"]]}


@router.get("", response=list[OperationOut])
@paginate(_AsShown)
@scopes.aware
def list_operations(
    request: ApiRequest, state: State | None = None, kind: str = "", target: str = "", q: str = ""
) -> QuerySet[Operation]:
    """Newest first."""
    return scopes.narrow(service.search(state=state or "", kind=kind, target=target, q=q), request.auth)


@router.get("/{int:id}", response=OperationDetailOut)
@scopes.aware
def get_operation(request: ApiRequest, id: int) -> Operation:
    return limits.shown_to(request.auth, service.get_for(request.auth, id))


@router.get("/{int:id}/logs", response=list[StepLogOut])
@paginate(Paging)
@scopes.aware
def get_logs(request: ApiRequest, id: int) -> QuerySet[Step]:
    """Each step's log, with secrets masked."""
    return service.get_for(request.auth, id).steps.prefetch_related("chunks")


def _add_action(action: str, description: str) -> None:
    @scopes.aware
    def steer(request: ApiRequest, id: int) -> Status[Operation]:
        return Status(202, service.ACTIONS[action](request.auth, id))

    router.post(
        f"/{{int:id}}/{action}",
        response={202: OperationOut},
        operation_id=f"{action}_operation",
        summary=f"{action.capitalize()} Operation",
        description=description,
        url_name=f"{action}_operation",
    )(steer)


_add_action("pause", "A step that is running finishes first.")
_add_action("resume", "Goes on after a pause.")
_add_action("cancel", "Stops the running step, and leaves no release pending.")
_add_action("retry", "Ends a back-off now, or takes a failed or cancelled operation up again where it stopped.")
_add_action("approve", "Lets an operation go on that waits for approval.")
_add_action("skip", "Says that a script whose outcome is unknown did finish, so that the operation goes on.")
