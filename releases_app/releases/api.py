import uuid
from dataclasses import fields
from typing import Any

from ninja import Field, Path, Router, Schema, Status
from pydantic import StrictFloat, StrictInt

from project.accounts import scopes
from project.accounts.roles import Role
from project.operations.schemas import CHANGE_RESPONSES, previewed_or_submitted
from project.web.api import ApiRequest, Strict
from releases_app.helm.store import ReleaseRef
from releases_app.releases import install, listing_api, queries, service
from releases_app.releases.contents import Contents
from releases_app.releases.listing_api import ReleaseOut as ReleaseOut
from releases_app.releases.listing_api import get_history as get_history
from releases_app.releases.listing_api import get_release as get_release
from releases_app.releases.listing_api import list_releases as list_releases
from releases_app.releases.options import Options

router = Router(tags=["releases"])

_CHART = "`repository/name`, or for admins a chart archive's URL or an oci:// address."
_FORCE = "Under Helm 4, take over fields that another manager has changed."


class ValuesOut(Schema):
    revision: int
    values: dict[str, Any]


class ManifestOut(Schema):
    revision: int
    manifest: str
    notes: str


class PlannedIn(Strict):
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The change is refused if that is stale.")


class AcceptingIn(PlannedIn):
    accept_refusals: list[str] | None = Field(
        default=None, description="The `id` of each refusal to go on despite, as when a hook removes its cause."
    )


class GuardedIn(AcceptingIn):
    overrides: dict[str, str] | None = Field(
        default=None, description="For admins: a reason for each premise to pass over."
    )


class ApplyingIn(AcceptingIn):
    force_conflicts: bool | None = Field(default=None, strict=True, description=_FORCE)
    no_hooks: bool | None = Field(default=None, strict=True, description="Run none of the chart's hooks.")
    wait: bool | None = Field(default=None, strict=True, description="False skips the health gate.")
    timeout: StrictFloat | StrictInt | str | None = Field(
        default=None, description="For each of Helm's phases and for the health gate: seconds, or a time such as 5m."
    )


class DeployIn(GuardedIn, ApplyingIn):
    chart: str | None = Field(default=None, description=_CHART)
    version: str | None = Field(default=None, description="With `chart`, by default the newest stable one.")
    crds: str | None = Field(default=None, description="For the chart's crds/: update (the default), create or skip.")
    take_ownership: bool | None = Field(default=None, strict=True, description="Take over objects that exist already.")
    description: str | None = Field(default=None, description="For the release's history.")

    def options(self) -> Options:
        return Options(**{field.name: getattr(self, field.name) for field in fields(Options)})


class InstallIn(DeployIn):
    namespace: str | None = Field(default=None, description="It is created if it is missing. Needed without `plan`.")
    name: str | None = Field(default=None, description="Needed without `plan`.")
    values: dict[str, Any] | str | None = Field(default=None, description="An object, or YAML text.")


class UpgradeIn(DeployIn):
    values: dict[str, Any] | str | None = Field(
        default=None,
        description="All the release's values, as an object or YAML text. Left out, the current ones stay.",
    )
    reuse_values: bool | None = Field(
        default=None, strict=True, description="Lay `values` over those that the release has when its turn comes."
    )


class RollbackIn(ApplyingIn):
    revision: int | None = Field(
        default=None,
        ge=0,
        strict=True,
        description="By default the last earlier one that deployed and passed its gate.",
    )


class UninstallIn(GuardedIn):
    keep_history: bool | None = Field(default=None, strict=True, description="Keep the records, for a later rollback.")


def _answer(change: service.Change, dry_run: bool) -> Status[Any]:
    return previewed_or_submitted(change.preview, change.submit, dry_run)


@router.get("/{namespace}/{name}/values", response=ValuesOut)
@scopes.aware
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
@scopes.aware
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
@scopes.aware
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
        reuse_values=body.reuse_values,
        how=body.options(),
        overrides=body.overrides,
        accept_refusals=body.accept_refusals,
        plan=body.plan,
    )
    return _answer(change, dry_run)


@router.post("/{namespace}/{name}/rollback", response=CHANGE_RESPONSES)
@scopes.aware
def roll_back_release(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str,
    name: str,
    body: RollbackIn = RollbackIn(),
    dry_run: bool = False,
) -> Status[Any]:
    release = ReleaseRef(cluster, namespace, name)
    change = service.rolling_back(request.auth, release, **{**body.dict(), "revision": body.revision or None})
    return _answer(change, dry_run)


@router.post("/{namespace}/{name}/uninstall", response=CHANGE_RESPONSES)
@scopes.aware
def uninstall_release(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str,
    name: str,
    body: UninstallIn = UninstallIn(),
    dry_run: bool = False,
) -> Status[Any]:
    """It waits for approval if it would destroy data, unless it names a plan that showed that."""
    release = ReleaseRef(cluster, namespace, name)
    return _answer(
        service.uninstalling(request.auth, release, **body.dict()),
        dry_run,
    )


@router.post("/{namespace}/{name}/recover", response=CHANGE_RESPONSES)
@scopes.aware
def recover_release(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str,
    name: str,
    body: PlannedIn = PlannedIn(),
    dry_run: bool = False,
) -> Status[Any]:
    """Marks a pending or uninstalling revision failed. Asking for it confirms that its writer is gone."""
    return _answer(service.recovering(request.auth, ReleaseRef(cluster, namespace, name), plan=body.plan), dry_run)


@router.post("/{namespace}/{name}/test", response=CHANGE_RESPONSES)
@scopes.aware
def test_release(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str,
    name: str,
    body: PlannedIn = PlannedIn(),
    dry_run: bool = False,
) -> Status[Any]:
    """Runs the chart's tests. Their output is in the operation's log."""
    return _answer(service.testing(request.auth, ReleaseRef(cluster, namespace, name), plan=body.plan), dry_run)


# ninja serves one path from one router only, and this path lists too.
@listing_api.router.post(listing_api.IN_CLUSTER, response=CHANGE_RESPONSES)
@scopes.aware
def install_release(request: ApiRequest, cluster: Path[str], body: InstallIn, dry_run: bool = False) -> Status[Any]:
    request.auth.require(Role.OPERATOR, "install a release")  # before a plan is looked up for its address
    change = service.installing(
        request.auth,
        install.addressed(cluster, body.namespace, body.name, body.plan),
        chart=body.chart or "",
        version=body.version or "",
        values=body.values,
        how=body.options(),
        overrides=body.overrides,
        accept_refusals=body.accept_refusals,
        plan=body.plan,
    )
    return _answer(change, dry_run)
