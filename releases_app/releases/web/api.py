from dataclasses import replace
from typing import Any

from django.db.models import QuerySet
from ninja import Path, Query, Router, Schema, Status
from ninja.pagination import paginate

from project.accounts import scopes
from project.common.trees import Tree
from project.controls.changes import require_previewer
from project.operations.schemas import CHANGE_RESPONSES
from project.web.api import ApiRequest, Paging
from project.web.authorship import Edit, EditOut
from releases_app.helm.store import ReleaseRef
from releases_app.live_objects import pods
from releases_app.live_objects.schemas import PodLogOut
from releases_app.releases.desired import Asked
from releases_app.releases.models import Release, Revision
from releases_app.releases.observed import objects, revisions, value_history
from releases_app.releases.observed.objects import ObjectName
from releases_app.releases.observed.revisions import Contents
from releases_app.releases.plan import survey
from releases_app.releases.service import changes, guards, queries
from releases_app.releases.web import schemas
from releases_app.releases.web.schemas import PlannedIn, RepairIn, RollbackIn, UninstallIn, UpgradeIn

router = Router(tags=["releases"])

IN_CLUSTER = "/clusters/{cluster}/releases"
ONE = IN_CLUSTER + "/{namespace}/{name}"


class ReleasePath(Schema):
    cluster: str
    namespace: str
    name: str

    def release(self) -> Release:
        return queries.get(self.cluster, self.namespace, self.name)

    def ref(self) -> ReleaseRef:
        """For a change, which asks the cluster and not the mirror."""
        return ReleaseRef(self.cluster, self.namespace, self.name)


class ObjectPath(ReleasePath):
    kind: str
    object_name: str

    def inspected(self, namespace: str, api_version: str) -> objects.Inspected:
        return objects.Inspected(self.release().ref, ObjectName(self.kind, self.object_name, namespace, api_version))


Where = Path[ReleasePath]


class _Completing(Paging):
    def paginate_queryset(self, *arguments: Any, **options: Any) -> Any:
        page = super().paginate_queryset(*arguments, **options)
        return {**page, "items": queries.complete(page["items"])}


@router.get("/releases", response=list[schemas.ReleaseOut])
@paginate(_Completing)
@scopes.aware
def list_all_releases(
    request: ApiRequest, filters: Query[schemas.ReleaseFilters], cluster: str = ""
) -> QuerySet[Release]:
    """The releases of every cluster, as far as they have been read. `/clusters` tells which have not."""
    return queries.search_for(request.auth, cluster.strip() or None, **filters.dict())


@router.get(IN_CLUSTER, response=list[schemas.ReleaseOut])
@paginate(_Completing)
@scopes.aware
def list_releases(request: ApiRequest, cluster: str, filters: Query[schemas.ReleaseFilters]) -> QuerySet[Release]:
    """Every release in the cluster, by its highest revision.

    `sort` is name, namespace, cluster, status, health, revision, chart or updated. A `-` in front reverses it.
    """
    found, namespace = queries.search_for(request.auth, cluster, **filters.dict()), filters.namespace.strip().lower()
    is_reached = request.auth.reaches(cluster, namespace)
    is_unseen = namespace and is_reached and not queries.search(cluster, namespace=namespace).exists()
    queries.require_listed(cluster, namespace if is_unseen else "")
    return found


@router.get(ONE, response=schemas.ReleaseOut)
@scopes.aware
def get_release(request: ApiRequest, where: Where) -> Release:
    return where.release()


@router.get(f"{ONE}/history", response=list[schemas.ReleaseOut])
@paginate(Paging)
@scopes.aware
def get_history(request: ApiRequest, where: Where) -> QuerySet[Revision]:
    """Newest first."""
    return where.release().history.select_related("cluster")


@router.get(f"{ONE}/changes", response=list[EditOut])
@paginate(Paging)
@scopes.aware
def list_release_changes(request: ApiRequest, where: Where, q: str = "") -> list[Edit]:
    """Who made each revision and which supplied values it changed, newest first. `q` searches the values' paths."""
    return value_history.edits(where.release().ref, q)


@router.get(f"{ONE}/values", response=schemas.ValuesOut)
@scopes.aware
def get_values(request: ApiRequest, where: Where, revision: int | None = None, reveal: bool = False) -> Tree:
    """The supplied values. Masked secrets can be sent back in an upgrade as they are."""
    contents = Contents.read(request.auth, where.release(), revision, reveal=reveal)
    return {"revision": contents.record.header.revision, "values": contents.values}


@router.get(f"{ONE}/computed-values", response=schemas.ComputedValuesOut)
@scopes.aware
def get_computed_values(request: ApiRequest, where: Where, revision: int | None = None, reveal: bool = False) -> Tree:
    """The supplied values over the chart's defaults, as `helm get values --all` has them."""
    contents = Contents.read(request.auth, where.release(), revision, reveal=reveal)
    return {"revision": contents.record.header.revision, "values": contents.computed_values}


@router.get(f"{ONE}/manifest", response=schemas.ManifestOut)
@scopes.aware
def get_manifest(request: ApiRequest, where: Where, revision: int | None = None, reveal: bool = False) -> Tree:
    contents = Contents.read(request.auth, where.release(), revision, reveal=reveal)
    return {"revision": contents.record.header.revision, "manifest": contents.manifest, "notes": contents.notes}


@router.get(f"{ONE}/resources", response=list[schemas.ResourceOut])
@paginate(Paging)
@scopes.aware
def get_resources(request: ApiRequest, where: Where, revision: int | None = None) -> list[Tree]:
    """The objects in a revision's manifest, each with its health in the cluster now."""
    return objects.listing(where.release().ref, revision)


