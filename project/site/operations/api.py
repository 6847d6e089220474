from typing import Any

from django.db.models import QuerySet, prefetch_related_objects
from django.http import HttpResponse
from ninja import Query, Router
from ninja.pagination import paginate

from project.accounts import scopes
from project.operations import limits, queries, steering
from project.operations.models import Operation, State
from project.operations.schemas import OperationDetailOut, OperationOut, StepLogOut, WaitedOut
from project.operations.shown_logs import ShownStep
from project.web.api import ApiRequest, Paging

router = Router(tags=["operations"])

# Tells project.site.operations.waiting for how many seconds to hold the request.
HOLD_HEADER = "Quarterdeck-Hold"
MAX_WAIT_SECONDS = 55  # proxies commonly give up after a minute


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
    return queries.within_reach(queries.search(state=state or "", kind=kind, target=target, q=q), request.auth)


@router.get("/{int:id}", response=OperationDetailOut)
@scopes.aware
def get_operation(request: ApiRequest, id: int) -> Operation:
    return limits.shown_to(request.auth, queries.get_for(request.auth, id))


@router.get("/{int:id}/wait", response=WaitedOut)
@scopes.aware
def wait_for_operation(
    request: ApiRequest,
    response: HttpResponse,
    id: int,
    timeout: float = Query(30, ge=0, allow_inf_nan=False, description=f"Seconds, cut to {MAX_WAIT_SECONDS}."),  # type: ignore[type-arg]
    seen: str = Query("", description="An earlier answer's `progress`, to wait for any other."),  # type: ignore[type-arg]
) -> WaitedOut:
    """Answers once the operation has finished or needs a person, or after `timeout`. `settled` tells which."""
    operation = limits.shown_to(request.auth, queries.get_for(request.auth, id))
    prefetch_related_objects([operation], "steps")  # one reading, for both the steps and `progress`
    shown = WaitedOut.from_orm(operation)
    has_news = shown.progress != seen if seen else shown.settled
    if timeout and not has_news and not shown.finished_at:
        response[HOLD_HEADER] = str(min(timeout, MAX_WAIT_SECONDS))
    return shown


@router.get("/{int:id}/logs", response=list[StepLogOut])
@paginate(Paging)
@scopes.aware
def get_logs(request: ApiRequest, id: int) -> list[ShownStep]:
    """Each step's log, with secrets masked. What hooks and scripts printed is for operators."""
    return limits.steps_with_logs(request.auth, queries.get_for(request.auth, id))


def _add_action(action: str, description: str) -> None:
    @scopes.aware
    def steer(request: ApiRequest, id: int) -> Operation:
        return steering.steer(request.auth, id, action)

    @scopes.aware
    def answer(
        request: ApiRequest,
        id: int,
        wait: str = Query("", description="The `wait_id` of the question that this answers."),  # type: ignore[type-arg]
    ) -> Operation:
        return steering.steer(request.auth, id, action, wait)

    router.post(
        f"/{{int:id}}/{action}",
        response={202: OperationOut},
        operation_id=f"{action}_operation",
        summary=f"{action.capitalize()} Operation",
        description=description,
        url_name=f"{action}_operation",
    )(answer if action in ("approve", "skip", "cancel") else steer)


_add_action("pause", "A step that is running finishes first.")
_add_action("resume", "Goes on after a pause.")
_add_action("cancel", "Stops the running step, and leaves no release pending.")
_add_action("retry", "Ends a back-off now, or takes a failed or cancelled operation up again where it stopped.")
_add_action("approve", "Answers its `question` with yes. If that destroys data, `wait` is required.")
_add_action("skip", "Answers its `question` with the choice `skip`: it goes on without what it asks about.")
