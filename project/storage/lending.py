"""A bound on the PostgreSQL connections of a process that has a thread for each request.

A thread borrows one for a single query or transaction. So a request that waits for Helm, a hook or a cluster holds
none, and cannot keep out the request that would end the trouble.

Django's own pool lends for a whole request. During an outage it also makes callers wait out its timeout without the
cause, and it then comes back only after its back-off.
"""

import threading
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import OperationalError

from project.storage.sqlite.base import keep_connections

WAIT_SECONDS = 30


class Busy(OperationalError):
    pass


class Lender:
    def __init__(self, size: int) -> None:
        self._size = size
        self._places = threading.BoundedSemaphore(size)
        self._idle: list[Any] = []

    def lend(self, connect: Callable[[], Any], is_sound: Callable[[Any], bool]) -> Any:
        if not self._places.acquire(timeout=WAIT_SECONDS):
            raise Busy(
                f"None of this process's {self._size} database connections came free within {WAIT_SECONDS} s. "
                "QUARTERDECK_WEB_CONNECTIONS sets their number."
            )
        try:
            while (idle := self._next_idle()) is not None:
                if is_sound(idle):
                    return idle
                idle.close()
            return connect()
        except BaseException:
            self._places.release()
            raise

    def take_back(self, lent: Any) -> None:
        """A closed one only frees its place."""
        if not lent.closed:
            self._idle.append(lent)
        self._places.release()

    def _next_idle(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return None


lender: Lender | None = None


def begin() -> None:
    """For the rest of this process, which must not fork afterwards."""
    global lender
    lender = Lender(settings.WEB_CONNECTIONS)
    keep_connections()
