"""Watches installations and their objects, in the default cluster."""

import logging
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing

from django.conf import settings
from django.db.models import QuerySet

from project.clusters import access, terms
from project.clusters.contact import ALL
from project.clusters.terms import Term
from project.common.errors import Problem
from project.common.trees import Tree, at, digest
from project.kube.watch import Event, Watch
from project.live import feed
from project.operations import service as operations
from project.operations.models import Operation
from project.storage import bells
from project.storage.transactions import writing
from releases_app.hosts import crd, reconciling
from releases_app.hosts.manifest.model import KIND, TEMPLATE_KIND
from releases_app.hosts.models import BELL, TOPIC, Installation, target_of
from releases_app.hosts.monitor import Monitor, Place
from releases_app.hosts.objects import labels
from releases_app.hosts.rollout import scene
from releases_app.hosts.rollout.scene import CLAIM, POD, STATEFUL_SET
from releases_app.hosts.watched import Watched, WatchName

log = logging.getLogger(__name__)

# A rollout changes its objects many times a second. The longer a round of looks takes, the longer the pause after it.
SETTLE_SECONDS, LONGEST_SETTLE_SECONDS = 0.15, 1.0
PAUSE_PER_BUSY_SECOND = 8
_POD_EVENTS = {"ADDED": "pod_add_events", "MODIFIED": "pod_update_events", "DELETED": "pod_delete_events"}


def watch_installations() -> None:
    if "installations" in settings.CONTROLLERS:
        terms.keep_controlling("installations", _keep_reconciling)
    elif Installation.objects.exists():
        with writing():
            _forget(Installation.objects.all())


class _Changes:
    """Notes where something happened. A look starts from the installation as it is by then."""

    def __init__(self, term: Term) -> None:
        self._term, self._lock = term, threading.Lock()
        self._places: dict[Place, Counter[str]] = defaultdict(Counter)

    def note(self, places: list[tuple[Place, str]]) -> None:
        with self._lock:
            has_rung = bool(self._places)
            for place, metric in places:
                self._places[place].update([metric] if metric else [])
        if places and not has_rung:
            with self._term.writing():
                bells.ring(BELL)

    def take(self) -> dict[Place, Counter[str]]:
        with self._lock:
            taken, self._places = self._places, defaultdict(Counter)
        return taken


class _Listener:
    def __init__(self, watch: WatchName, term: Term, changes: _Changes, watched: Watched) -> None:
        self._watch, self._kind, self._term, self._changes, self._watched = watch, watch[0], term, changes, watched
        self._states: dict[str, str] = {}

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        self._states = {}
        self._watched.listed(self._watch, objects := [each for page in pages for each in page])
        self._changes.note([(self._place(each), "") for each in objects if self._kind != TEMPLATE_KIND])

    def changed(self, events: list[Event]) -> None:
        self._watched.changed(self._watch, events)
        if self._kind == TEMPLATE_KIND:
            with self._term.writing():
                places = list(Installation.objects.values_list("namespace", "name"))
            self._changes.note([(place, "") for place in places])
            return
        news = [event for event in events if self._is_news(event)]
        self._changes.note([(self._place(e.object), _POD_EVENTS[e.type] * (self._kind == POD)) for e in news])
        if self._kind in (POD, STATEFUL_SET, CLAIM) and news:
            with self._term.writing():
                operations.wake(target__in={target_of(*self._place(event.object)) for event in news})

    def failed(self, problem: Problem) -> None:
        self._watched.lost(self._watch)
        log.debug("A watch of the installations controller failed. %s", problem)

    def _place(self, obj: Tree) -> Place:
        return obj["metadata"]["namespace"], scene.name_of(obj) if self._kind == KIND else scene.label_of(obj, "chi")

    def _is_news(self, event: Event) -> bool:
        uid = event.object["metadata"]["uid"]
        if self._kind not in _STATE_OF or event.type == "DELETED":
            self._states.pop(uid, None)
            return True
        before = self._states.get(uid)
        self._states[uid] = _STATE_OF[self._kind](event.object)
        return before != self._states[uid]


def _pod_state(pod: Tree) -> str:
    """A rollout annotates pods to have their files refreshed, and must not wake itself by that."""
    return digest(at(pod, "metadata", "labels"), pod.get("status"), scene.is_going(pod))


