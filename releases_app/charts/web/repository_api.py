from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.web.api import ApiRequest, Paging, Strict
from releases_app.charts import repositories
from releases_app.charts.models import Repository

router = Router(tags=["repositories"])


class RepositoryChange(Strict):
    url: str | None = Field(None, description="The same address keeps its stored query, unless it ends in `?`")
    username: str | None = Field(None, description="Empty removes the login")
    password: str | None = None
    ca: str | None = Field(None, description="PEM certificates to trust besides the system's authorities")
    plain_http: bool | None = Field(None, description="For an OCI registry without TLS")
    pass_credentials: bool | None = Field(None, description="Send the login to other hosts that the repository names")
    charts: list[str] | None = Field(None, description="For an OCI registry that cannot list its charts")

    def settings(self) -> dict[str, Any]:
        given = self.model_dump(exclude_none=True, exclude={"name"})
        return {"chart_names" if field == "charts" else field: value for field, value in given.items()}


class RepositoryIn(RepositoryChange):
    name: str
    url: str = Field(description="https://, http:// or oci://. A query is kept as a credential, and never returned")


class RepositoryOut(Schema):
    name: str
    url: str
    has_credentials: bool
    has_query: bool
    ca: str
    plain_http: bool
    pass_credentials: bool
    charts: list[str] = Field(alias="chart_names")
    chart_count: int
    status: str = Field(description="`listing`, `ready`, `stale` (it serves its last index) or `failing`")
    error: str
    warning: str
    refreshed_at: datetime | None

    @staticmethod
    def resolve_has_credentials(repository: Repository) -> bool:
        return bool(repository.username)

    @staticmethod
    def resolve_has_query(repository: Repository) -> bool:
        return bool(repository.query)


@router.get("", response=list[RepositoryOut])
@paginate(Paging)
def list_repositories(request: ApiRequest) -> QuerySet[Repository]:
    return repositories.listed(request.auth)


@router.post("", response={201: RepositoryOut})
def create_repository(request: ApiRequest, body: RepositoryIn) -> Repository:
    """Reads it at once. If that fails it is still added, and `error` says why."""
    return repositories.create(request.auth, body.name, body.settings())


@router.get("/{name}", response=RepositoryOut)
def get_repository(request: ApiRequest, name: str) -> Repository:
    return repositories.get(request.auth, name)


@router.patch("/{name}", response=RepositoryOut)
def change_repository(request: ApiRequest, name: str, body: RepositoryChange) -> Repository:
    """Fields that are left out stay as they are."""
    return repositories.change(request.auth, name, body.settings())


@router.delete("/{name}", response={204: None})
def delete_repository(request: ApiRequest, name: str) -> None:
    repositories.delete(request.auth, name)


@router.post("/{name}/refresh", response=RepositoryOut)
def refresh_repository(request: ApiRequest, name: str) -> Repository:
    return repositories.refresh(request.auth, name)
