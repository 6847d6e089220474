"""One `kubernetes` binding in the controller: it follows its watches, and has their changes recorded.

It keeps its own view of the objects, so after any failure it can catch up by comparing that with the snapshot.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress

from django.db import Error, connection

from modules_app.config import places
from modules_app.hooks import selectors
from modules_app.models import Binding
from modules_app.runner.bindings.recorder import Recorder
from modules_app.runner.bindings.watches import Change, Key, Seen, SharedWatch, Watches
from modules_app.runner.queues import Superseded
from project.clusters import access
from project.common.errors import Problem
from project.kube import discovery
from project.kube.errors import ApiError
from project.operations import backoff

log = logging.getLogger(__name__)

LISTING_ERRORS = "hook_enable_kubernetes_bindings_errors_total"
WATCH_ERRORS = "kubernetes_client_watch_errors_total"
# While changes keep coming, each round waits longer for more: a transaction costs the same for one as for many.
FIRST_GATHER_SECONDS, LONGEST_GATHER_SECONDS = 0.01, 0.5
BUSY_PER_SECOND = 50


class Subscription:
    def __init__(self, binding: Binding, watches: Watches, executor: Executor) -> None:
        self._spec, self._recorder = binding.spec, Recorder(binding)
        self._watches, self._executor = watches, executor
        self._lock = threading.Lock()
        self._inbox: list[tuple[SharedWatch, list[Change] | Problem]] = []
        self._is_scheduled = self._is_asked_again = self._is_stopped = False
        # The rest belongs to whichever thread is in `_work`.
        self._kind = ""
        self._joined: list[SharedWatch] = []
        self._namespace_watch: SharedWatch | None = None
        self._heard: set[SharedWatch] = set()
        self._broken: dict[SharedWatch, Problem] = {}
        self._objects: dict[Key, Seen] = {}
        self._namespaces: set[str] = set()
        self._is_behind = True
        self._failures = 0
        self._retry_at = self._gather_seconds = 0.0
        self._schedule()

    def received(self, watch: SharedWatch, changes: list[Change]) -> None:
        self._schedule((watch, changes))

    def failed(self, watch: SharedWatch, problem: Problem) -> None:
        self._schedule((watch, problem))

    def stop(self) -> None:
        self._is_stopped = True
        self._schedule()

    def _schedule(self, *news: tuple[SharedWatch, list[Change] | Problem]) -> None:
        with self._lock:
            self._inbox += news
            if self._is_scheduled:
                self._is_asked_again = True
                return
            self._is_scheduled = True
        self._submit()

    def _submit(self) -> None:
        with suppress(RuntimeError):  # the controller is stopping
            self._executor.submit(self._work)

    def _work(self) -> None:
        """One round only, so that a busy binding takes turns with the others."""
        with self._lock:
            news, self._inbox, self._is_asked_again = self._inbox, [], False
        try:
            self._round(news)
        except Superseded:
            self._is_stopped = True
        except Exception as error:
            self._back_off(error)
        if self._is_stopped:
            self._leave()
        with self._lock:
            is_busy = len(news) > max(1, self._gather_seconds * BUSY_PER_SECOND)
            self._is_scheduled = again = self._is_asked_again or is_busy
            pause = min(self._gather_seconds * 2 or FIRST_GATHER_SECONDS, LONGEST_GATHER_SECONDS)
            self._gather_seconds = pause if again else 0
        if again:
            _later(pause, self._submit)

    def _round(self, news: list[tuple[SharedWatch, list[Change] | Problem]]) -> None:
        changes = [change for watch, item in news if watch in self._joined for change in self._absorb(watch, item)]
        if self._is_stopped or time.monotonic() < self._retry_at:
            return
        if not self._joined:
            self._join()
        elif self._broken:
            self._recorder.record([] if self._is_behind else changes)
            self._report_watch(next(iter(self._broken.values())))
        elif len(self._heard) < len(self._joined):
            return
        elif self._is_behind:
            self._recorder.reconcile(self._kind, {key: it for key, it in self._objects.items() if self._counts(key)})
            self._is_behind, self._failures = False, 0
            self._recorder.report_filter_failures()
        else:
            self._recorder.record(changes)
            self._recorder.report_filter_failures()

    def _join(self) -> None:
        client = access.client(places.CLUSTER)
        resource = discovery.resolve(client, self._spec["kind"], self._spec["apiVersion"])
        self._kind = resource.kind
        if labelled := selectors.namespace_labels(self._spec, namespaced=resource.namespaced):
            self._namespace_watch = self._watches.join(discovery.resolve(client, "Namespace", "v1"), labelled, self)
            self._joined.append(self._namespace_watch)
        for selection in selectors.selections(self._spec, namespaced=resource.namespaced):
            self._joined.append(self._watches.join(resource, selection, self))

    def _leave(self) -> None:
        while self._joined:
            self._watches.leave(self._joined.pop(), self)
        self._heard, self._broken, self._objects, self._namespaces = set(), {}, {}, set()

    def _absorb(self, watch: SharedWatch, item: list[Change] | Problem) -> list[Change]:
        """Updates the view, and returns what that means for the objects that count."""
        if isinstance(item, Problem):
            self._broken[watch] = item
            return []
        self._heard.add(watch)
        self._broken.pop(watch, None)
        if watch is self._namespace_watch:
            return [each for change in item for each in self._namespace_changed(change.key[1], change.is_deletion)]
        for change in item:
            if change.is_deletion:
                self._objects.pop(change.key, None)
            else:
                self._objects[change.key] = change.seen
        return [change for change in item if self._counts(change.key)]

    def _namespace_changed(self, namespace: str, has_left: bool) -> list[Change]:
        if (namespace in self._namespaces) != has_left:
            return []
        self._namespaces ^= {namespace}
        if self._is_behind:
            return []
        return [Change(key, seen, has_left) for key, seen in self._objects.items() if key[0] == namespace]

    def _counts(self, key: Key) -> bool:
        return not self._namespace_watch or key[0] in self._namespaces

    def _report_watch(self, problem: Problem) -> None:
        if isinstance(problem, ApiError) and problem.http_status == 404:
            self._leave()  # its CRD is gone, and may come back with other versions
            raise problem
        self._recorder.report(str(problem), WATCH_ERRORS)

    def _back_off(self, error: Exception) -> None:
        if not isinstance(error, Problem | Error):
            log.error("The binding %s failed", self._spec["name"], exc_info=error)
        connection.close()
        self._is_behind, self._failures = True, self._failures + 1
        self._retry_at = time.monotonic() + (delay := backoff.delay(self._failures))
        _later(delay + 0.01, self._schedule)
        with suppress(Error, Superseded):
            self._recorder.report(
                str(error) if isinstance(error, Problem) else "Quarterdeck's log has the cause.", LISTING_ERRORS
            )


def _later(seconds: float, work: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, work)
    timer.daemon = True
    timer.start()
