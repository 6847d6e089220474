from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.accounts import scopes
from project.common.errors import Invalid
from project.web.api import ApiRequest, Paging
from releases_app.charts import browsing, uploads
from releases_app.charts.models import UPLOADS, Listing
from releases_app.charts.web import repository_api

router = Router(tags=["charts"])
router.add_router("/repositories", repository_api.router)

_FILE = {"type": "string", "format": "binary"}
_ARCHIVE_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": {"type": "object", "properties": {"archive": _FILE}}},
        "application/gzip": {"schema": _FILE},
    },
}


class ChartOut(Schema):
    chart: str = Field(description="`repository/name`, as an install takes it")
    repository: str = Field(validation_alias="repository_id")
    name: str
    version: str
    app_version: str
    description: str
    deprecated: bool


class VersionOut(Schema):
    version: str
    app_version: str
    created: datetime | None
    deprecated: bool


class DependencyOut(Schema):
    name: str
    version: str
    repository: str
    condition: str
    alias: str
    included: bool


class ChartDetailOut(ChartOut):
    versions: list[VersionOut] = Field(description="Newest first")
    dependencies: list[DependencyOut]
    refusal: str = Field(description="Why it cannot be installed; empty if it can")
    flaws: list[str] = Field(description="Files of the chart that cannot be read")
    readme: str = Field(description="Markdown")
    values: str = Field(description="values.yaml")
    values_schema: dict[str, Any] | None


class UploadOut(Schema):
    chart: str
    name: str
    version: str


@router.get("/charts", response=list[ChartOut])
@paginate(Paging)
@scopes.aware
def list_charts(request: ApiRequest, q: str = "", repository: str = "") -> QuerySet[Listing]:
    return browsing.search(q, repository)


@router.post("/charts/uploads", response={201: UploadOut}, openapi_extra={"requestBody": _ARCHIVE_BODY})
def upload_chart(request: ApiRequest) -> dict[str, str]:
    """The archive is the one file of a multipart form, or the whole body."""
    files = [file for name in request.FILES for file in request.FILES.getlist(name)] if _is_form(request) else [request]
    if len(files) != 1:
        raise Invalid("The form must hold exactly one file, the chart's archive.")
    chart = uploads.add(request.auth, files[0].read())
    return {"chart": f"{UPLOADS}/{chart.name}", "name": chart.name, "version": chart.version}


@router.delete("/charts/uploads/{name}/{version}", response={204: None})
def delete_upload(request: ApiRequest, name: str, version: str) -> None:
    uploads.delete(request.auth, name, version)


@router.get("/charts/{repository}/{name}", response=ChartDetailOut)
@scopes.aware
def get_chart(
    request: ApiRequest, repository: str, name: str, version: str = "", reveal: bool = False
) -> dict[str, Any]:
    """By default the newest stable version. Secrets are masked unless an admin adds `reveal`."""
    opened = browsing.open_chart(request.auth, repository, name, version, reveal=reveal)
    shown = opened.shown
    return {
        "chart": opened.listing.chart,
        "repository_id": repository,
        "name": name,
        "version": opened.version,
        "app_version": shown.chart.fact("appVersion"),
        "description": shown.chart.fact("description"),
        "deprecated": opened.is_deprecated or shown.chart.is_deprecated,
        "versions": opened.versions,
        "values_schema": shown.schema,
        **{field: getattr(shown, field) for field in ("dependencies", "refusal", "flaws", "readme", "values")},
    }


def _is_form(request: ApiRequest) -> bool:
    return request.content_type == "multipart/form-data"
