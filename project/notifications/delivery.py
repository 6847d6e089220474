"""The controller's part: sends what is in the outbox, at least once, and forgets what is old."""

import hmac
import json
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlsplit

import requests
import urllib3
from django.db import connection

from project.common import trust
from project.common.errors import root_cause
from project.live import feed
from project.notifications import outbox
from project.notifications.models import Delivery, DeliveryState, Endpoint
from project.storage import bells
from project.storage.transactions import storable, writing

TEST_EVENT = "test"
TIMEOUT_SECONDS = (5, 10)  # to connect, and of silence
FIRST_DELAY_SECONDS = 5
LONGEST_DELAY_SECONDS = 900
DEADLINE = timedelta(hours=6)
# An attempt whose controller died is made again after this.
CLAIM = timedelta(seconds=30)
KEPT_DELIVERIES = 200
LOOK_SECONDS = 5.0


@dataclass(frozen=True)
class _Failure:
    error: str
    is_passing: bool = True
    wait_seconds: int = 0


def keep_delivering() -> None:
    """Each endpoint has its own thread, so one that hangs delays no other."""
    senders: dict[int, threading.Thread] = {}
    with closing(bells.listen(outbox.BELL)) as bell:
        while True:
            senders = {endpoint: thread for endpoint, thread in senders.items() if thread.is_alive()}
            pending = Delivery.objects.filter(state=DeliveryState.PENDING).order_by()
            waiting = set(pending.values_list("endpoint", flat=True).distinct())
            for endpoint in waiting - senders.keys():
                senders[endpoint] = threading.Thread(target=_sender, args=[endpoint], name="notify", daemon=True)
                senders[endpoint].start()
            bell.wait(1 if waiting else LOOK_SECONDS)


def _sender(endpoint_id: int) -> None:
    with closing(connection):
        send_due(endpoint_id)


def send_due(endpoint_id: int) -> None:
    """In order: a recovery must not arrive before the failure that it ends. Only a test passes those that wait."""
    while delivery := _claim(endpoint_id):
        _record(delivery, _post(delivery))


def signature(key: str, timestamp: str, body: bytes) -> str:
    return "v1=" + hmac.digest(key.encode(), f"{timestamp}.".encode() + body, "sha256").hex()


def _claim(endpoint_id: int) -> Delivery | None:
    with writing() as now:
        pending = Delivery.objects.filter(endpoint=endpoint_id, state=DeliveryState.PENDING).order_by("id")
        late = pending.filter(created_at__lte=now - DEADLINE)
        late.filter(error="").update(error="It could not be sent in time.")
        if late.update(state=DeliveryState.FAILED, next_at=None):
            feed.publish(outbox.TOPIC)
        pending = pending.select_related("endpoint")
        delivery = pending.filter(event=TEST_EVENT).first() or pending.first()
        if not delivery or (delivery.next_at and delivery.next_at > now):
            return None
        delivery.attempts, delivery.next_at = delivery.attempts + 1, now + CLAIM
        delivery.save(update_fields=["attempts", "next_at"])
        return delivery


def _post(delivery: Delivery) -> _Failure | None:
    endpoint, timestamp = delivery.endpoint, str(int(time.time()))
    about = {"id": str(delivery.uid), "event": delivery.event, "at": delivery.created_at.isoformat()}
    body = json.dumps({**about, **delivery.message}).encode()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Quarterdeck",
        "Quarterdeck-Timestamp": timestamp,
        "Quarterdeck-Signature": signature(endpoint.key, timestamp, body),
    }
    trust.apply(session := requests.Session())
    try:
        response = session.post(
            endpoint.url,
            body,
            headers=headers,
            auth=lambda request: request,  # or it would send a login from ~/.netrc
            hooks={"response": lambda response, **_: response.close()},  # the body is never read, however long
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
            stream=True,
        )
    except (OSError, urllib3.exceptions.HTTPError, ValueError) as error:
        return _Failure(f"It cannot be reached: {_without_address(root_cause(error), endpoint.url)}.")
    finally:
        session.close()
    status, wait = response.status_code, response.headers.get("Retry-After", "")
    if 200 <= status < 300:
        return None
    if 300 <= status < 400:
        return _Failure(f"It answered {status}, and redirects are not followed.", is_passing=False)
    seconds = int(wait) if wait.isdecimal() and len(wait) < 9 else 0
    return _Failure(f"It answered {status}.", status in (408, 425, 429) or status >= 500, seconds)


def _without_address(text: str, url: str) -> str:
    parts = urlsplit(url)
    for part in (url, parts.query, parts.path, parts.hostname):
        text = text.replace(part, "…") if part and part != "/" else text
    return storable(text, 300).rstrip(".")


def _record(delivery: Delivery, failure: _Failure | None) -> None:
    with writing() as now:
        state, next_at = (DeliveryState.FAILED if failure else DeliveryState.DELIVERED), None
        if failure and failure.is_passing and delivery.event != TEST_EVENT:
            delay = max(FIRST_DELAY_SECONDS * 2 ** min(delivery.attempts - 1, 10), failure.wait_seconds)
            state, next_at = DeliveryState.PENDING, now + timedelta(seconds=min(delay, LONGEST_DELAY_SECONDS))
        unchanged = Delivery.objects.filter(id=delivery.id, state=DeliveryState.PENDING)
        unchanged.update(state=state, next_at=next_at, error=failure.error if failure else "")
        feed.publish(outbox.TOPIC)


def tidy() -> None:
    for endpoint_id in Endpoint.objects.values_list("id", flat=True):
        with writing():
            ended = Delivery.objects.filter(endpoint=endpoint_id).exclude(state=DeliveryState.PENDING)
            if newest := ended.values_list("id", flat=True)[KEPT_DELIVERIES : KEPT_DELIVERIES + 1].first():
                ended.filter(id__lte=newest).delete()
