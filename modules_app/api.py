import uuid
from typing import Any

from django.db.models import QuerySet
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from modules_app import service
from modules_app.models import Module
from project.operations.schemas import CHANGE_RESPONSES, OperationOut
from project.web.api import ApiRequest, Paging, Strict

router = Router(tags=["modules"])


class ModuleOut(Schema):
    name: str
    order: int
    key: str = Field(description="Its key in the values and the ConfigMap.")
    enabled: bool
    reason: str = Field(description="Why it is enabled or not.")
    phase: str
    status: str
    error: str = Field(description="Empty if all is well.")
    hook_errors: dict[str, str] = Field(description="The last error of each failing hook, by the hook's name.")
    requires: list[str]
    operation_id: int | None = Field(description="Its newest operation.")

    @staticmethod
    def resolve_enabled(module: Module) -> bool:
        return bool(module.enabled)


class ModuleValuesOut(Schema):
    values: dict[str, Any]


class RunIn(Strict):
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The run is refused if that is stale.")


@router.get("", response=list[ModuleOut])
@paginate(Paging)
def list_modules(request: ApiRequest) -> QuerySet[Module]:
    """In the order in which they run."""
    return service.modules()


@router.get("/{name}", response=ModuleOut)
def get_module(request: ApiRequest, name: str) -> Module:
    return service.get(name)


@router.get("/{name}/values", response=ModuleValuesOut)
def get_module_values(request: ApiRequest, name: str, reveal: bool = False) -> dict[str, Any]:
    """What its hooks get in `VALUES_PATH`. Secrets are masked unless an admin reveals them."""
    return {"values": service.values(request.auth, service.get(name), reveal=reveal)}


@router.post("/{name}/run", response=CHANGE_RESPONSES)
def run_module(request: ApiRequest, name: str, body: RunIn = RunIn(), dry_run: bool = False) -> Status[Any]:
    """Runs its hooks and applies its chart again, even if nothing changed."""
    if dry_run:
        return Status(200, service.preview_run(request.auth, name))
    return Status(202, OperationOut.from_orm(service.run(request.auth, name, body.plan)))
