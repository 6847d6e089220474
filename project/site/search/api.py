from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.accounts import scopes
from project.site.search import service
from project.site.search.hits import Hit
from project.site.search.sources import SOURCES
from project.web.api import ApiRequest, Paging

router = Router(tags=["search"])


class HitOut(Schema):
    kind: str = Field(description=f"{', '.join(SOURCES)}.")
    title: str
    detail: str
    status: str
    url: str = Field(description="The path of its page.")


@router.get("", response=list[HitOut])
@paginate(Paging)
@scopes.aware
def search_everything(request: ApiRequest, q: str = "", kind: str = "") -> list[Hit]:
    """Best first: up to 5 of each kind, or up to 50 of one `kind`. Every word must match."""
    return service.search(request.auth, q, kind)
