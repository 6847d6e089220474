from ninja import Query, Router

from project.accounts import scopes
from project.common.trees import Tree
from project.web.api import ApiRequest
from releases_app.fleet import comparison, export
from releases_app.fleet.table import Table
from releases_app.fleet.web import schemas

router = Router(tags=["fleet"])


@router.get("/fleet", response=schemas.FleetOut)
@scopes.aware
def get_fleet(request: ApiRequest, asked: Query[schemas.FleetFilters]) -> Tree:
    """A row for each namespace and name, with a cell for each cluster that has such a release."""
    table = Table(request.auth, labels=asked.labels, namespace=asked.namespace, q=asked.q, odd=asked.odd)
    rows = table.rows(table.names[asked.offset : asked.offset + asked.limit])
    return {"clusters": table.clusters, "items": rows, "count": len(table.names)}


@router.get("/compare", response=schemas.ComparisonOut)
@scopes.aware
def compare_releases(request: ApiRequest, a: str = "", b: str = "") -> Tree:
    """What differs between the last deployed revisions of two releases. Name each as `cluster/namespace/name`."""
    return comparison.compare(comparison.named(request.auth, a, "a"), comparison.named(request.auth, b, "b"))


@router.get("/clusters/{cluster}/stack", response=schemas.ExportOut)
@scopes.aware
def export_stack(request: ApiRequest, cluster: str, namespace: str = "", name: str = "") -> export.Export:
    """A stack file of what runs now, with secrets masked. `name` names the stack."""
    return export.of(request.auth, cluster, namespace, name)