def _stateful_set_state(stateful_set: Tree) -> str:
    """The rest of its status only repeats what its pod has told."""
    metadata = {**stateful_set["metadata"], "resourceVersion": None, "managedFields": None}
    return digest(metadata, *(at(stateful_set, "status", field) for field in ("observedGeneration", "updateRevision")))


_STATE_OF = {POD: _pod_state, STATEFUL_SET: _stateful_set_state}


def _keep_reconciling(term: Term) -> None:
    """Returns if the cluster does not serve the resources."""
    client = term.connect()
    if not crd.is_served(client):
        with term.writing():
            _forget(Installation.objects.all())
        if not settings.OBSERVE:
            crd.install(client)
        term.ended.wait(settings.HOST_CHECK_INTERVAL if settings.OBSERVE else 0.5)
        return
    changes, covered = _Changes(term), term.cluster.watched_namespaces
    if covered:
        with term.writing():
            _forget(Installation.objects.exclude(namespace__in=covered))
    monitor = Monitor(lambda place: changes.note([(place, "")]))
    with closing(bells.listen(BELL)) as bell, closing(monitor):
        watched = Watched(covered or [ALL])
        for kind, namespace in watched.watches:
            listener = _Listener((kind, namespace), term, changes, watched)
            if kind in scene.KINDS:
                term.watch(Watch(term.connect, scene.path(kind, namespace), {"labelSelector": labels.OURS}, listener))
            else:
                term.watch(Watch(term.connect, crd.path(namespace, "", kind), {}, listener))
        rounds = _Rounds(term, monitor, watched)
        while not term.ended.wait(rounds.settle_seconds):
            if not crd.is_served(access.client(term.cluster.name)):
                return
            bell.wait(rounds.look(changes.take()))


class _Rounds:
    """Looks at an installation when something happened to it or its operation, and otherwise now and then."""

    def __init__(self, term: Term, monitor: Monitor, watched: Watched) -> None:
        self._term, self._monitor, self._watched = term, monitor, watched
        self._due: dict[Place, float] = {}
        self._operations: dict[str, object] = {}
        self._read_at: dict[Place, float] = {}
        self.settle_seconds = SETTLE_SECONDS

    def look(self, changed: dict[Place, Counter[str]]) -> float:
        """Returns how long nothing is due."""
        started = time.thread_time()
        known = set(Installation.objects.values_list("namespace", "name"))
        before, self._operations = self._operations, _operation_states()
        self._due = {place: self._due.get(place, 0) for place in known | self._due.keys()} | dict.fromkeys(changed, 0)
        for place in sorted(self._due):
            target = target_of(*place)
            if self._due[place] <= time.monotonic() or before.get(target) != self._operations.get(target):
                self._look_at(place, changed.get(place, Counter()))
        earned = (time.thread_time() - started) * PAUSE_PER_BUSY_SECOND
        self.settle_seconds = min(max(SETTLE_SECONDS, earned), LONGEST_SETTLE_SECONDS)
        return max(0.0, min(self._due.values(), default=time.monotonic() + 15) - time.monotonic())

    def _look_at(self, place: Place, counts: Counter[str]) -> None:
        watched: Watched | None = self._watched
        if time.monotonic() - self._read_at.get(place, -math.inf) > settings.HOST_CHECK_INTERVAL:
            watched, self._read_at[place] = None, time.monotonic()  # a watch can be dead without saying so
        try:
            pause = reconciling.reconcile(self._term, self._monitor, watched, place, counts) if place[1] else None
        except Problem as problem:
            log.warning("The installation %s/%s cannot be read. %s", *place, problem)
            pause = terms.LOOK_AGAIN_SECONDS
        except Exception:  # it fails alone
            log.exception("Looking at the installation %s/%s failed", *place)
            pause = settings.HOST_CHECK_INTERVAL
        if pause is None:
            del self._due[place], self._read_at[place]
        else:
            self._due[place] = time.monotonic() + pause


def _operation_states() -> dict[str, object]:
    unfinished = Operation.objects.unfinished().filter(target__startswith=target_of("", "")[:-1]).order_by("id")
    return {
        each.target: (each.id, each.paused_by, each.needs_approval, each.error, digest(each.memo.get("progress")))
        for each in unfinished.defer("request", "plan")
    }


def _forget(rows: QuerySet[Installation]) -> None:
    if rows.delete()[0]:
        feed.publish(TOPIC)
