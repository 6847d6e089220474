import uuid
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import JsonResponse
from ninja import Field, Query, Router, Schema, Status
from ninja.pagination import paginate

from project.accounts import scopes
from project.operations.schemas import CHANGE_RESPONSES
from project.timeline import kinds, queries, reverting
from project.timeline.kinds import Asked
from project.timeline.models import Entry
from project.web.api import ApiRequest, Paging, Strict

router = Router(tags=["changes"])

_MOMENT = "A time in UTC, or a duration before now such as 1h."


class HealthTurnOut(Schema):
    at: datetime
    health: str = Field(description="unhealthy, degraded, healthy, failed (of a revision) or gone.")
    reason: str


class TimelineEntryOut(Schema):
    id: int
    at: datetime
    kind: str
    target: str
    cluster: str = Field(description="Like `namespace`, empty for a module or a stack.")
    namespace: str
    title: str
    source: str = Field(description="person, hook, controller, outside, or unknown if that cannot be told.")
    by: str = Field(description="The person, token or hook; for `outside` the program, where Kubernetes names it.")
    operation_id: int | None
    can_revert: bool = Field(description="For someone whose role allows it.")
    obstacle: str = Field(description="Why it cannot be reverted.")
    diff: str = Field(description="A unified diff with secrets masked.")
    diff_error: str = Field(description="Why there is no diff.")
    turns: list[HealthTurnOut] = Field(description="How its target's health turned, until its next change.")


class EntryDetailOut(TimelineEntryOut):
    also_undoes: list[int] = Field(description="The later changes that a revert would undo with it.")


class RevertIn(Strict):
    plan: uuid.UUID | None = Field(default=None, description="A preview's `id`, to apply exactly that.")
    accept_refusals: list[str] = Field(default=[], description="The `id` of each refusal to go on in spite of.")
    overrides: dict[str, str] | None = Field(default=None, description="An admin's reason for each premise to pass.")
    force_conflicts: bool | None = Field(default=None, strict=True, description="For a release's rollback.")
    ask_about_losses: bool = Field(
        default=False, strict=True, description="Wait for approval even of the plan's losses."
    )


class _Completed(Paging):
    def paginate_queryset(self, *arguments: Any, **options: Any) -> Any:
        page = super().paginate_queryset(*arguments, **options)
        entries = queries.completed(page["items"])
        if options["diffs"]:
            queries.add_diffs(options["request"].auth, entries)
        return {**page, "items": entries}


@router.get("", response=list[TimelineEntryOut])
@paginate(_Completed)
@scopes.aware
def list_changes(
    request: ApiRequest,
    since: str = Query("", description=_MOMENT),  # type: ignore[type-arg]
    until: str = Query("", description=_MOMENT),  # type: ignore[type-arg]
    cluster: str = "",
    namespace: str = "",
    kind: str = "",
    by: str = Query("", description="A name, or `outside`, `controller` or `hook`."),  # type: ignore[type-arg]
    target: str = "",
    diffs: bool = True,
) -> QuerySet[Entry]:
    """Newest first. With `diffs=false` it reads no cluster."""
    return queries.search(request.auth, queries.Filters(since, until, cluster, namespace, kind, by, target))


@router.get("/{int:id}", response=EntryDetailOut)
@scopes.aware
def get_change(request: ApiRequest, id: int) -> dict[str, Any]:
    queries.add_diffs(request.auth, [entry := queries.get_for(request.auth, id)])
    later = [] if entry.obstacle else reverting.also_undone(request.auth, entry)
    return {**TimelineEntryOut.from_orm(entry).model_dump(), "also_undoes": [each.id for each in later]}


@router.post("/{int:id}/revert", response=CHANGE_RESPONSES)
@scopes.aware
def revert_change(
    request: ApiRequest, id: int, body: RevertIn = RevertIn(), dry_run: bool = False
) -> Status[Any] | JsonResponse:
    """The plan has the fields of its subject's own plans. Its `notes` name the later changes that it would undo too."""
    change = reverting.reverting(request.auth, id, Asked(**body.model_dump()))
    if not dry_run:
        return change.answer(dry_run=False)
    schema = kinds.named(Entry.objects.values_list("kind", flat=True).get(id=id)).plan_schema
    return JsonResponse(schema.from_orm(change.preview().shown()).model_dump(mode="json"))