@router.get(f"{ONE}/resources/{{kind}}/{{object_name}}", response=schemas.ResourceDetailOut)
@scopes.aware
def get_resource(
    request: ApiRequest, where: Path[ObjectPath], object_namespace: str = "", api_version: str = ""
) -> Tree:
    """An object or a chart hook as it is in the cluster, with its pods and events."""
    return where.inspected(object_namespace, api_version).describe()


@router.get(f"{ONE}/resources/{{kind}}/{{object_name}}/logs", response=PodLogOut)
@scopes.aware
def get_pod_log(
    request: ApiRequest,
    where: Path[ObjectPath],
    pod: str = "",
    container: str = "",
    previous: bool = False,
    tail: int = pods.DEFAULT_TAIL,
    object_namespace: str = "",
    api_version: str = "",
) -> Tree:
    """The log of one of the object's pods, by default the most troubled."""
    return where.inspected(object_namespace, api_version).log(pod, container, previous=previous, tail=tail)


@router.get(f"{ONE}/hooks", response=list[schemas.ChartHookOut])
@paginate(Paging)
@scopes.aware
def get_chart_hooks(request: ApiRequest, where: Where, revision: int | None = None, reveal: bool = False) -> list[Tree]:
    """The chart's hooks and tests, by weight."""
    return Contents.read(request.auth, where.release(), revision, reveal=reveal).hooks


@router.get(f"{ONE}/diff", response=schemas.RevisionDiffOut)
@scopes.aware
def get_revision_diff(request: ApiRequest, where: Where, between: Query[schemas.RevisionPair]) -> Tree:
    """What differs between two revisions."""
    return revisions.diff(where.release().ref, between.start, between.end)


@router.get(f"{ONE}/drift", response=schemas.ReleaseDriftOut)
@scopes.aware
def get_release_drift(request: ApiRequest, where: Where) -> Tree:
    """The objects that differ from the last deployed revision."""
    return survey.report(where.release().ref)


@router.get(f"{ONE}/guard", response=schemas.GuardOut)
@scopes.aware
def get_guard(request: ApiRequest, where: Where) -> Tree:
    return guards.describe(where.release())


@router.post(f"{ONE}/guard", response=schemas.GuardOut)
def change_guard(request: ApiRequest, where: Where, body: schemas.GuardIn) -> Tree:
    guards.change(request.auth, release := where.release(), body.settings)
    return guards.describe(release)


@router.post(IN_CLUSTER, response=CHANGE_RESPONSES)
@scopes.aware
def install_release(request: ApiRequest, cluster: str, body: schemas.InstallIn, dry_run: bool = False) -> Status[Any]:
    require_previewer(request.auth, "install a release", body.plan)  # before a plan is looked up for its address
    release = changes.addressed(cluster, body.namespace, body.name, body.plan)
    return changes.installing(request.auth, release, body.asked()).answer(dry_run)


@router.post(f"{ONE}/upgrade", response=CHANGE_RESPONSES)
@scopes.aware
def upgrade_release(
    request: ApiRequest, where: Where, body: UpgradeIn = UpgradeIn(), dry_run: bool = False
) -> Status[Any]:
    return changes.upgrading(request.auth, where.ref(), body.asked()).answer(dry_run)


@router.post(f"{ONE}/rollback", response=CHANGE_RESPONSES)
@scopes.aware
def roll_back_release(
    request: ApiRequest, where: Where, body: RollbackIn = RollbackIn(), dry_run: bool = False
) -> Status[Any]:
    asked = replace(body.asked(), revision=body.revision or None)
    return changes.rolling_back(request.auth, where.ref(), asked).answer(dry_run)


@router.post(f"{ONE}/uninstall", response=CHANGE_RESPONSES)
@scopes.aware
def uninstall_release(
    request: ApiRequest, where: Where, body: UninstallIn = UninstallIn(), dry_run: bool = False
) -> Status[Any]:
    """It waits for approval if it would destroy data, unless it names a plan that showed that."""
    return changes.uninstalling(request.auth, where.ref(), body.asked()).answer(dry_run)


@router.post(f"{ONE}/recover", response=CHANGE_RESPONSES)
@scopes.aware
def recover_release(
    request: ApiRequest, where: Where, body: PlannedIn = PlannedIn(), dry_run: bool = False
) -> Status[Any]:
    """Marks a pending or uninstalling revision failed. Asking for it confirms that its writer is gone."""
    return changes.recovering(request.auth, where.ref(), body.asked()).answer(dry_run)


@router.post(f"{ONE}/test", response=CHANGE_RESPONSES)
@scopes.aware
def test_release(
    request: ApiRequest, where: Where, body: PlannedIn = PlannedIn(), dry_run: bool = False
) -> Status[Any]:
    """Runs the chart's tests. Their output is in the operation's log."""
    return changes.testing(request.auth, where.ref(), body.asked()).answer(dry_run)


@router.post(f"{ONE}/repair", response=CHANGE_RESPONSES)
@scopes.aware
def repair_release(
    request: ApiRequest, where: Where, body: RepairIn = RepairIn(), dry_run: bool = False
) -> Status[Any]:
    """Puts drifted objects back as the manifest has them. It adds no revision."""
    only = None if body.objects is None else [ObjectName(**each.model_dump()) for each in body.objects]
    return changes.repairing(request.auth, where.ref(), Asked(body.plan, body.accept_refusals), only).answer(dry_run)


@router.post(f"{ONE}/repair-record", response=CHANGE_RESPONSES)
@scopes.aware
def repair_release_record(
    request: ApiRequest, where: Where, body: PlannedIn = PlannedIn(), dry_run: bool = False
) -> Status[Any]:
    """Adds a revision whose manifest names no API that is gone. The old record is kept."""
    return changes.repairing_record(request.auth, where.ref(), body.asked()).answer(dry_run)
