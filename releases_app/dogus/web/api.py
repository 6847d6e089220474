import uuid
from typing import Any

from django.db.models import QuerySet
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from project.accounts import scopes
from project.operations.schemas import CHANGE_RESPONSES
from project.web.api import ApiRequest, Paging, Strict
from releases_app.dogus.models import Dogu, State
from releases_app.dogus.service import changes, queries
from releases_app.dogus.service.changes import DoguChange

router = Router(tags=["dogus"])

ONE = "/dogus/{namespace}/{name}"
_VERSION = "By default the registry's newest."


class DoguNeedOut(Schema):
    name: str
    constraint: str
    optional: bool


class DoguOut(Schema):
    namespace: str
    name: str
    full_name: str = Field(description="With the registry's namespace, such as official/ldap.")
    state: str = Field(json_schema_extra={"enum": [*State.values]})  # inline, as an operation's has the same name
    reason: str = Field(description="Why it failed, what it waits for, or what is not in force and how to go on.")
    installed_version: str = Field(description="It changes last, once the new version has passed the health gate.")
    target_version: str = Field(description="What its resource asks for.")
    health: str = Field(description="Empty without a Deployment.")
    health_reason: str
    needs: list[DoguNeedOut] = Field(description="Of the installed version.")
    available_versions: list[str] = Field(description="As last read from the registry, newest first.")
    versions_error: str
    notification: str = Field(description="What the target version wants read before the upgrade.")
    warnings: list[str]
    operation_id: int | None = Field(description="The latest.")


class DoguVersionOut(Schema):
    version: str
    installed: bool
    newer: bool = Field(description="Than the installed one.")


class DoguChangeIn(Strict):
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. It supplies what is left out.")
    overrides: dict[str, str] | None = Field(default=None, description="For admins: premise names, each with a reason.")
    ask_about_losses: bool = Field(
        default=False, strict=True, description="Wait for approval even of the plan's losses."
    )

    def wishes(self) -> dict[str, Any]:
        """What the change is planned from."""
        return self.model_dump(exclude={"ask_about_losses"})


class DoguInstallIn(DoguChangeIn):
    namespace: str = Field(default="", description="In Kubernetes. It must exist. Needed without `plan`.")
    full_name: str = Field(default="", alias="name", description="As in the registry, such as official/ldap.")
    version: str | None = Field(default=None, description=_VERSION)
    volume_size: str | None = Field(default=None, description="Of its data volume; 2Gi by default.")


class DoguUpgradeIn(DoguChangeIn):
    version: str | None = Field(default=None, description=_VERSION)
    full_name: str | None = Field(default=None, description="To take it from another of the registry's namespaces.")
    allow_namespace_switch: bool | None = Field(default=None, strict=True)
    force: bool | None = Field(default=None, strict=True, description="Allow the same or an older version, once.")


class DoguDeleteIn(DoguChangeIn):
    delete_volume: bool | None = Field(default=None, strict=True, description="Whether its data volume goes too.")


def _answer(change: DoguChange, body: DoguChangeIn, dry_run: bool) -> Status[Any]:
    return (change if dry_run else change.naming(body.plan, asks_about_losses=body.ask_about_losses)).answer(dry_run)


@router.get("/dogus", response=list[DoguOut])
@paginate(Paging)
@scopes.aware
def list_dogus(request: ApiRequest, namespace: str = "", state: str = "", q: str = "") -> QuerySet[Dogu]:
    """Empty while the `dogus` controller is off."""
    return scopes.narrow(queries.search(namespace=namespace, state=state, q=q), request.auth, cluster=None)


@router.post("/dogus", response=CHANGE_RESPONSES)
def install_dogu(request: ApiRequest, body: DoguInstallIn, dry_run: bool = False) -> Status[Any]:
    return _answer(changes.installing(request.auth, **body.wishes()), body, dry_run)


@router.get(ONE, response=DoguOut)
@scopes.aware
def get_dogu(request: ApiRequest, namespace: str, name: str) -> Dogu:
    return queries.get(namespace, name)


@router.get(f"{ONE}/versions", response=list[DoguVersionOut])
@paginate(Paging)
@scopes.aware
def list_dogu_versions(request: ApiRequest, namespace: str, name: str) -> list[dict[str, Any]]:
    """Asks the registry now. Newest first."""
    return changes.offered_versions(namespace, name)


@router.post(f"{ONE}/upgrade", response=CHANGE_RESPONSES)
def upgrade_dogu(
    request: ApiRequest, namespace: str, name: str, body: DoguUpgradeIn = DoguUpgradeIn(), dry_run: bool = False
) -> Status[Any]:
    """A failed premise shows in the plan, and refuses the change with 409."""
    return _answer(changes.upgrading(request.auth, namespace, name, **body.wishes()), body, dry_run)


@router.post(f"{ONE}/delete", response=CHANGE_RESPONSES)
def delete_dogu(
    request: ApiRequest, namespace: str, name: str, body: DoguDeleteIn = DoguDeleteIn(), dry_run: bool = False
) -> Status[Any]:
    """Refused while another dogu needs it. A loss that no named plan showed waits for `approve` or `skip`."""
    return _answer(changes.deleting(request.auth, namespace, name, **body.wishes()), body, dry_run)


@router.post(f"{ONE}/retry", response=CHANGE_RESPONSES)
def retry_dogu(
    request: ApiRequest, namespace: str, name: str, body: DoguChangeIn = DoguChangeIn(), dry_run: bool = False
) -> Status[Any]:
    """Another attempt at what its resource asks for, whether that failed or is blocked."""
    return _answer(changes.retrying(request.auth, namespace, name, **body.wishes()), body, dry_run)
