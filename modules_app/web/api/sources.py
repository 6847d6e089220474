import uuid
from datetime import datetime
from typing import Any

from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from modules_app.service import sources
from project.operations.schemas import CHANGE_RESPONSES, PlanOut
from project.web.api import ApiRequest, Paging, Strict

router = Router(tags=["module sources"])


class SourceVersionOut(Schema):
    version: str = Field(description="As it was named.")
    revision: str = Field(description="The commit, or the digest of the OCI manifest.")
    digest: str = Field(description="Of its files.")
    by: str
    at: datetime | None


class AvailableOut(Schema):
    version: str
    kind: str = Field(description="tag or branch. An OCI source's `latest` counts as a branch.")
    revision: str = Field(description="For an OCI source, only that of the installed tag.")
    installed: bool
    moved: bool = Field(description="A tag with another revision than when it was installed.")


class SourceOut(Schema):
    name: str = Field(validation_alias="source.name")
    url: str = Field(validation_alias="source.url", description="Without credentials.")
    kind: str = Field(validation_alias="source.kind", description="git or oci.")
    installed: SourceVersionOut | None
    previous: SourceVersionOut | None = Field(description="Where a rollback goes.")
    history: list[SourceVersionOut] = Field(description="Newest first.")
    modules: list[str]
    available: list[AvailableOut] = Field(description="As the source lists them now, the highest tag first.")
    error: str = Field(description="Why the source's versions cannot be listed.")

    @staticmethod
    def resolve_modules(overview: sources.Overview) -> list[str]:
        return [module.name for module in overview.modules]


class ModuleChangeOut(Schema):
    name: str
    action: str = Field(description="added, removed, changed or unchanged.")
    enabled: bool | None = Field(description="Afterwards. Null if its new `enabled` script decides.")
    settings_error: str = Field(description="Why its current settings do not fit its new schema.")


class FileChangeOut(Schema):
    path: str
    action: str = Field(description="create, update or delete.")
    diff: str = Field(description="For hooks and other code.")


class VersionPlanOut(PlanOut):
    from_version: str
    to_version: str
    revision: str
    digest: str
    modules: list[ModuleChangeOut]
    files: list[FileChangeOut]


class VersionIn(Strict):
    version: str | None = Field(default=None, description="A tag, a branch, a commit or a digest.")
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The change is refused if that is stale.")
    accept_refusals: list[str] | None = Field(default=None, description="The `id` of each refusal to go on despite.")


_RESPONSES = {**CHANGE_RESPONSES, 200: VersionPlanOut}


@router.get("", response=list[SourceOut])
@paginate(Paging)
def list_module_sources(request: ApiRequest) -> list[sources.Overview]:
    """Asks each source for its versions now."""
    return sources.with_available(sources.listed())


@router.get("/{name}", response=SourceOut)
def get_module_source(request: ApiRequest, name: str) -> sources.Overview:
    return sources.with_available([sources.get(name)])[0]


@router.post("/{name}/upgrade", response=_RESPONSES)
def upgrade_module_source(
    request: ApiRequest, name: str, body: VersionIn = VersionIn(), dry_run: bool = False
) -> Status[Any]:
    """Installs a version, and succeeds once it is in force. A dry run runs none of its code."""
    return sources.upgrading(request.auth, name, **body.dict()).answer(dry_run)


@router.post("/{name}/rollback", response=_RESPONSES)
def roll_back_module_source(
    request: ApiRequest, name: str, body: VersionIn = VersionIn(), dry_run: bool = False
) -> Status[Any]:
    """Goes back to the previous version, or to an earlier `version`, with the files that it had then."""
    return sources.rolling_back(request.auth, name, **body.dict()).answer(dry_run)
