"""The django-q2 broker. It makes its messages from the operations that are offered, so none can be lost or stale."""

import logging
import os
import time
import uuid
from datetime import datetime

from django.db import Error, connection
from django.utils import timezone
from django_q.brokers import Broker, get_broker
from django_q.signing import SignedPackage

from project.operations import offers, worker
from project.processes import pulse
from project.storage import bells

log = logging.getLogger(__name__)

# Also how long a worker has to claim what it was handed, before another gets it.
RECHECK_SECONDS = 2.0


def send(pool: str, count: int) -> None:
    get_broker(pool).enqueue(count)


class BellBroker(Broker):  # type: ignore[misc]
    _bell: tuple[int, bells.Listener] | None = None

    def __init__(self, list_key: str) -> None:
        super().__init__(list_key)
        self._handed: dict[tuple[int, datetime | None], float] = {}

    def enqueue(self, count: int) -> None:
        bells.ring(f"pool_{self.list_key}")

    def dequeue(self) -> list[tuple[None, str]]:
        pulse.beat()
        self._wait()
        try:
            due = list(offers.due(self.list_key, worker.membership.seats.taken()))
        except Error as error:  # raising would stall the queue for ten seconds
            log.warning("Cannot read the %s queue: %s", self.list_key, error)
            connection.close()
            return []
        now = time.monotonic()
        recent = {offer: at for offer, at in self._handed.items() if now - at < RECHECK_SECONDS}
        self._handed = dict.fromkeys(due, now) | recent
        return [(None, _message(offer[0])) for offer in due if offer not in recent]

    def _wait(self) -> None:
        if self._bell and self._bell[0] == os.getpid():
            self._bell[1].wait(RECHECK_SECONDS)
        else:
            self._bell = (os.getpid(), bells.listen(f"pool_{self.list_key}"))


def _message(operation_id: int) -> str:
    task = {"id": uuid.uuid4().hex, "name": "operation", "func": worker.work, "args": (operation_id,), "kwargs": {}}
    return str(SignedPackage.dumps({**task, "started": timezone.now()}))
