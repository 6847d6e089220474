"""Watches installations and their objects, in the default cluster.

What the watches have seen may lag, so it serves to show progress and never to decide.
"""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import product

from django.conf import settings

from project.clusters.terms import Term
from project.common.errors import Problem
from project.common.targets import Target
from project.common.trees import Tree, at, mapping_at
from project.kube.client import KubeClient
from project.kube.status_fields import is_going
from project.kube.watch import Event, Watch
from project.operations import waking
from project.operations.models import Operation
from releases_app.installations import crd, resources
from releases_app.installations.controller import reconcile
from releases_app.installations.controller.monitor import Monitor
from releases_app.installations.desired.manifest.model import KIND, TEMPLATE_KIND
from releases_app.installations.desired.objects import labels
from releases_app.installations.models import TOPIC, Installation
from releases_app.installations.observed.live import Live, path_of
from releases_app.installations.observed.objects import CLAIM, KINDS, POD, STATEFUL_SET, edition_of, label_of, name_of
from releases_app.installations.observed.specs import SPECS
from releases_app.resource_controller import Place, ResourceController

log = logging.getLogger(__name__)

_POD_EVENTS = {"ADDED": "pod_add_events", "MODIFIED": "pod_update_events", "DELETED": "pod_delete_events"}


class InstallationController(ResourceController):
    topic, prefix, mirror = TOPIC, Target.installation("", "").key.removesuffix("/"), Installation
    definitions = crd.DEFINITIONS.values()

    def __init__(self, term: Term) -> None:
        super().__init__(term, settings.HOST_CHECK_INTERVAL)
        self._read_at: dict[Place, float] = {}

    def title(self, place: Place) -> str:
        return f"installation {'/'.join(place)}"

    def progress_of(self, operation: Operation) -> object:
        return operation.paused_by, operation.needs_approval, operation.error, operation.memo

    @contextmanager
    def watching(self, namespaces: list[str]) -> Iterator[None]:
        self._monitor = Monitor(lambda place: self.note([(place, "")]))
        self._listeners: list[_Listener] = []
        with closing(self._monitor):
            for namespace, kind in product(namespaces, (KIND, TEMPLATE_KIND, *KINDS)):
                path = path_of(kind, namespace) if kind in KINDS else crd.path(namespace, "", kind)
                query = {"labelSelector": labels.OURS} if kind in KINDS else {}
                self._listeners.append(listener := _Listener(kind, namespace, self))
                self.term.watch(Watch(self.term.connect, path, query, listener))
            yield

    def look_at(self, place: Place, events: Counter[str] | None) -> float | None:
        watched: reconcile.Watched | None = partial(self._watched, place)
        if time.monotonic() - self._read_at.get(place, -math.inf) > self.interval:
            watched, self._read_at[place] = None, time.monotonic()  # a watch can be dead without saying so
        pause = reconcile.look(self.term, self._monitor, watched, place, events or {}) if place[1] else None
        if pause is None:
            del self._read_at[place]
        return pause

    def _watched(self, place: Place, client: KubeClient) -> tuple[Live, list[Tree]] | None:
        found: dict[str, list[Tree]] = defaultdict(list)
        for listener in self._listeners:
            if (objects := listener.objects) is None:
                return None
            copied = objects.copy().items()  # at one stroke, since its thread goes on
            found[listener.kind] += [
                each for key, each in copied if key[0] == place[0] or listener.kind == TEMPLATE_KIND
            ]
        selector = labels.selector(*place).items()
        for kind in KINDS:
            found[kind] = [each for each in found[kind] if selector <= mapping_at(each, "metadata", "labels").items()]
        resource = next((each for each in found[KIND] if name_of(each) == place[1]), None)
        templates = sorted(map(resources.manifest_of, found[TEMPLATE_KIND]), key=resources.place_of)
        return Live.of(client, *place, resource, found), templates


class _Listener:
    def __init__(self, kind: str, namespace: str, controller: InstallationController) -> None:
        self.kind, self._namespace, self._controller = kind, namespace, controller
        self.objects: dict[Place, Tree] | None = None  # None while the watch is down

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        self.objects = {resources.place_of(each): each for page in pages for each in page}
        if self.kind == KIND:
            SPECS.listed(self._controller.term, self._namespace, self.objects.values())
        self._controller.note([(self._place(each), "") for each in self.objects.values() if self.kind != TEMPLATE_KIND])

    def changed(self, events: list[Event]) -> None:
        if self.kind == KIND:
            SPECS.changed(self._controller.term, [event for event in events if self._may_edit(event)])
        news = [event for event in events if self._take(event)]
        if self.kind == TEMPLATE_KIND:
            self._controller.note_everywhere()
            return
        # No step can do anything about a pod that is stopping.
        awaited = [e for e in news if not (self.kind == POD and e.type == "MODIFIED" and is_going(e.object))]
        if self.kind in (POD, STATEFUL_SET, CLAIM) and awaited:
            with self._controller.term.writing():
                waking.wake(*{Target.installation(*self._place(event.object)).key for event in awaited})
        self._controller.note([(self._place(e.object), _POD_EVENTS[e.type] * (self.kind == POD)) for e in news])

    def failed(self, problem: Problem) -> None:
        self.objects = None
        log.debug("A watch of the installations controller failed. %s", problem)

    def _place(self, obj: Tree) -> Place:
        return obj["metadata"]["namespace"], name_of(obj) if self.kind == KIND else label_of(obj, "chi")

    def _may_edit(self, event: Event) -> bool:
        """Most events of a rollout only bring its status."""
        before = (self.objects or {}).get(resources.place_of(event.object))
        if event.type != "MODIFIED" or not before or edition_of(before) != edition_of(event.object):
            return True
        return SPECS.manifest_of(before) != SPECS.manifest_of(event.object)

    def _take(self, event: Event) -> bool:
        """Whether it is news."""
        objects, key = {} if self.objects is None else self.objects, resources.place_of(event.object)
        if event.type == "DELETED":
            objects.pop(key, None)
            return True
        before, objects[key] = objects.get(key), event.object
        return not before or self._state(before) != self._state(event.object)

    def _state(self, obj: Tree) -> object:
        if self.kind == POD:  # a rollout annotates pods to have their files refreshed, and must not wake itself by that
            return obj["metadata"]["uid"], at(obj, "metadata", "labels"), obj.get("status"), is_going(obj)
        if self.kind == STATEFUL_SET:  # the rest of its status only repeats what its pod has told
            metadata = {**obj["metadata"], "resourceVersion": None, "managedFields": None}
            return metadata, at(obj, "status", "observedGeneration"), at(obj, "status", "updateRevision")
        return obj
