from datetime import datetime

from django.db.models import QuerySet
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.clusters import typed_scopes
from project.web.api import ApiRequest, Paging, Strict, Warned
from releases_app.registries import service
from releases_app.registries.models import Registry

router = Router(tags=["registries"])


class RegistryChange(Strict):
    """A field that is left out keeps its value."""

    address: str | None = Field(None, description="A host, and perhaps a path: `ghcr.io/acme`.")
    clusters: list[str] | None = Field(None, description="Empty means all.")
    namespaces: list[str] | None = Field(None, description="Empty means all.")
    username: str | None = Field(None, description="With OAuth, the one that goes with the access token.")
    password: str | None = Field(None, description="Either this, or `token_url` and `refresh_token`.")
    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    refresh_token: str | None = None


class RegistryIn(RegistryChange):
    """It takes a password, or the OAuth fields."""

    name: str
    address: str = Field(description="A host, and perhaps a path: `ghcr.io/acme`.")
    username: str = Field(description="With OAuth, the one that goes with the access token.")


class PlacementOut(Schema):
    cluster: str = Field(alias="cluster_id")
    namespace: str
    status: str = Field(description="ready, waiting or failing.")
    error: str
    written_at: datetime
    retry_at: datetime | None


class RegistryOut(Schema):
    name: str
    address: str
    clusters: list[str]
    namespaces: list[str]
    username: str
    token_url: str
    client_id: str
    status: str = Field(description="ready, waiting for a token, or failing.")
    error: str = Field(description="Why the last renewal failed.")
    renewed_at: datetime | None
    expires_at: datetime | None
    renew_at: datetime | None
    secret_name: str
    secrets: list[PlacementOut] = Field(alias="placements", description="Where releases have needed the Secret.")


class SavedRegistryOut(RegistryOut, Warned):
    @staticmethod
    def resolve_warnings(registry: Registry) -> list[str]:
        return typed_scopes.warnings(registry.scopes)


class SecretLeftOut(Schema):
    cluster: str
    namespace: str
    name: str


class RegistryDeletedOut(Schema):
    detail: str
    secrets_left: list[SecretLeftOut]


@router.get("", response=list[RegistryOut])
@paginate(Paging)
def list_registries(request: ApiRequest) -> QuerySet[Registry]:
    return service.listed(request.auth)


@router.post("", response={201: SavedRegistryOut})
def create_registry(request: ApiRequest, body: RegistryIn) -> Registry:
    return service.create(request.auth, body.name, body.model_dump(exclude_none=True))


@router.get("/{name}", response=RegistryOut)
def get_registry(request: ApiRequest, name: str) -> Registry:
    return service.get(request.auth, name)


@router.patch("/{name}", response=SavedRegistryOut)
def change_registry(request: ApiRequest, name: str, body: RegistryChange) -> Registry:
    return service.change(request.auth, name, body.model_dump(exclude_none=True))


@router.delete("/{name}", response=RegistryDeletedOut)
def delete_registry(request: ApiRequest, name: str) -> service.Deleted:
    """Its Secrets stay, since running pods may use them."""
    return service.delete(request.auth, name)


@router.post("/{name}/renew", response=RegistryOut)
def renew_registry(request: ApiRequest, name: str) -> Registry:
    """Answers once there is a new token. The Secrets follow."""
    return service.renew_now(request.auth, name)
