"""Managing where notifications go. All of it is for admins."""

import secrets
from collections.abc import Sequence

from django.db.models import QuerySet

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.downloads import require_address
from project.common.errors import Conflict, Invalid, NotFound
from project.common.names import label
from project.common.trees import Tree
from project.live import feed
from project.notifications import delivery, messages, outbox
from project.notifications.models import Delivery, DeliveryState, Endpoint, Event
from project.storage.transactions import storable, writing

MAX_ENDPOINTS = 20
USUAL_EVENTS = (Event.FAILURE.value, Event.APPROVAL.value)


def listed(actor: Actor) -> QuerySet[Endpoint]:
    actor.require(Role.ADMIN, "manage notifications")
    return Endpoint.objects.defer("url", "key")


def get(actor: Actor, name: str) -> Endpoint:
    if not (endpoint := listed(actor).filter(name=storable(name)).first()):
        raise NotFound(f"There is no notification endpoint {name[:70]!r}.")
    return endpoint


def deliveries(actor: Actor, name: str = "") -> QuerySet[Delivery]:
    endpoints = [get(actor, name)] if name else listed(actor)
    return Delivery.objects.filter(endpoint__in=endpoints).select_related("endpoint").defer("message")


def create(
    actor: Actor, name: str, url: str, key: str = "", events: Sequence[str] = USUAL_EVENTS
) -> tuple[Endpoint, str | None]:
    """Also returns the signing key if it had to be made, which cannot be read again."""
    existing = listed(actor)
    made = None if _trimmed(key) else f"qdn_{secrets.token_urlsafe(32)}"
    name = label(_trimmed(name), "The name")
    endpoint = Endpoint(name=name, url=_url(url), key=made or _key(key), events=_events(events))
    with writing():
        if existing.filter(name=name).exists():
            raise Conflict(f"There is a notification endpoint named {name} already.")
        if existing.count() >= MAX_ENDPOINTS:
            raise Conflict(f"There are {MAX_ENDPOINTS} notification endpoints already, which is the limit.")
        endpoint.save()
        _changed(actor, "create", endpoint, ", ".join(endpoint.events))
    return endpoint, made


def change(
    actor: Actor,
    name: str,
    url: str | None = None,
    key: str | None = None,
    events: Sequence[str] | None = None,
    enabled: bool | None = None,
) -> Endpoint:
    with writing() as now:
        endpoint = get(actor, name)
        given = {
            "url": None if url is None else _url(url),
            "key": None if key is None else _key(key),
            "events": None if events is None else _events(events),
            "enabled": enabled,
        }
        changes = {field: value for field, value in given.items() if value is not None}
        Endpoint.objects.filter(id=endpoint.id).update(**changes)
        pending = endpoint.deliveries.filter(state=DeliveryState.PENDING)
        if enabled is False:
            pending.update(state=DeliveryState.FAILED, next_at=None, error="The endpoint was turned off.")
        elif url or key:
            pending.exclude(error="").update(next_at=now)
        _changed(actor, "change", endpoint, _described(endpoint, changes))
    return get(actor, name)


def delete(actor: Actor, name: str) -> None:
    with writing():
        endpoint = get(actor, name)
        _changed(actor, "delete", endpoint)
        endpoint.delete()


def send_test(actor: Actor, name: str) -> Delivery:
    """It takes the same way as any other message, so it also proves that the controller can reach the endpoint."""
    with writing():
        endpoint = get(actor, name)
        _changed(actor, "test", endpoint)
        return outbox.add(endpoint, delivery.TEST_EVENT, f"A test by {actor.name}", messages.trial(actor.name))


def _described(before: Endpoint, changes: Tree) -> str:
    words = {
        "url": "new URL",
        "key": "new signing key",
        "events": f"events {' and '.join(changes.get('events', ()))}",
        "enabled": "turned on" if changes.get("enabled") else "turned off",
    }
    return ", ".join(words[field] for field, value in changes.items() if value != getattr(before, field)) or "nothing"


def _changed(actor: Actor, action: str, endpoint: Endpoint, detail: str = "") -> None:
    audit.record(actor, f"notification.{action}", f"notification:{endpoint.name}", detail)
    feed.publish(outbox.TOPIC)


def _trimmed(text: str) -> str:
    return text.replace("\ufeff", "").strip()


def _url(text: str) -> str:
    require_address(url := _trimmed(text), "The URL")
    return url


def _key(text: str) -> str:
    if not 16 <= len(key := _trimmed(text)) <= 200 or not key.isprintable():
        raise Invalid("The signing key must be 16 to 200 printable characters.")
    return key


def _events(names: Sequence[str]) -> list[str]:
    if not names or not set(names) <= set(Event.values):
        raise Invalid(f"Choose one or more events out of {', '.join(Event.values)}.")
    return [name for name in Event.values if name in names]
