from typing import Any

from ninja import Path, Router, Schema
from ninja.pagination import paginate

from project.web.api import ApiRequest, Paging
from releases_app.releases import queries
from releases_app.releases.contents import Contents

router = Router(tags=["releases"])


class ResourceOut(Schema):
    api_version: str
    kind: str
    namespace: str
    name: str
    source: str


@router.get("/resources", response=list[ResourceOut])
@paginate(Paging)
def get_resources(
    request: ApiRequest, cluster: Path[str], namespace: Path[str], name: Path[str], revision: int | None = None
) -> list[dict[str, Any]]:
    """The objects in a revision's manifest."""
    return Contents.read(request.auth, queries.get(cluster, namespace, name), revision, reveal=False).resources
