from datetime import datetime
from typing import Any, Literal

from django.db.models import QuerySet
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from modules_app.models import Hook, HookRun
from modules_app.runner import queues, replay
from modules_app.service import history, inspection
from project.accounts.roles import Role
from project.operations.models import Operation
from project.operations.schemas import OperationOut
from project.web.api import ApiRequest, Paging, Strict

router = Router(tags=["hooks"])

_OWNER = "A module's name, `global` or `shell-hooks`."


class BindingOut(Schema):
    id: int
    family: str = Field(description="kubernetes or schedule.")
    name: str
    state: str = Field(description="idle, listing, failed, active or disabled.")
    error: str
    spec: dict[str, Any] = Field(description="As it is in force, with defaults.")
    objects: int = Field(validation_alias="size", description="In its snapshot.")


class HookOut(Schema):
    id: int
    module: str = Field(validation_alias="owner_name", description=_OWNER)
    name: str
    executable: str = Field(description="The module-sdk executable that holds it, or empty.")
    arguments: list[str] = Field(description="What that executable is called with.")
    status: str
    error: str
    remark: str = Field(description="Why a readiness hook says no, or the warnings of a settings check.")
    failures: int = Field(description="In a row.")
    failing_since: datetime | None
    last_run_at: datetime | None
    config: dict[str, Any]
    bindings: list[BindingOut]


class EntryOut(Schema):
    namespace: str
    name: str
    entry: dict[str, Any] = Field(description="`object` and `filterResult`, as the hook gets them.")


class RunOut(Schema):
    id: int
    module: str = Field(validation_alias="owner_name", description=_OWNER)
    hook: str
    trigger: str
    queue: str
    state: str = Field(description="running, succeeded, failed or interrupted.")
    error: str
    changed: list[str] = Field(description="The values that it changed, or as a replay would change.")
    operation_id: int | None
    replay_of: int | None
    started_at: datetime
    seconds: float | None
    exit_code: int | None
    user_seconds: float | None
    system_seconds: float | None
    max_rss_bytes: int | None


class RunDetailOut(RunOut):
    inputs: dict[str, Any] = Field(description="`context`, `values`, `config_values`, `settings`; empty if too large.")
    output: str = Field(description="The end of what it printed. Viewers get a sentence in its place.")
    effects: dict[str, Any] = Field(description="`values_patch`, `config_patch`, `kubernetes`, `metrics` and others.")


class TaskOut(Schema):
    hook: str = Field(validation_alias="hook.name")
    type: str
    summary: str
    operation_id: int | None
    created_at: datetime


class QueueOut(Schema):
    id: str = Field(validation_alias="lane")
    name: str
    modules: list[str] = Field(validation_alias="owner_names")
    status: str
    length: int
    operation: OperationOut | None = Field(description="The one at its head.")
    tasks: list[TaskOut] = Field(description="The first few.")


class HookErrorOut(Schema):
    id: int
    module: str = Field(validation_alias="owner_name", description=_OWNER)
    hook: str
    error: str = Field(description="The latest message, with secrets masked.")
    failed_in: str = Field(description="The binding of the latest failure.")
    ongoing: bool = Field(description="Whether the hook still fails for this cause.")
    count: int
    first_at: datetime
    last_at: datetime
    run_id: int | None = Field(description="The latest such run, while it is kept.")


class HeadIn(Strict):
    operation_id: int | None = Field(default=None, description="Refuses the request if another is at the head by now.")


@router.get("/hooks", response=list[HookOut])
@paginate(Paging)
def list_hooks(request: ApiRequest, module: str = "") -> QuerySet[Hook]:
    return inspection.hooks(module)


@router.get("/hooks/{int:id}", response=HookOut)
def get_hook(request: ApiRequest, id: int) -> Hook:
    return inspection.hook(id)


@router.get("/bindings/{int:id}/snapshot", response=list[EntryOut])
@paginate(Paging)
def get_snapshot(request: ApiRequest, id: int, reveal: bool = False) -> inspection.Snapshot:
    return inspection.Snapshot.of(request.auth, id, reveal=reveal)


@router.get("/hook-runs", response=list[RunOut])
@paginate(Paging)
def list_hook_runs(
    request: ApiRequest,
    module: str = "",
    hook: str = "",
    state: Literal["running", "succeeded", "failed", "interrupted"] | None = None,
    operation_id: int | None = None,
) -> QuerySet[HookRun]:
    """Newest first."""
    found = inspection.runs(owner=module, hook=hook, state=state or "")
    return found.filter(operation__id=operation_id) if operation_id else found


@router.get("/hook-runs/{int:id}", response=RunDetailOut)
def get_hook_run(request: ApiRequest, id: int, reveal: bool = False) -> HookRun:
    return inspection.shown_run(request.auth, id, reveal=reveal)


@router.post(
    "/hook-runs/{int:id}/replay",
    response={202: OperationOut},
    description=f"Gives its inputs to the hook now on disk, and records that as a new run. {replay.WARNING}",
)
def replay_hook_run(request: ApiRequest, id: int) -> Status[Operation]:
    request.auth.require(Role.OPERATOR, "replay a hook run")
    return Status(202, replay.request(request.auth, inspection.run(id)))


@router.get("/queues", response=list[QueueOut])
@paginate(Paging)
def list_queues(request: ApiRequest, module: str = "") -> list[queues.Queue]:
    """Those with tasks come first."""
    return queues.overview(module and inspection.owner_key(module))


@router.post("/queues/{path:id}/retry", response={202: OperationOut})
def retry_queue(request: ApiRequest, id: str, body: HeadIn = HeadIn()) -> Status[Operation]:
    """Ends the back-off of the tasks at its head."""
    return Status(202, inspection.steer_queue(request.auth, id, "retry", body.operation_id))


@router.post("/queues/{path:id}/skip", response={202: OperationOut})
def skip_queue(request: ApiRequest, id: str, body: HeadIn = HeadIn()) -> Status[Operation]:
    """Drops the tasks on which the run at its head first failed. The hook never sees them again."""
    return Status(202, inspection.steer_queue(request.auth, id, "skip", body.operation_id))


@router.get("/hook-errors", response=list[HookErrorOut])
@paginate(Paging)
def list_hook_errors(
    request: ApiRequest, module: str = "", q: str = "", sort: Literal["last", "first", "count"] = "last"
) -> history.HookErrors:
    """One entry for each hook and cause. `q` searches the hooks' names."""
    return history.hook_errors(module=module, q=q, sort=sort)
