from dataclasses import asdict
from typing import Any, Literal

from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.accounts import scopes
from project.web.api import ApiRequest, Paging
from releases_app.dependencies import service
from releases_app.guards import graph

router = Router(tags=["dependencies"])


class EdgeOut(Schema):
    namespace: str
    name: str
    constraint: str = Field(description="Empty admits any version.")
    optional: bool
    state: str = Field(description="met, violated, or absent for an optional one that is not installed.")
    detail: str = Field(description="Why it is violated.")


class NodeOut(Schema):
    kind: str = Field(description="dogu or release.")
    cluster: str
    namespace: str
    name: str
    version: str
    state: str = Field(description="healthy, unhealthy or unknown. If not installed: missing, or absent if optional.")
    reason: str
    needs: list[EdgeOut]


@router.get("", response=list[NodeOut])
@paginate(Paging)
@scopes.aware
def list_dependencies(
    request: ApiRequest, kind: Literal["dogu", "release"] | None = None, cluster: str = ""
) -> list[dict[str, Any]]:
    """Installed dogus, releases that declare a dependency or are one, and whatever either needs in vain."""
    graphs = service.graphs(kind=kind or "", cluster=cluster, actor=request.auth)
    return [_node(each, node) for each in graphs for node in each.nodes]


def _node(within: service.Graph, node: graph.Node) -> dict[str, Any]:
    def placed(item: graph.Node | graph.Edge) -> dict[str, Any]:
        namespace, name = within.place_of(item.name)
        return asdict(item) | {"namespace": namespace, "name": name}

    return placed(node) | {"kind": within.kind, "cluster": within.cluster, "needs": list(map(placed, node.needs))}
