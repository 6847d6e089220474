"""The routes that read only the mirror."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from ninja import Field, Path, Router, Schema
from ninja.pagination import paginate

from project.accounts import scopes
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
    flux: str = Field(description="The `namespace/name` of the Flux HelmRelease that manages it, if any.")
    repository: str = Field(description="Where Quarterdeck last took its chart from, if it did.")
    stale: bool = Field(description="Whether this is only what was last seen, since it cannot be read now.")
    stuck: bool = Field(description="Whether it has been locked for long, and not by an operation. False in a history.")
    gate: str = Field(description="open, failed, passed or skipped. Empty for a revision that had no health gate.")
    held: bool = Field(description="Whether it is deployed but has not passed its health gate. False in a history.")
    held_because: str = Field(description="Retry its operation, upgrade with a fix, or roll back.")
    health: str = Field(
        default="",
        description="healthy, progressing, degraded, unhealthy or unknown. Empty without workloads, and in a history.",
    )
    health_reason: str = Field(default="", description="What is wrong with its worst workload.")
    newer_version: str = Field(description="A newer version of its chart in a repository, if there is one.")
    newer_chart: str = Field(description="Where that is, as `repository/name`.")


class _Completing(Paging):
    def paginate_queryset(self, *arguments: Any, **options: Any) -> Any:
        page = super().paginate_queryset(*arguments, **options)
        return {**page, "items": queries.complete(page["items"])}


@router.get("/releases", response=list[ReleaseOut])
@paginate(_Completing)
@scopes.aware
def list_all_releases(
    request: ApiRequest,
    cluster: str = "",
    namespace: str = "",
    status: str = "",
    q: str = "",
    health: str = "",
    sort: str = "",
) -> QuerySet[Release]:
    """The releases of every cluster, as far as they have been read. `/clusters` tells which have not."""
    return queries.search_for(
        request.auth, cluster.strip() or None, namespace=namespace, status=status, q=q, health=health, sort=sort
    )


@router.get(IN_CLUSTER, response=list[ReleaseOut])
@paginate(_Completing)
@scopes.aware
def list_releases(
    request: ApiRequest,
    cluster: Path[str],
    namespace: str = "",
    status: str = "",
    q: str = "",
    health: str = "",
    sort: str = "",
) -> QuerySet[Release]:
    """Every release in the cluster, by its highest revision.

    `sort` is name, namespace, cluster, status, health, revision, chart or updated. A `-` in front reverses it.
    """
    found = queries.search_for(request.auth, cluster, namespace=namespace, status=status, q=q, health=health, sort=sort)
    is_reached = request.auth.reaches(cluster, namespace.strip().lower())
    is_unseen = namespace and is_reached and not queries.search(cluster, namespace=namespace).exists()
    queries.require_listed(cluster, namespace.strip().lower() if is_unseen else "")
    return found


@router.get(IN_CLUSTER + "/{namespace}/{name}", response=ReleaseOut)
@scopes.aware
def get_release(request: ApiRequest, cluster: Path[str], namespace: str, name: str) -> Release:
    return queries.get(cluster, namespace, name)


@router.get(IN_CLUSTER + "/{namespace}/{name}/history", response=list[ReleaseOut])
@paginate(Paging)
@scopes.aware
def get_history(request: ApiRequest, cluster: Path[str], namespace: str, name: str) -> QuerySet[Revision]:
    """Newest first."""
    return queries.get(cluster, namespace, name).history.select_related("cluster")
