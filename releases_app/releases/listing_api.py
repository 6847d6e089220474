"""The routes that read only the mirror."""

from datetime import datetime

from django.db.models import QuerySet
from ninja import Field, Path, Router, Schema
from ninja.pagination import paginate

from project.web.api import ApiRequest, Paging
from releases_app.releases import queries
from releases_app.releases.models import Release, Revision

router = Router(tags=["releases"])

IN_CLUSTER = "/clusters/{cluster}/releases"


class ReleaseOut(Schema):
    cluster: str = Field(validation_alias="cluster_id")
    namespace: str
    name: str
    revision: int
    status: str
    chart: str
    chart_version: str
    app_version: str
    description: str
    updated_at: datetime
    module: str = Field(description="The module that manages it, if any.")
    damage: str = Field(description="Why its record cannot be read, if it cannot.")


@router.get(IN_CLUSTER, response=list[ReleaseOut])
@paginate(Paging)
def list_releases(
    request: ApiRequest, cluster: Path[str], namespace: str = "", status: str = "", q: str = ""
) -> QuerySet[Release]:
    """Every release in the cluster, by its highest revision."""
    found = queries.search(cluster, namespace=namespace, status=status, q=q)
    queries.require_listed(cluster)
    return found


@router.get(IN_CLUSTER + "/{namespace}/{name}", response=ReleaseOut)
def get_release(request: ApiRequest, cluster: Path[str], namespace: str, name: str) -> Release:
    return queries.get(cluster, namespace, name)


@router.get(IN_CLUSTER + "/{namespace}/{name}/history", response=list[ReleaseOut])
@paginate(Paging)
def get_history(request: ApiRequest, cluster: Path[str], namespace: str, name: str) -> QuerySet[Revision]:
    """Newest first."""
    return queries.get(cluster, namespace, name).history
