from typing import Any

from ninja import Path, Query, Router, Schema, Status
from ninja.pagination import paginate

from project.accounts import scopes
from project.common.trees import Tree
from project.operations.schemas import CHANGE_RESPONSES, previewed_or_submitted
from project.web.api import ApiRequest, Paging
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import drifting, objects, pods, repair, revisions, schemas
from releases_app.inspection.objects import ObjectName
from releases_app.releases import queries
from releases_app.releases.contents import Contents
from releases_app.releases.models import Release

router = Router(tags=["releases"])


class ReleasePath(Schema):
    cluster: str
    namespace: str
    name: str

    def release(self) -> Release:
        return queries.get(self.cluster, self.namespace, self.name)


class ObjectPath(ReleasePath):
    kind: str
    object_name: str

    def inspected(self, namespace: str, api_version: str) -> objects.Inspected:
        return objects.Inspected(self.release().ref, ObjectName(self.kind, self.object_name, namespace, api_version))


@router.get("/resources", response=list[schemas.ResourceOut])
@paginate(Paging)
@scopes.aware
def get_resources(request: ApiRequest, where: Path[ReleasePath], revision: int | None = None) -> list[Tree]:
    """The objects in a revision's manifest, each with its health in the cluster now."""
    return objects.listing(where.release().ref, revision)


@router.get("/resources/{kind}/{object_name}", response=schemas.ResourceDetailOut)
@scopes.aware
def get_resource(
    request: ApiRequest, where: Path[ObjectPath], object_namespace: str = "", api_version: str = ""
) -> Tree:
    """An object or a chart hook as it is in the cluster, with its pods and events."""
    return where.inspected(object_namespace, api_version).describe()


@router.get("/resources/{kind}/{object_name}/logs", response=schemas.PodLogOut)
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


@router.get("/computed-values", response=schemas.ComputedValuesOut)
@scopes.aware
def get_computed_values(
    request: ApiRequest, where: Path[ReleasePath], revision: int | None = None, reveal: bool = False
) -> Tree:
    """The supplied values over the chart's defaults, as `helm get values --all` has them."""
    contents = Contents.read(request.auth, where.release(), revision, reveal=reveal)
    return {"revision": contents.record.header.revision, "values": revisions.computed_values(contents)}


@router.get("/hooks", response=list[schemas.ChartHookOut])
@paginate(Paging)
@scopes.aware
def get_chart_hooks(
    request: ApiRequest, where: Path[ReleasePath], revision: int | None = None, reveal: bool = False
) -> list[Tree]:
    """The chart's hooks and tests, by weight."""
    return revisions.hooks(Contents.read(request.auth, where.release(), revision, reveal=reveal))


@router.get("/diff", response=schemas.RevisionDiffOut)
@scopes.aware
def get_revision_diff(request: ApiRequest, where: Path[ReleasePath], between: Query[schemas.RevisionPair]) -> Tree:
    """What differs between two revisions."""
    return revisions.diff(where.release().ref, between.start, between.end)


@router.get("/drift", response=schemas.ReleaseDriftOut)
@scopes.aware
def get_release_drift(request: ApiRequest, where: Path[ReleasePath]) -> Tree:
    """The objects that differ from the last deployed revision."""
    return drifting.report(where.release().ref)


@router.post("/repair", response=CHANGE_RESPONSES)
@scopes.aware
def repair_release(
    request: ApiRequest, where: Path[ReleasePath], body: schemas.RepairIn = schemas.RepairIn(), dry_run: bool = False
) -> Status[Any]:
    """Puts drifted objects back as the manifest has them. It adds no revision."""
    only = None if body.objects is None else [ObjectName(**each.model_dump()) for each in body.objects]
    release = ReleaseRef(where.cluster, where.namespace, where.name)
    change = repair.repairing(request.auth, release, only=only, accept_refusals=body.accept_refusals, plan=body.plan)
    return previewed_or_submitted(change.preview, change.submit, dry_run)
