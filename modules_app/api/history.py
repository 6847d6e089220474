from datetime import datetime
from typing import Literal

from ninja import Field, Router, Schema
from ninja.pagination import paginate

from modules_app import hook_errors, service, value_history
from project.web.api import ApiRequest, Paging
from project.web.authorship import Edit, EditOut

router = Router()


class HookErrorOut(Schema):
    id: int
    module: str = Field(description="A module's name, `global` or `shell-hooks`.")
    hook: str
    error: str = Field(description="The latest message, with secrets masked.")
    failed_in: str = Field(description="The binding of the latest failure.")
    ongoing: bool = Field(description="Whether the hook still fails for this cause.")
    count: int
    first_at: datetime
    last_at: datetime
    run_id: int | None = Field(description="The latest such run, while it is kept.")


@router.get("/hook-errors", response=list[HookErrorOut], tags=["hooks"])
@paginate(Paging)
def list_hook_errors(
    request: ApiRequest, module: str = "", q: str = "", sort: Literal["last", "first", "count"] = "last"
) -> hook_errors.Groups:
    """One entry for each hook and cause. `q` searches the hooks' names."""
    return hook_errors.search(module=module, q=q, sort=sort)


@router.get("/modules/{name}/changes", response=list[EditOut], tags=["modules"])
@paginate(Paging)
def list_module_changes(request: ApiRequest, name: str, q: str = "") -> list[Edit]:
    """Who changed its keys of the ConfigMap, newest first. `q` searches the values' paths."""
    return value_history.edits(service.section(name), q)
