import uuid
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from project.notifications import endpoints
from project.notifications.models import Delivery, DeliveryState, Endpoint, Event
from project.web.api import ApiRequest, Paging, Strict

router = Router(tags=["notifications"])


class EndpointIn(Strict):
    name: str
    url: str = Field(description="It is never shown again.")
    key: str = Field("", description="Signs the messages. Left out, one is made and shown in this answer only.")
    events: list[Event] = [Event(name) for name in endpoints.USUAL_EVENTS]


class EndpointChange(Strict):
    """A field that is left out keeps its value."""

    url: str | None = None
    key: str | None = None
    events: list[Event] | None = None
    enabled: bool | None = Field(None, strict=True)


class EndpointOut(Schema):
    name: str
    events: list[Event]
    enabled: bool
    created_at: datetime


class NewEndpointOut(EndpointOut):
    key: str | None = Field(description="The signing key, if Quarterdeck made it.")


class DeliveryOut(Schema):
    id: uuid.UUID = Field(validation_alias="uid", description="As in the message.")
    event: str
    title: str
    operation_id: int | None
    state: DeliveryState
    attempts: int
    error: str = Field(description="Why the last attempt failed.")
    created_at: datetime
    next_at: datetime | None


@router.get("", response=list[EndpointOut])
@paginate(Paging)
def list_notification_endpoints(request: ApiRequest) -> QuerySet[Endpoint]:
    return endpoints.listed(request.auth)


@router.post("", response={201: NewEndpointOut})
def create_notification_endpoint(request: ApiRequest, body: EndpointIn) -> dict[str, Any]:
    endpoint, key = endpoints.create(request.auth, body.name, body.url, body.key, body.events)
    return {**EndpointOut.from_orm(endpoint).model_dump(), "key": key}


@router.get("/{name}", response=EndpointOut)
def get_notification_endpoint(request: ApiRequest, name: str) -> Endpoint:
    return endpoints.get(request.auth, name)


@router.patch("/{name}", response=EndpointOut)
def change_notification_endpoint(request: ApiRequest, name: str, body: EndpointChange) -> Endpoint:
    return endpoints.change(request.auth, name, body.url, body.key, body.events, body.enabled)


@router.delete("/{name}", response={204: None})
def delete_notification_endpoint(request: ApiRequest, name: str) -> None:
    endpoints.delete(request.auth, name)


@router.post("/{name}/test", response={202: DeliveryOut})
def test_notification_endpoint(request: ApiRequest, name: str) -> Delivery:
    """The controller sends it, once. Its outcome is among the deliveries."""
    return endpoints.send_test(request.auth, name)


@router.get("/{name}/deliveries", response=list[DeliveryOut])
@paginate(Paging)
def list_deliveries(request: ApiRequest, name: str) -> QuerySet[Delivery]:
    """Newest first."""
    return endpoints.deliveries(request.auth, name)
