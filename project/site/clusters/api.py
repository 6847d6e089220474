from datetime import datetime

from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.administration import clusters
from project.clusters import access
from project.clusters.models import Cluster
from project.web.api import ApiRequest, Paging, Strict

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
    context: str = Field(description="The kubeconfig's context.")
    namespaces: list[str] = Field(description="Those that were named. None means all.")
    fallback_namespace: str = Field(description="The only one watched, if none was named and all were refused.")
    note: str = Field(description="The fallback, in words.")
    unread: dict[str, str] = Field(description="Why each namespace cannot be read, while others can.")
    labels: dict[str, str] = Field(description="Those that were set. A stage can also select by `name`.")
    is_configured: bool = Field(description="Whether QUARTERDECK_CLUSTERS names it.")


class ClusterIn(Strict):
    name: str
    kubeconfig: str = Field(description="As text, with no exec, auth provider or file path. It is never shown again.")
    context: str | None = Field(default=None, description="By default the kubeconfig's current one.")
    namespaces: list[str] | None = Field(default=None, description="Those to watch. By default all.")
    labels: dict[str, str] | None = Field(default=None, description="Written as in Kubernetes. `name` is reserved.")


class ClusterChangeIn(Strict):
    kubeconfig: str | None = Field(default=None, description="Left out, the credentials stay.")
    context: str | None = Field(default=None, description="Of the new kubeconfig. By default its current one.")
    namespaces: list[str] | None = Field(default=None, description="Left out, they stay. An empty list means all.")
    labels: dict[str, str] | None = Field(default=None, description="They replace all others. Left out, those stay.")


@router.get("", response=list[ClusterOut])
@paginate(Paging)
def list_clusters(request: ApiRequest) -> list[Cluster]:
    return access.every()


@router.get("/{cluster}", response=ClusterOut)
def get_cluster(request: ApiRequest, cluster: str) -> Cluster:
    return access.get(cluster)


@router.post("", response={201: ClusterOut})
def register_cluster(request: ApiRequest, body: ClusterIn) -> Cluster:
    """Answers before the cluster is asked. Its `status` then tells whether it can be reached."""
    return clusters.register(request.auth, **body.model_dump(exclude_none=True))


@router.patch("/{cluster}", response=ClusterOut)
def change_cluster(request: ApiRequest, cluster: str, body: ClusterChangeIn) -> Cluster:
    """`default` takes only `labels`, and a cluster of QUARTERDECK_CLUSTERS only `labels` and `namespaces`."""
    return clusters.change(request.auth, cluster, **body.model_dump(exclude_none=True))


@router.delete("/{cluster}", response={204: None})
def remove_cluster(request: ApiRequest, cluster: str) -> None:
    """Forgets the cluster and its credentials. Nothing in it is touched."""
    clusters.remove(request.auth, cluster)
