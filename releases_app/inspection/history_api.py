from ninja import Router
from ninja.pagination import paginate

from project.accounts import scopes
from project.web.api import ApiRequest, Paging
from project.web.authorship import Edit, EditOut
from releases_app.inspection import value_history
from releases_app.releases import queries

router = Router(tags=["releases"])


@router.get("/clusters/{cluster}/releases/{namespace}/{name}/changes", response=list[EditOut])
@paginate(Paging)
@scopes.aware
def list_release_changes(request: ApiRequest, cluster: str, namespace: str, name: str, q: str = "") -> list[Edit]:
    """Who made each revision and which supplied values it changed, newest first. `q` searches the values' paths."""
    return value_history.edits(queries.get(cluster, namespace, name).ref, q)
