from datetime import datetime

from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.clusters import access
from project.clusters.models import DEFAULT, Cluster
from project.web.api import ApiRequest, Paging

router = Router(tags=["clusters"])


class ClusterOut(Schema):
    name: str
    status: str = Field(description="connecting, connected or unreachable.")
    server: str
    version: str
    error: str
    stale_since: datetime | None = Field(description="Since when lists show what was last seen.")
    is_sandbox: bool
    simulated_reason: str = Field(description="Why the sandbox only simulates pods, if it does.")


@router.get("", response=list[ClusterOut])
@paginate(Paging)
def list_clusters(request: ApiRequest) -> list[Cluster]:
    return [access.get(DEFAULT)]


@router.get("/{cluster}", response=ClusterOut)
def get_cluster(request: ApiRequest, cluster: str) -> Cluster:
    return access.get(cluster)
