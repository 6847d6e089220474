"""Keeps the health of Helm's workloads in the database, so that a list asks the cluster nothing."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple

from project.clusters import listings, terms
from project.clusters.contact import ALL
from project.clusters.models import Cluster
from project.clusters.terms import Term
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube import health
from project.kube.client import resource_path
from project.kube.watch import Event, Watch
from project.storage import prepared
from project.storage.transactions import storable
from releases_app.helm.manifests import WORKLOADS, release_marked_on
from releases_app.releases.controller import config_map_releases, drift_rounds, rating
from releases_app.releases.models import Release, Workload, WorkloadListing

API_VERSION = "apps/v1"
# Helm sets this label together with its ownership annotations, and only labels can be selected by.
SELECTOR = {"labelSelector": "app.kubernetes.io/managed-by=Helm"}
BATCH = 200
# Long enough for a cluster that is out altogether to be marked so. Its releases then keep their last health.
OUTAGE_SECONDS = 15.0
REJUDGE_SECONDS = 30.0

Key = tuple[str, str]


class _State(NamedTuple):
    release_namespace: str
    release_name: str
    health: str
    health_reason: str


def watch_workloads() -> None:
    terms.keep_following(_follow, _basis, config_map_releases.forget_removed_clusters)


def _basis(cluster: Cluster) -> object:
    return (cluster.generation, cluster.watched_namespaces) if cluster.status == "connected" else None


def _follow(term: Term) -> None:
    namespaces = term.cluster.watched_namespaces or [ALL]
    with term.writing():
        WorkloadListing.objects.filter(cluster=term.cluster).exclude(namespace__in=namespaces).delete()
        if namespaces != [ALL]:
            Workload.objects.filter(cluster=term.cluster).exclude(namespace__in=namespaces).delete()
        errors = {(row.kind, row.namespace): row.error for row in WorkloadListing.objects.filter(cluster=term.cluster)}
    _rate_all(term)
    config_map_releases.watch(term, namespaces)
    mirrors = [WorkloadMirror(term, *place, errors.get(place)) for place in product(WORKLOADS, namespaces)]
    for mirror in mirrors:
        term.watch(Watch(term.connect, mirror.path, SELECTOR, mirror, BATCH))
    while not term.ended.wait(REJUDGE_SECONDS):
        for mirror in mirrors:
            mirror.judge_again()


class WorkloadMirror:
    """One kind, in one namespace or in all. Most events leave health as it was, and cost no query."""

    def __init__(self, term: Term, kind: str, namespace: str, error: str | None = None) -> None:
        """`error` is that of the last listing, if the releases are rated by it already."""
        self.path = resource_path(API_VERSION, f"{kind.lower()}s", namespace)
        self._term, self._kind, self._namespace = term, kind, namespace
        self._scope: Tree = {"cluster": term.cluster, "kind": kind}
        self._rows = Workload.objects.filter(**self._scope, **({"namespace": namespace} if namespace else {}))
        self._lock = threading.Lock()
        self._stored: dict[Key, _State] = {}
        self._progressing: dict[Key, Tree] = {}
        self._error = error
        self._failing_since: float | None = None

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        with self._lock, terms.briefly_connected():
            self._stored = {
                row[:2]: _State(*row[2:]) for row in self._rows.values_list("namespace", "name", *_State._fields)
            }
            self._progressing = {}
            unseen = set(self._stored)
        for page in filter(None, listings.in_turn(pages)):
            found = {_key(item): item for item in page}
            unseen -= found.keys()
            with listings.storing, self._lock:
                self._store(found)
        with self._lock:
            for gone in _batches(unseen):
                self._store(dict.fromkeys(gone))
        self._failing_since = None
        self._record("")

    def changed(self, events: list[Event]) -> None:
        for event in events:
            drift_rounds.notice(self._term.cluster.name, event)
        with self._lock:
            self._store({_key(event.object): None if event.type == "DELETED" else event.object for event in events})

    def failed(self, problem: Problem) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        if not problem.transient or time.monotonic() - self._failing_since > OUTAGE_SECONDS:
            self._record(storable(str(problem), 1000))

    def judge_again(self) -> None:
        """A first start that never ends turns unhealthy by age alone, with no event to say so."""
        with self._lock:
            self._store(dict(self._progressing))

    def _record(self, error: str) -> None:
        if error == self._error:
            return
        with self._term.writing():
            WorkloadListing.objects.update_or_create(
                **self._scope, namespace=self._namespace, defaults={"error": error}
            )
        _rate_all(self._term, self._kind, self._namespace)
        self._error = error

    def _store(self, objects: Mapping[Key, Tree | None]) -> None:
        """None deletes."""
        states = {key: self._judge(key, item) for key, item in objects.items()}
        if not (changed := {key: state for key, state in states.items() if state != self._stored.get(key)}):
            return
        present = {key: state for key, state in changed.items() if state}
        owners = {state[:2] for key in changed for state in (changed[key], self._stored.get(key)) if state}
        with self._term.writing():
            for namespace, name in changed.keys() - present.keys():
                self._rows.filter(namespace=namespace, name=name).delete()
            rows = (
                Workload(**self._scope, namespace=namespace, name=name, **state._asdict())
                for (namespace, name), state in present.items()
            )
            prepared.insert(rows, ["cluster", "kind", "namespace", "name"], _State._fields)
            rating.update(self._term.cluster.name, owners)
        for key in changed.keys() - present.keys():
            del self._stored[key]
        self._stored |= present

    def _judge(self, key: Key, item: Tree | None) -> _State | None:
        self._progressing.pop(key, None)
        namespace, name = release_marked_on(item)
        if not (item and namespace and name):
            return None
        found = health.of({**item, "apiVersion": API_VERSION, "kind": self._kind})
        if found.state == health.PROGRESSING:
            self._progressing[key] = item
        return _State(storable(namespace, 63)[:63], storable(name, 253)[:253], found.state, storable(found.reason))


def _key(item: Tree) -> Key:
    return item["metadata"]["namespace"], item["metadata"]["name"]


def _batches(keys: Iterable[Key]) -> Iterator[list[Key]]:
    remaining = iter(keys)
    while batch := list(islice(remaining, BATCH)):
        yield batch


def _rate_all(term: Term, kind: str = "", namespace: str = ALL) -> None:
    """Every release that has or should have a workload of this kind in this namespace."""
    with terms.briefly_connected():
        declared = Release.objects.filter(cluster=term.cluster).values_list("namespace", "name", "workloads")
        seen = Workload.objects.filter(cluster=term.cluster)
        places = [((row[0], row[1]), workload) for row in declared for workload in row[2]]
        places += [
            (row[:2], row[2:]) for row in seen.values_list("release_namespace", "release_name", "kind", "namespace")
        ]
    keys = {key for key, workload in places if kind in ("", workload[0]) and namespace in (ALL, workload[1])}
    for batch in _batches(sorted(keys)):
        with listings.storing, term.writing():
            rating.update(term.cluster.name, batch)
