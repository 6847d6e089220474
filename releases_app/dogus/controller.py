"""Watches Dogu resources and what runs them, in the default cluster."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing

from django.conf import settings

from project.clusters import access, terms
from project.clusters.contact import ALL
from project.clusters.terms import Term
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube.client import KubeClient, resource_path
from project.kube.watch import Event, Watch
from project.live import feed
from project.operations import service as operations
from project.storage import bells
from project.storage.transactions import storable, writing
from releases_app.dogus import crd, mirror, reconciling, record, registry, scene
from releases_app.dogus.models import BELL, TOPIC, Dogu, target_of

log = logging.getLogger(__name__)

LOOK_AGAIN_SECONDS = 15.0
# A rollout changes a Deployment many times a second.
SETTLE_SECONDS = 0.1
FAILED_LISTING_SECONDS = 60.0


def watch_dogus() -> None:
    if "dogus" in settings.CONTROLLERS:
        terms.keep_controlling("dogu", _keep_reconciling)
    elif Dogu.objects.exists():
        with writing():
            Dogu.objects.all().delete()
            feed.publish(TOPIC)


def keep_versions_fresh() -> None:
    if "dogus" not in settings.CONTROLLERS or not registry.is_configured():
        return
    due: dict[tuple[int, str, str], float] = {}
    with closing(bells.listen(BELL)) as bell:
        while True:
            # A version that is asked for may have been published just now.
            due = {row: due.get(row, 0) for row in Dogu.objects.values_list("id", "full_name", "target_version")}
            for row in [row for row, when in due.items() if when <= time.monotonic()]:
                pause = settings.REPOSITORY_INTERVAL
                due[row] = time.monotonic() + (pause if _refresh(*row[:2]) else min(pause, FAILED_LISTING_SECONDS))
            bell.wait(terms.LOOK_AGAIN_SECONDS)


def _refresh(row_id: int, full_name: str) -> bool:
    """After a failure the last list stays."""
    try:
        fields: Tree = {"available_versions": registry.versions(full_name), "versions_error": ""}
    except Problem as problem:
        fields = {"versions_error": storable(str(problem))}
    with writing():
        if row := Dogu.objects.filter(id=row_id).first():
            Dogu.objects.filter(id=row_id).update(**fields)
            feed.publish(TOPIC, row.key)
    return not fields["versions_error"]


class _Changes:
    """Notes where something happened. What it was does not matter, since each look reads the namespace anew."""

    def __init__(self, term: Term) -> None:
        self._term, self._lock = term, threading.Lock()
        self._namespaces: set[str] = set()

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        self._note([each for page in pages for each in page])

    def changed(self, events: list[Event]) -> None:
        self._note([event.object for event in events])

    def failed(self, problem: Problem) -> None:
        log.debug("A watch of the dogu controller failed. %s", problem)

    def take(self) -> set[str]:
        with self._lock:
            taken, self._namespaces = self._namespaces, set()
        return taken

    def _note(self, objects: list[Tree]) -> None:
        with self._lock:
            self._namespaces |= {each["metadata"]["namespace"] for each in objects}
        with self._term.writing():
            bells.ring(BELL)


def _keep_reconciling(term: Term) -> None:
    """Returns if the cluster serves another version of the resource, or none."""
    client = term.connect()
    if not (served := crd.served(client)):
        _forget(term, Dogu.objects.values_list("namespace", flat=True))
        if not settings.OBSERVE:
            crd.install(client)
        term.ended.wait(LOOK_AGAIN_SECONDS if settings.OBSERVE else 0.5)
        return
    changes, covered = _Changes(term), term.cluster.watched_namespaces
    if covered:
        _forget(term, Dogu.objects.exclude(namespace__in=covered).values_list("namespace", flat=True))
    with closing(bells.listen(BELL)) as bell:
        for namespace in covered or [ALL]:
            term.watch(Watch(term.connect, served.path(namespace), {}, changes))
            term.watch(Watch(term.connect, resource_path("apps/v1", "deployments", namespace), scene.LABELLED, changes))
            term.watch(Watch(term.connect, resource_path("v1", "configmaps", namespace), record.SELECTOR, changes))
        pending: set[str] = set()
        while not term.ended.wait(SETTLE_SECONDS):
            if crd.served(client := access.client(term.cluster.name)) != served:
                return
            pending = _look(term, client, pending | changes.take())
            bell.wait(LOOK_AGAIN_SECONDS)


def _look(term: Term, client: KubeClient, changed: set[str]) -> set[str]:
    """Returns the namespaces that could not be read."""
    unread = set()
    for namespace in sorted(changed.union(Dogu.objects.values_list("namespace", flat=True))):
        try:
            reconciling.reconcile(term, client, namespace)
        except Problem as problem:
            log.warning("The dogus in %s cannot be read. %s", namespace, problem)
            unread.add(namespace)
        if namespace in changed:
            with term.writing():
                operations.wake(target__startswith=target_of(namespace, ""))
    return unread


def _forget(term: Term, namespaces: Iterable[str]) -> None:
    with term.writing():
        for namespace in set(namespaces):
            mirror.store(namespace, {})
