"""Valkey or Redis as the broker. It only wakes a pool: which operations are due is in the database."""

import logging
import time
from functools import cache, partial
from typing import Any

import redis
from django.conf import settings
from django.db import transaction
from redis.backoff import NoBackoff
from redis.retry import Retry

from project.operations import fairness, worker
from project.operations.q2.queue import BellBroker
from project.storage import keys

log = logging.getLogger(__name__)

WAIT_SECONDS = 1
TIMEOUT_SECONDS = 2
FULL_WAIT_SECONDS = 0.2
MOST_RINGS = 50  # each wakes one copy of the pool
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


class RedisBroker(BellBroker):
    def __init__(self, list_key: str) -> None:
        super().__init__(list_key)
        self._server = _server(settings.REDIS_URL)
        # Named after the secret key, so that several installations can share a server.
        self._list = f"quarterdeck:{keys.derive('broker').hex()[:12]}:{list_key}"

    def enqueue(self, count: int) -> None:
        transaction.on_commit(partial(self._ring, min(count, MOST_RINGS)))

    def _ring(self, count: int) -> None:
        if (self._server.call("RPUSH", self._list, *"!" * count) or 0) > MOST_RINGS:
            self._server.call("LTRIM", self._list, 0, MOST_RINGS - 1)

    def _wait(self) -> None:
        if fairness.is_full(fairness.Tier.WORK, worker.membership.seats.taken(), settings.WORKER_POOLS[self.list_key]):
            time.sleep(FULL_WAIT_SECONDS)  # and leaves the rings to copies that have room
        elif not self._server.call("BLPOP", self._list, WAIT_SECONDS) and self._server.is_away:
            time.sleep(WAIT_SECONDS)
