import uuid
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from modules_app.models import Module
from modules_app.service import history, modules, settings
from project.operations.schemas import CHANGE_RESPONSES
from project.web.api import ApiRequest, Paging, Strict
from project.web.authorship import Edit, EditOut

router = Router(tags=["modules"])


class ReadinessOut(Schema):
    ready: bool | None = Field(validation_alias="passed", description="Null until it has answered after a run.")
    message: str = Field(validation_alias="remark", description="Why the module is not ready.")
    checked_at: datetime | None = Field(validation_alias="last_run_at")
    hook_id: int = Field(validation_alias="id")


class ModuleOut(Schema):
    name: str
    order: int
    source: str = Field(description="The module source that it comes from. Empty for a folder.")
    key: str = Field(description="Its key in the values and the ConfigMap.")
    enabled: bool
    reason: str = Field(description="Why it is enabled or not.")
    phase: str
    status: str
    error: str = Field(description="Empty if all is well.")
    attention: str = Field(validation_alias="trouble", description="What a person should know or do, if anything.")
    warnings: list[str] = Field(description="About its folder, such as hooks that cannot run.")
    hook_errors: dict[str, str] = Field(description="The last error of each failing hook, by the hook's name.")
    readiness: ReadinessOut | None = Field(description="What its readiness hook says, if it has one.")
    requires: list[str]
    guarded: bool = Field(validation_alias="is_guarded")
    maintenance: bool = Field(validation_alias="in_maintenance")
    would_change: dict[str, int] | None = Field(description="While observing: the counts of its operation's plan.")
    operation_id: int | None = Field(description="Its newest operation.")

    @staticmethod
    def resolve_enabled(module: Module) -> bool:
        return bool(module.enabled)


class OriginOut(Schema):
    path: str = Field(description="A JSON pointer. A list counts as one value.")
    kind: str = Field(validation_alias="origin.kind", description="file, default, config, hook or quarterdeck.")
    source: str = Field(validation_alias="origin.source", description="The file, the schema or the hook.")
    run_id: int | None = Field(validation_alias="origin.run_id", description="The hook run that set it.")


class ModuleValuesOut(Schema):
    values: dict[str, Any]
    origins: list[OriginOut]


class SettingsOut(Schema):
    version: str = Field(description="Send it with a change, which is then refused if someone else was quicker.")
    values: dict[str, Any] = Field(description="Its section of the ConfigMap.")
    text: str = Field(description="The same as YAML.")
    enabled: bool | None = Field(description="The ConfigMap's flag, if it has one.")
    maintenance: bool = Field(validation_alias="in_maintenance")
    error: str = Field(description="Why the section cannot be read. `values` are then the last good ones.")
    config_schema: dict[str, Any] | None = Field(validation_alias="scope.layers.schemas.config")


class DriftOut(Schema):
    api_version: str
    kind: str
    namespace: str
    name: str
    state: str = Field(description="missing or edited; for the release itself, its status.")
    paths: list[str]
    diff: str = Field(description="From the live object to the release's.")


class ModuleChangeIn(Strict):
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The change is refused if that is stale.")
    accept_refusals: list[str] | None = Field(default=None, description="The `id` of each refusal to go on despite.")


class RunIn(ModuleChangeIn):
    afresh: bool = Field(default=False, strict=True, description="Forget the hooks' patches, and start them again.")
    overrides: dict[str, str] | None = Field(default=None, description="For admins: a reason for each premise to pass.")


class SettingsIn(ModuleChangeIn):
    values: dict[str, Any] | str | None = Field(default=None, description="The whole section: an object, or YAML.")
    enabled: bool | None = Field(default=None, strict=True)
    maintenance: bool | None = Field(default=None, strict=True)
    version: str | None = None


@router.get("", response=list[ModuleOut])
@paginate(Paging)
def list_modules(request: ApiRequest) -> QuerySet[Module]:
    """In the order in which they run."""
    return modules.listed()


@router.get("/{name}", response=ModuleOut)
def get_module(request: ApiRequest, name: str) -> Module:
    return modules.get(name)


@router.get("/{name}/values", response=ModuleValuesOut)
def get_module_values(request: ApiRequest, name: str, reveal: bool = False) -> dict[str, Any]:
    """What its hooks get in `VALUES_PATH`, and where each value comes from. The name may be `global`."""
    scope = modules.section(name)
    values = modules.values(request.auth, scope, reveal=reveal)
    return {"values": values, "origins": modules.with_origins(scope, values)}


@router.get("/{name}/settings", response=SettingsOut)
def get_settings(request: ApiRequest, name: str, reveal: bool = False) -> settings.Settings:
    """Its keys of the ConfigMap. Masked secrets can be sent back as they are. The name may be `global`."""
    return settings.Settings.read(request.auth, name, reveal=reveal)


@router.post("/{name}/settings", response=CHANGE_RESPONSES)
def change_settings(request: ApiRequest, name: str, body: SettingsIn, dry_run: bool = False) -> Status[Any]:
    """Saves them to the ConfigMap, and succeeds once they are in force. What is left out stays."""
    return settings.changing(request.auth, name, **body.dict()).answer(dry_run)


@router.post("/{name}/enable", response=CHANGE_RESPONSES)
def enable_module(
    request: ApiRequest, name: str, body: ModuleChangeIn = ModuleChangeIn(), dry_run: bool = False
) -> Status[Any]:
    return settings.changing(request.auth, name, enabled=True, **body.dict()).answer(dry_run)


@router.post("/{name}/disable", response=CHANGE_RESPONSES)
def disable_module(
    request: ApiRequest, name: str, body: ModuleChangeIn = ModuleChangeIn(), dry_run: bool = False
) -> Status[Any]:
    """This uninstalls its release."""
    return settings.changing(request.auth, name, enabled=False, **body.dict()).answer(dry_run)


@router.post("/{name}/run", response=CHANGE_RESPONSES)
def run_module(request: ApiRequest, name: str, body: RunIn = RunIn(), dry_run: bool = False) -> Status[Any]:
    """Runs its hooks and applies its chart again, which repairs drift. Running `global` reloads all modules."""
    return modules.rerunning(request.auth, name, **body.dict()).answer(dry_run)


@router.get("/{name}/drift", response=list[DriftOut])
@paginate(Paging)
def get_drift(request: ApiRequest, name: str) -> list[dict[str, Any]]:
    """Compares its release with the cluster now."""
    return modules.drift(name)


@router.get("/{name}/changes", response=list[EditOut])
@paginate(Paging)
def list_module_changes(request: ApiRequest, name: str, q: str = "") -> list[Edit]:
    """Who changed its keys of the ConfigMap, newest first. `q` searches the values' paths."""
    return history.edits(modules.section(name), q)
