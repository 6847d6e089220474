import uuid
from typing import Any

from ninja import Field, Path, Router, Schema, Status

from project.operations.schemas import CHANGE_RESPONSES, OperationOut
from project.web.api import ApiRequest, Strict
from releases_app.helm.store import ReleaseRef
from releases_app.releases import queries, service
from releases_app.releases.contents import Contents
from releases_app.releases.listing_api import ReleaseOut as ReleaseOut
from releases_app.releases.listing_api import get_history as get_history
from releases_app.releases.listing_api import get_release as get_release
from releases_app.releases.listing_api import list_releases as list_releases

router = Router(tags=["releases"])


class ValuesOut(Schema):
    revision: int
    values: dict[str, Any]


class ManifestOut(Schema):
    revision: int
    manifest: str
    notes: str


class UpgradeIn(Strict):
    values: dict[str, Any] | str | None = Field(
        default=None,
        description="All the release's values, as an object or YAML text. Left out, the current ones stay.",
    )
    chart: str | None = Field(default=None, description="For admins: a chart archive's URL, or an oci:// address.")
    version: str | None = None
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The change is refused if that is stale.")


class RollbackIn(Strict):
    revision: int | None = Field(
        default=None, ge=0, strict=True, description="By default the last earlier one that deployed."
    )
    plan: uuid.UUID | None = None


def _answer(change: service.Change, dry_run: bool) -> Status[Any]:
    return Status(200, change.preview()) if dry_run else Status(202, OperationOut.from_orm(change.submit()))


@router.get("/{namespace}/{name}/values", response=ValuesOut)
def get_values(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str,
    name: str,
    revision: int | None = None,
    reveal: bool = False,
) -> dict[str, Any]:
    """The supplied values. Masked secrets can be sent back in an upgrade as they are."""
    contents = Contents.read(request.auth, queries.get(cluster, namespace, name), revision, reveal=reveal)
    return {"revision": contents.record.header.revision, "values": contents.values}


@router.get("/{namespace}/{name}/manifest", response=ManifestOut)
def get_manifest(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str,
    name: str,
    revision: int | None = None,
    reveal: bool = False,
) -> dict[str, Any]:
    contents = Contents.read(request.auth, queries.get(cluster, namespace, name), revision, reveal=reveal)
    return {"revision": contents.record.header.revision, "manifest": contents.manifest, "notes": contents.notes}


@router.post("/{namespace}/{name}/upgrade", response=CHANGE_RESPONSES)
def upgrade_release(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str,
    name: str,
    body: UpgradeIn = UpgradeIn(),
    dry_run: bool = False,
) -> Status[Any]:
    change = service.upgrading(
        request.auth,
        ReleaseRef(cluster, namespace, name),
        values=body.values,
        chart=body.chart or "",
        version=body.version or "",
        plan=body.plan,
    )
    return _answer(change, dry_run)


@router.post("/{namespace}/{name}/rollback", response=CHANGE_RESPONSES)
def roll_back_release(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str,
    name: str,
    body: RollbackIn = RollbackIn(),
    dry_run: bool = False,
) -> Status[Any]:
    release = ReleaseRef(cluster, namespace, name)
    return _answer(service.rolling_back(request.auth, release, revision=body.revision or None, plan=body.plan), dry_run)
