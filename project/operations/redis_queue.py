"""Valkey or Redis as the broker. It only carries messages: which operations are due is in the database."""

import logging
import time
from functools import cache, partial
from typing import Any

import redis
from django.conf import settings
from django.db import transaction
from django_q.brokers import Broker
from redis.backoff import NoBackoff
from redis.retry import Retry

from project.operations.unclaimed import Unclaimed
from project.processes import pulse
from project.storage import keys

log = logging.getLogger(__name__)

WAIT_SECONDS = 1
TIMEOUT_SECONDS = 2
# After a failure, so that a server that hangs does not slow down every request.
LEAVE_ALONE_SECONDS = 5.0


class _Server:
    def __init__(self, url: str) -> None:
        self._client = redis.Redis.from_url(
            url, socket_connect_timeout=TIMEOUT_SECONDS, socket_timeout=TIMEOUT_SECONDS, retry=Retry(NoBackoff(), 0)
        )
        self._avoided_until = 0.0

    def call(self, *command: Any) -> Any:
        """None if the server does not answer."""
        if time.monotonic() < self._avoided_until:
            return None
        try:
            answer = self._client.execute_command(*command)  # type: ignore[no-untyped-call]
        except redis.RedisError as error:
            if not self._avoided_until:
                log.warning("The broker cannot be used, so workers find their work in the database: %s", error)
            self._avoided_until = time.monotonic() + LEAVE_ALONE_SECONDS
            return None
        if self._avoided_until:
            log.info("The broker answers again.")
            self._avoided_until = 0.0
        return answer

    @property
    def is_away(self) -> bool:
        return bool(self._avoided_until)


@cache
def _server(url: str) -> _Server:
    return _Server(url)


class RedisBroker(Broker):  # type: ignore[misc]
    def __init__(self, list_key: str) -> None:
        super().__init__(list_key)
        self._server = _server(settings.REDIS_URL)
        # Named after the secret key, so that several installations can share a server.
        self._list = f"quarterdeck:{keys.derive('broker').hex()[:12]}:{list_key}"
        self._unclaimed = Unclaimed(list_key)

    def ping(self) -> bool:
        """A pool starts without the server too."""
        return True

    def enqueue(self, task: str) -> None:
        transaction.on_commit(partial(self._server.call, "RPUSH", self._list, task))

    def dequeue(self) -> list[tuple[None, str]]:
        pulse.beat()
        if message := self._unclaimed.next_message():
            return [(None, message)]
        if popped := self._server.call("BLPOP", self._list, WAIT_SECONDS):
            return [(None, popped[1].decode(errors="replace"))]
        if self._server.is_away:
            time.sleep(WAIT_SECONDS)
        return []
