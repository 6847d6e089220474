"""What the controller's watches have seen. It may lag, so it serves to show progress and never to decide."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from project.common.trees import Tree, mapping_at
from project.kube.client import KubeClient
from project.kube.watch import Event
from releases_app.hosts import resources
from releases_app.hosts.manifest.model import KIND, TEMPLATE_KIND
from releases_app.hosts.objects import labels
from releases_app.hosts.rollout import scene
from releases_app.hosts.rollout.scene import Scene

KINDS = (KIND, TEMPLATE_KIND, *scene.KINDS)
WatchName = tuple[str, str]  # kind, and namespace or `ALL`
_Objects = dict[str, dict[str, Tree]]  # by namespace and name


class Watched:
    def __init__(self, namespaces: Iterable[str]) -> None:
        self._lock = threading.Lock()
        self._seen: dict[WatchName, _Objects | None] = {(kind, each): None for each in namespaces for kind in KINDS}

    @property
    def watches(self) -> list[WatchName]:
        return list(self._seen)

    def listed(self, watch: WatchName, objects: list[Tree]) -> None:
        with self._lock:
            self._seen[watch] = defaultdict(dict)
            self._note(watch, [Event("ADDED", each) for each in objects])

    def changed(self, watch: WatchName, events: list[Event]) -> None:
        with self._lock:
            self._note(watch, events)

    def lost(self, watch: WatchName) -> None:
        with self._lock:
            self._seen[watch] = None

    def scene(self, client: KubeClient, namespace: str, name: str) -> tuple[Scene, list[Tree]] | None:
        """With the templates. None unless every watch is up."""
        found: dict[str, list[Tree]] = defaultdict(list)
        with self._lock:
            for (kind, _), objects in self._seen.items():
                if objects is None:
                    return None
                in_reach = objects.values() if kind == TEMPLATE_KIND else [objects.get(namespace, {})]
                found[kind] += [each for by_name in in_reach for each in by_name.values()]
        selector = labels.selector(namespace, name).items()
        listed = {
            kind: [each for each in found[kind] if selector <= mapping_at(each, "metadata", "labels").items()]
            for kind in scene.KINDS
        }
        resource = next((each for each in found[KIND] if scene.name_of(each) == name), None)
        templates = [resources.manifest_of(each) for each in found[TEMPLATE_KIND]]
        return scene.of(client, namespace, name, resource, listed), sorted(templates, key=resources.place_of)

    def _note(self, watch: WatchName, events: list[Event]) -> None:
        if (objects := self._seen[watch]) is None:
            return
        for event in events:
            namespace, name = resources.place_of(event.object)
            if event.type != "DELETED":
                objects[namespace][name] = event.object
                continue
            objects[namespace].pop(name, None)
            if not objects[namespace]:
                del objects[namespace]
