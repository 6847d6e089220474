"""List and watch one collection, for as long as it takes.

A listener sees a full listing first and then every later change in order. Where that cannot be kept up (an expired
version, a server that went away, a listener that raised), it gets a new full listing. A server that only asks
us to slow down gets no such listing: the watch goes on at its version.
"""

import json
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import urllib3

from project.common.errors import Problem
from project.kube.client import KubeClient, Object, Query
from project.kube.errors import ApiError, Unreachable

log = logging.getLogger(__name__)

# The server ends each watch after this long, so a longer silence means that the connection is dead.
WATCH_SECONDS = (45, 60)
SILENCE_MARGIN_SECONDS = 10
FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 5.0
# Throttled for longer than this, a listener is told that what it holds is stale.
THROTTLED_SECONDS = 120.0


@dataclass(frozen=True)
class Event:
    type: str  # ADDED, MODIFIED or DELETED
    object: Object


class _Throttled(ApiError):
    """A 429 to the watch itself. After one to a listener's own request, the listener has missed events."""


class Listener(Protocol):
    def listed(self, pages: Iterator[list[Object]]) -> None:
        """Everything that exists. Only an iterator that ends without raising proves that the rest is gone."""

    def changed(self, events: list[Event]) -> None: ...

    def failed(self, problem: Problem) -> None:
        """What the listener holds is stale until `listed` is called again."""


class Watch:
    def __init__(
        self, connect: Callable[[], KubeClient], path: str, query: Query, listener: Listener, page_size: int = 500
    ) -> None:
        self._connect = connect
        self._path = path
        self._query = query
        self._listener = listener
        self._page_size = page_size
        self._version = ""
        self._may_page = True
        self._heard_at = 0.0
        self._pause = FIRST_PAUSE_SECONDS
        self._stopped = threading.Event()
        self._response: urllib3.HTTPResponse | None = None

    def run(self) -> None:
        """Blocks until `stop` is called."""
        while not self._stopped.is_set():
            try:
                client = self._connect()
                self._listener.listed(self._pages(client))
                self._keep_following(client)
            except Exception as error:
                # Resuming is not enough after an outage: a restored server may not know our version, and never say so.
                if not (isinstance(error, ApiError) and error.http_status == 410):
                    self._report(error)
                self._back_off()

    def stop(self) -> None:
        self._stopped.set()
        if response := self._response:
            with suppress(OSError, ValueError, RuntimeError):  # it has just ended by itself
                response.shutdown()

    def _pages(self, client: KubeClient) -> Iterator[list[Object]]:
        """The server works on the next page while the listener works on this one."""
        size, reader = self._page_size, ThreadPoolExecutor(1, "listing")
        pages = client.pages(self._path, self._query, size=size if self._may_page else 0)
        try:
            page: Object | None = next(pages)
            while page:
                upcoming = reader.submit(next, pages) if page["metadata"].get("continue") else None
                self._version = page["metadata"]["resourceVersion"]
                for start in range(0, len(page["items"]) or 1, size):
                    yield page["items"][start : start + size]
                page = upcoming.result() if upcoming else None
            self._may_page = True
        except ApiError as error:
            if error.http_status == 410:  # the pages took longer than the server keeps a version, and would again
                self._may_page = False
            raise
        finally:
            reader.shutdown(wait=False)

    def _keep_following(self, client: KubeClient) -> None:
        self._heard_at = time.monotonic()
        while not self._stopped.is_set():
            try:
                self._follow(client)
            except _Throttled:
                if time.monotonic() - self._heard_at > THROTTLED_SECONDS:
                    raise
                self._back_off()
            else:
                self._heard_at = time.monotonic()

    def _follow(self, client: KubeClient) -> None:
        """Reads one watch connection to its end."""
        seconds = random.randint(*WATCH_SECONDS)
        query: Query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        started, version_before = time.monotonic(), self._version
        try:
            self._response = response = client.open(
                "GET",
                self._path,
                query={**self._query, **query, "resourceVersion": self._version},
                read_timeout=seconds + SILENCE_MARGIN_SECONDS,
            )
        except ApiError as error:
            if error.http_status == 429:
                raise _Throttled(429, str(error)) from None
            raise
        try:
            if not self._stopped.is_set():
                for messages in _batches(client, response):
                    self._deliver(messages)
        finally:
            self._response = None
            response.close()
        if self._version != version_before or time.monotonic() - started > LONGEST_PAUSE_SECONDS:
            self._pause = FIRST_PAUSE_SECONDS
        else:
            self._back_off()

    def _deliver(self, messages: list[Object]) -> None:
        sound = [message for message in messages if message["type"] != "ERROR"]
        if events := [Event(message["type"], message["object"]) for message in sound if message["type"] != "BOOKMARK"]:
            self._listener.changed(events)
        if sound:
            self._version = sound[-1]["object"]["metadata"]["resourceVersion"]
            self._heard_at = time.monotonic()
        if messages[-1]["type"] == "ERROR":
            status = messages[-1]["object"]
            kind = _Throttled if status.get("code") == 429 else ApiError
            raise kind(status.get("code", 500), f"The cluster ended a watch: {status.get('message')}")

    def _report(self, error: Exception) -> None:
        if not isinstance(error, Problem):
            log.error("Watching %s failed", self._path, exc_info=error)
            error = Problem(f"Watching {self._path} failed with {type(error).__name__}; the log has the details.")
        try:
            self._listener.failed(error)
        except Exception:
            log.exception("Could not record that watching %s failed", self._path)

    def _back_off(self) -> None:
        self._stopped.wait(self._pause * random.uniform(0.8, 1.2))
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)


def _batches(client: KubeClient, response: urllib3.HTTPResponse) -> Iterator[list[Object]]:
    """The whole messages of each read. A dropped connection just ends it: the caller resumes where it was."""
    unfinished = b""
    with suppress(Unreachable), client.translating_errors():
        while data := response.read1(1 << 20):
            *lines, unfinished = (unfinished + data).split(b"\n")
            if messages := [json.loads(line) for line in lines if line]:
                yield messages
