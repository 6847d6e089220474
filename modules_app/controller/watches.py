"""The controller's part: it notices changes of the ConfigMap and the folders, and asks for a converge."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import close_old_connections

from modules_app.config import config_map, places
from modules_app.controller import startup
from modules_app.folders import chart, discovery, files
from modules_app.metrics import store as metrics
from modules_app.models import Global, ShellFolder
from modules_app.operations import converge, start_shell_hooks
from modules_app.runner import records, scripts
from modules_app.values.config import changed_keys
from project.clusters import access
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube.watch import Event, Watch
from project.live import notices
from project.storage.transactions import writing

FOLDER_CHECK_SECONDS = 2.0
TICK_SECONDS = 10
TICKS_BETWEEN_TIDYING = 360

_SHELL_HOOKS = "shell-operator hooks"
# Outside its task, which starts again when the database fails it, and must not forget an edit then.
_taken_up: dict[str, str] = {}


def watch_config_map() -> None:
    if startup.ensure() and places.is_configured():
        connect = partial(access.client, places.CLUSTER, fresh=True)
        selector = {"fieldSelector": f"metadata.name={settings.MODULES_CONFIG_MAP}"}
        Watch(connect, config_map.collection_path(), selector, _ConfigMapListener(startup.first_config)).run()


class _ConfigMapListener:
    def __init__(self, data: Tree | None) -> None:
        self._data = data
        self._object: Tree | None = None

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        found = [item for page in pages for item in page]
        self._seen(found[0] if found else None)
        notices.replace("config-map-watch", [])

    def changed(self, events: list[Event]) -> None:
        for event in events:
            self._seen(None if event.type == "DELETED" else event.object, is_event=True)

    def failed(self, problem: Problem) -> None:
        close_old_connections()
        if not problem.transient:  # otherwise the whole cluster is out, which is shown already
            notices.replace("config-map-watch", [notices.Condition("The ConfigMap cannot be watched", str(problem))])

    def _seen(self, found: Tree | None, *, is_event: bool = False) -> None:
        data = (found or {}).get("data") or {}
        is_echo = is_event and found and self._object and config_map.is_echo(self._object, found)
        with writing():  # or a converge that ends just now would take what is marked for done
            config_map.record(found)
            if self._data is None:
                converge.request("The cluster can be reached.")
            elif not is_echo and (keys := changed_keys(self._data, data)):
                cause = f"The ConfigMap changed: {', '.join(keys)}." if found else "The ConfigMap was deleted."
                converge.request(cause, is_for_edits=is_event)  # a listing may have missed an edit and its undoing
        self._data, self._object = data, found


def watch_folders() -> None:
    """Compares file times, which also works on network volumes and for roots that are swapped by a link."""
    global _taken_up
    last = _fingerprints()
    _taken_up = _taken_up or last
    if not startup.ensure():
        return
    while True:
        time.sleep(FOLDER_CHECK_SECONDS)
        # A checkout takes a moment, so a change counts once the tree has stayed the same for a round.
        if (current := _fingerprints()) == last and current != _taken_up:
            names = set(changed_keys(_taken_up, current))
            if _SHELL_HOOKS in names:
                start_shell_hooks.request("Files changed.")
            if others := sorted(Path(name).name for name in names - {_SHELL_HOOKS}):
                converge.request(f"Files changed: {', '.join(others)}.")
            _taken_up = current
        last = current


def _or_error(fingerprint: Callable[[], str]) -> str:
    try:
        return fingerprint()
    except (OSError, Problem) as error:
        return str(error)


def _fingerprint(listing: Callable[[], Iterable[Path]]) -> str:
    return _or_error(lambda: files.fingerprint(listing()))


def _fingerprints() -> dict[str, str]:
    found = {_SHELL_HOOKS: _fingerprint(lambda: scripts.on_disk(ShellFolder()).values())}
    if not places.is_configured():
        return found
    for root in places.roots():
        found[f"{root}/values.yaml"] = _fingerprint(partial(root.glob, "values.yaml"))
        try:
            for folder in discovery.module_folders(root):
                found[str(folder)] = _or_error(partial(chart.fingerprint, folder))
        except OSError as error:
            found[str(root)] = str(error)
    found["global hooks"] = _fingerprint(lambda: scripts.on_disk(Global()).values())
    if global_folder := places.global_folder():
        found["global schemas"] = _fingerprint(partial(files.walk, global_folder / "openapi"))
    return found


def keep_ticking() -> None:
    """`live_ticks` is what existing alerts watch to see that an operator is alive."""
    if not startup.ensure():
        return
    prefixes = [metrics.ADDON] * places.is_configured() + [metrics.SHELL] * bool(places.shell_folder())
    while True:
        with writing():
            records.prune_leftovers()
        for _ in range(TICKS_BETWEEN_TIDYING):
            with writing():
                metrics.record(*(metrics.count(f"{prefix}live_ticks") for prefix in prefixes))
            time.sleep(TICK_SECONDS)
