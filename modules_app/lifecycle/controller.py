"""The controller's part: it notices changes, and asks for a converge."""

import threading
import time
from collections.abc import Iterator
from functools import partial

from django.conf import settings
from django.db import close_old_connections
from django.db.models import F

from modules_app.folders import discovery, files
from modules_app.lifecycle import config_map, converge, hook_runs, places
from modules_app.models import Global
from project.clusters import access
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube.watch import Event, Watch
from project.live import notices
from project.storage.transactions import writing

FOLDER_CHECK_SECONDS = 2.0

_started = threading.Event()


def watch_config_map() -> None:
    missing = "ADDON_OPERATOR_NAMESPACE is not set. It names the namespace of the ConfigMap and of the releases."
    lacks_namespace = bool(settings.MODULES_DIR and not settings.MODULES_NAMESPACE)
    notices.replace("module-settings", [notices.Condition("Modules are not run", missing)] if lacks_namespace else [])
    if not places.is_configured():
        for source in ("module-folders", "config-map", "config-map-watch"):
            notices.replace(source, [])
        return
    listener = _ConfigMapListener()
    if not _started.is_set():
        listener.start()
    connect = partial(access.client, places.CLUSTER, fresh=True)
    selector = {"fieldSelector": f"metadata.name={settings.MODULES_CONFIG_MAP}"}
    Watch(connect, config_map.collection_path(), selector, listener).run()


class _ConfigMapListener:
    def __init__(self) -> None:
        self._data: Tree | None = None

    def start(self) -> None:
        """Requests a converge even with no cluster, so that modules are listed and it says what is wrong."""
        try:
            self._data = dict(config_map.read().data)
        except Problem:
            self._data = None
        with writing():
            Global.objects.filter(id=Global.get().id).update(epoch=F("epoch") + 1)
            converge.request("The controller started.")
        _started.set()

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        found = [item for page in pages for item in page]
        self._seen(found[0] if found else None)
        notices.replace("config-map-watch", [])

    def changed(self, events: list[Event]) -> None:
        self._seen(None if events[-1].type == "DELETED" else events[-1].object)

    def failed(self, problem: Problem) -> None:
        close_old_connections()
        if not problem.transient:  # otherwise the whole cluster is out, which is shown already
            notices.replace("config-map-watch", [notices.Condition("The ConfigMap cannot be watched", str(problem))])

    def _seen(self, found: Tree | None) -> None:
        data = (found or {}).get("data") or {}
        if self._data is None:
            converge.request("The cluster can be reached.")
        elif keys := sorted(key for key in data.keys() | self._data.keys() if data.get(key) != self._data.get(key)):
            converge.request(f"The ConfigMap changed: {', '.join(keys)}." if found else "The ConfigMap was deleted.")
        self._data = data


def watch_folders() -> None:
    """Compares file times, which also works on network volumes and for roots that are swapped by a link."""
    if not places.is_configured():
        return
    converged = last = _fingerprints()
    while True:
        time.sleep(FOLDER_CHECK_SECONDS)
        # A checkout takes a moment, so a change counts once the tree has stayed the same for a round.
        if (current := _fingerprints()) == last and current != converged:
            names = sorted(
                name for name in current.keys() | converged.keys() if current.get(name) != converged.get(name)
            )
            converge.request(f"Files changed: {', '.join(names)}.")
            converged = current
        last = current


def _fingerprints() -> dict[str, str]:
    found = {}
    for root in places.roots():
        try:
            found[f"{root}/values.yaml"] = files.fingerprint(root.glob("values.yaml"))
            for folder in discovery.module_folders(root):
                try:
                    found[str(folder)] = files.fingerprint(files.defining_files(folder))
                except OSError as error:
                    found[str(folder)] = str(error)
        except OSError as error:
            found[str(root)] = str(error)
    try:
        found["global hooks"] = files.fingerprint(hook_runs.global_hook_files().values())
    except (OSError, Problem) as error:
        found["global hooks"] = str(error)
    return found
