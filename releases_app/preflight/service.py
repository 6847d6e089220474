"""Checks a cluster's releases a batch at a time, so that no request takes long however many there are."""

import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from project.accounts import scopes_gate
from project.accounts.roles import ALL_NAMESPACES, Actor, Role
from project.clusters import access
from project.common import names
from project.common.errors import Invalid, Unavailable
from project.kube import discovery
from project.kube.errors import ignoring
from project.operations.planning import listed
from releases_app.helm import store
from releases_app.helm.api_lifecycle import Served
from releases_app.preflight import findings, one_release
from releases_app.preflight.findings import KubeVersion, Move, Platform
from releases_app.preflight.one_release import Checked, ModuleChart
from releases_app.releases.controller import config_map_releases
from releases_app.releases.service import queries

BATCH_SECONDS = 5  # after which no further release is begun
BATCH_SIZE = 100
QUEUE_SECONDS = 30

# Each runs one Helm at a time. They are apart from the previews' seats, which a long check must not take.
_seats = threading.BoundedSemaphore(2)

Modules = Mapping[tuple[str, str], ModuleChart]  # by the namespace and the name of each one's release


@dataclass(frozen=True)
class Batch:
    cluster: str
    current_version: str
    kube_version: str
    namespaces: list[str]  # that the question was about; none for all
    count: int  # in all batches
    checked: int
    items: list[Checked]  # without those that are ready
    unchecked: list[str]
    next: str | None
    is_whole: bool

    @property
    def verdict(self) -> str:
        """Only a batch that has it all can say `ready`."""
        breaks = any(each.findings for each in self.items)
        return findings.verdict(breaks=breaks, has_gaps=bool(self.items or self.unchecked or not self.is_whole))


def check(actor: Actor, cluster: str, version: str, namespace: str, after: str, modules: Modules) -> Batch:
    actor.require(Role.PLANNER, "run a preflight check")
    wanted, namespace = KubeVersion.parse(version), namespace.strip() and names.label(namespace, "The namespace")
    if namespace:
        scopes_gate.require(actor, cluster, namespace)
    if after and after.count("/") != 1:
        raise Invalid("`after` must be the `next` of an earlier answer.")
    move = _move(cluster, wanted)
    queries.require_listed(cluster, namespace)
    releases = queries.search_for(actor, cluster, namespace=namespace).exclude(status="uninstalled")
    owners = {(each[0], each[1]): each[2] for each in releases.values_list("namespace", "name", "module")}
    owners |= {place: place[1] for place in modules if namespace in ("", place[0])}
    due = sorted(place for place in owners if place > tuple(after.split("/")))
    rows: list[Checked | None] = []
    with _seat():
        stop_at = time.monotonic() + BATCH_SECONDS
        for place in due[:BATCH_SIZE]:
            rows.append(one_release.check(actor, move, Checked(cluster, *place, owners[place]), modules.get(place)))
            if time.monotonic() > stop_at:
                break
    last = "/".join(due[len(rows) - 1]) if len(rows) < len(due) else None
    own = [scope.partition("/")[2] for scope in actor.scopes if scope.startswith(f"{cluster}/") and actor.is_limited]
    asked = [namespace] if namespace else [] if ALL_NAMESPACES in own else own
    return Batch(
        cluster,
        move.now.version.full,
        move.then.version.full,
        asked,
        len(owners),
        len(rows),
        [row for row in rows if row and row.verdict != findings.READY],
        [*move.gaps, *_gaps(cluster, asked), *(() if last else _missed(cluster, asked, owners))],
        last,
        is_whole=not (after or last),
    )


def _move(cluster: str, wanted: KubeVersion) -> Move:
    client = access.client(cluster)
    reported = client.version()
    try:
        running = KubeVersion.parse(reported)
    except Invalid:
        raise Unavailable(f"The cluster {cluster} reports no usable version: {reported[:80]!r}.") from None
    now = Platform(running, Served.of(discovery.api_versions(client)))
    return Move(now, now.upgraded_to(wanted))


def _gaps(name: str, asked: list[str]) -> Iterator[str]:
    """Where releases may be that the mirror does not list."""
    cluster = access.get(name)
    if cluster.error:
        yield "The list of releases is out of date, since the cluster could not be watched."
    if unread := [each for each in sorted(cluster.unread) if not asked or each in asked]:
        yield f"The releases in {listed(unread)} cannot be listed."
    if not asked and cluster.watched_namespaces:
        yield f"Only these namespaces are watched, so others were not checked: {listed(cluster.watched_namespaces)}."
    if unwatched := [each for each in asked if not cluster.covers(each)]:
        yield f"These namespaces are not watched: {listed(unwatched)}."


def _missed(name: str, asked: list[str], known: Collection[tuple[str, str]]) -> Iterator[str]:
    """The mirror lags, or stands still without a controller. These lists are costly, so only the last batch asks."""
    namespaces, found = asked or access.get(name).watched_namespaces, set[tuple[str, str]]()
    for namespace in namespaces or [""]:
        with ignoring(403):  # of which `_gaps` tells
            found |= store.installed_in(name, namespace)
    if unlisted := ["/".join(place) for place in sorted(found - set(known))]:
        yield f"Quarterdeck's list lacks {listed(unlisted)}. Check again, and see whether the controller runs."
    if hidden := config_map_releases.found_in(name, namespaces):
        yield f"Helm keeps these releases in ConfigMaps, which Quarterdeck does not read: {listed(hidden)}."


@contextmanager
def _seat() -> Iterator[None]:
    if not _seats.acquire(timeout=QUEUE_SECONDS):
        raise Unavailable("Too many preflight checks are running. Try again in a moment.")
    try:
        yield
    finally:
        _seats.release()
