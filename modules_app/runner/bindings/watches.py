"""One watch for all bindings that select the same objects."""

import json
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from django.db import connection

from modules_app.config import places
from modules_app.hooks.selectors import Selection
from project.clusters import access
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube.discovery import Resource
from project.kube.watch import Event, Watch

Key = tuple[str, str]  # namespace and name


@dataclass(frozen=True, slots=True)
class Seen:
    """An object, packed: parsed, a cluster's pods would take many times the memory."""

    uid: str
    packed: bytes

    @property
    def json(self) -> bytes:
        return zlib.decompress(self.packed)


@dataclass(frozen=True, slots=True)
class Change:
    key: Key
    seen: Seen
    is_deletion: bool = False


class Subscriber(Protocol):
    """Called on the watch's thread, so it must not take long."""

    def received(self, watch: "SharedWatch", changes: list[Change]) -> None:
        """The first call holds everything that exists. An empty one says that the watch is sound."""

    def failed(self, watch: "SharedWatch", problem: Problem) -> None: ...


class SharedWatch:
    def __init__(self, resource: Resource, selection: Selection) -> None:
        self.identity = (resource, selection)
        self._type = {"apiVersion": resource.api_version, "kind": resource.kind}  # which a list's items lack
        self._lock = threading.Lock()
        self._objects: dict[Key, Seen] | None = None
        self._problem: Problem | None = None
        self._subscribers: list[Subscriber] = []
        path = resource.path(selection.namespace)
        self._watch = Watch(partial(access.client, places.CLUSTER), path, selection.query, self)
        threading.Thread(target=self._run, name=f"watch {path}", daemon=True).start()

    def join(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._subscribers.append(subscriber)
            if self._problem:
                subscriber.failed(self, self._problem)
            if self._objects is not None:
                subscriber.received(self, [Change(key, seen) for key, seen in self._objects.items()])

    def leave(self, subscriber: Subscriber) -> bool:
        """True if that was the last one, which ends the watch."""
        with self._lock:
            self._subscribers.remove(subscriber)
            if not self._subscribers:
                self._watch.stop()
            return not self._subscribers

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        """After an interruption, the differences from what was known stand in for the events that were missed."""
        connection.close()  # the thread needs it only to find its client, and there may be hundreds of threads
        current = dict(self._seen(item) for page in pages for item in page)
        known = self._objects or {}
        gone = [
            Change(key, seen, True) for key, seen in known.items() if getattr(current.get(key), "uid", "") != seen.uid
        ]
        new = [
            Change(key, seen) for key, seen in current.items() if getattr(known.get(key), "packed", b"") != seen.packed
        ]
        self._publish([*gone, *new])

    def changed(self, events: list[Event]) -> None:
        self._publish([Change(*self._seen(event.object), event.type == "DELETED") for event in events])

    def failed(self, problem: Problem) -> None:
        connection.close()
        with self._lock:
            self._problem = problem
            for subscriber in self._subscribers:
                subscriber.failed(self, problem)

    def _run(self) -> None:
        try:
            self._watch.run()
        finally:
            connection.close()

    def _seen(self, item: Tree) -> tuple[Key, Seen]:
        metadata = item["metadata"]
        packed = zlib.compress(json.dumps({**item, **self._type}, sort_keys=True, separators=(",", ":")).encode(), 1)
        seen = Seen(metadata.get("uid", ""), packed)
        return (metadata.get("namespace", ""), metadata["name"]), seen

    def _publish(self, changes: list[Change]) -> None:
        with self._lock:
            self._objects, self._problem = self._objects or {}, None
            for change in changes:
                if change.is_deletion:
                    self._objects.pop(change.key, None)
                else:
                    self._objects[change.key] = change.seen
            for subscriber in self._subscribers:
                subscriber.received(self, changes)


class Watches:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[tuple[Resource, Selection], SharedWatch] = {}

    def join(self, resource: Resource, selection: Selection, subscriber: Subscriber) -> SharedWatch:
        with self._lock:
            if (resource, selection) not in self._running:
                self._running[resource, selection] = SharedWatch(resource, selection)
            (watch := self._running[resource, selection]).join(subscriber)
            return watch

    def leave(self, watch: SharedWatch, subscriber: Subscriber) -> None:
        with self._lock:
            if watch.leave(subscriber):
                del self._running[watch.identity]
