"""Stands in for lost messages. An operation's row says which pool it waits for, so no broker has to be durable."""

import logging
import time
import uuid

from django.db import Error, connection
from django.utils import timezone
from django_q.signing import SignedPackage

from project.operations.models import Operation

log = logging.getLogger(__name__)

JOB = "project.operations.worker.execute"
LOOK_SECONDS = 1.0


class Unclaimed:
    """Finds operations that waited for one pool at two looks in a row. One whose message is only late gets a second."""

    def __init__(self, pool: str) -> None:
        self._pool = pool
        self._seen: set[int] = set()
        self._due: list[int] = []
        self._looks_at = 0.0

    def next_message(self) -> str | None:
        if not self._due and time.monotonic() >= self._looks_at:
            waiting = self._waiting()
            self._due, self._seen = sorted(waiting & self._seen), waiting - self._seen
            self._looks_at = time.monotonic() + LOOK_SECONDS
        return _message(self._due.pop(0)) if self._due else None

    def _waiting(self) -> set[int]:
        try:
            return set(Operation.objects.unfinished().filter(pool=self._pool, lease=None).values_list("id", flat=True))
        except Error as error:
            log.warning("Cannot look for operations of the %s pool: %s", self._pool, error)
            connection.close()
            return set()


def _message(operation_id: int) -> str:
    task = {"id": uuid.uuid4().hex, "name": "unclaimed", "func": JOB, "args": (operation_id,), "kwargs": {}}
    return str(SignedPackage.dumps({**task, "started": timezone.now()}))
