"""A release's health: the worst of its workloads, counting those that its manifest lists and the cluster lacks."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from project.common.errors import Problem
from project.kube import health
from project.kube.health import Health
from project.live import feed
from project.storage.prepared import one_of, prepared
from project.storage.transactions import storable
from project.timeline import health as turns
from project.timeline.models import HealthTurn
from releases_app.helm import manifests, records
from releases_app.releases.models import Release, Workload, WorkloadListing

TOPIC = "releases"
JUST_MADE = timedelta(minutes=10)

ReleaseKey = tuple[str, str]
WorkloadKey = tuple[str, str, str]  # kind, namespace and name

_SEPARATOR = re.compile(r"\n---[ \t]*\r?\n")
_MAY_BE_WORKLOAD = re.compile(rf"""kind["']?\s*:\s*["']?({"|".join(manifests.WORKLOADS)})\b""")

_listings = prepared(lambda cluster: WorkloadListing.objects.filter(cluster=cluster))


@prepared
def _workloads(cluster: str, namespaces: set[str], names: set[str]) -> QuerySet[Workload]:
    in_namespaces = Workload.objects.filter(cluster=cluster, release_namespace__in=one_of(namespaces))
    return in_namespaces.filter(release_name__in=one_of(names))


@prepared
def _releases(cluster: str, namespaces: set[str], names: set[str]) -> QuerySet[Release]:
    return Release.objects.filter(cluster=cluster, namespace__in=one_of(namespaces), name__in=one_of(names))


def declared(record: records.Record) -> list[WorkloadKey]:
    """Most of a manifest's bytes are CRDs and ConfigMaps, so only what looks like a workload is parsed."""
    found = []
    for text in filter(_MAY_BE_WORKLOAD.search, _SEPARATOR.split(record.manifest)):
        with suppress(Problem):
            found += [
                (item.kind, storable(item.namespace, 63), storable(item.name, 253))
                for item in manifests.parse(text, record.header.namespace)
                if item.kind in manifests.WORKLOADS and item.api_version.startswith("apps/") and item.name
            ]
    return found


def update(cluster: str, keys: Collection[ReleaseKey]) -> None:
    """Call it in the transaction that changed these releases, their workloads or a listing."""
    namespaces, names = {namespace for namespace, _ in keys}, {name for _, name in keys}
    listings = {(row.kind, row.namespace): row.error for row in _listings(cluster)}
    seen: dict[ReleaseKey, dict[WorkloadKey, Health]] = defaultdict(dict)
    for row in _workloads(cluster, namespaces, names):
        owner = row.release_namespace, row.release_name
        seen[owner][row.kind, row.namespace, row.name] = Health(row.health, row.health_reason)
    changed: dict[Health, list[Release]] = defaultdict(list)
    for release in _releases(cluster, namespaces, names):
        found = _rate(release, seen[release.namespace, release.name], listings)
        if found != Health(release.health, release.health_reason):
            changed[found].append(release)
    for found, releases in changed.items():
        alike = Release.objects.filter(id__in=[release.id for release in releases])
        alike.update(health=found.state, health_reason=found.reason)
    if changed:
        feed.publish(TOPIC, *(release.key for releases in changed.values() for release in releases))
    turns.note(
        {
            release.key: found if found.state else Health(HealthTurn.GONE)
            for found, releases in changed.items()
            for release in releases
            if _has_turned(release, found)
        }
    )


def _has_turned(release: Release, found: Health) -> bool:
    """Trouble that is found at a first look, or after an outage, began at no known time."""
    if release.health in ("", health.UNKNOWN) and found.state in turns.UNWELL:
        return timezone.now() - release.updated_at < JUST_MADE
    return found.state != release.health


def _rate(release: Release, seen: Mapping[WorkloadKey, Health], listings: Mapping[tuple[str, str], str]) -> Health:
    if release.status == "uninstalled" or not (healths := list(_healths(release, seen, listings))):
        return Health("")
    found = health.worst(healths)
    return Health(health.HEALTHY) if found.state == health.HEALTHY else found


def _healths(
    release: Release, seen: Mapping[WorkloadKey, Health], listings: Mapping[tuple[str, str], str]
) -> Iterator[Health]:
    for key in sorted({*seen, *map(tuple, release.workloads)}):
        kind, namespace, name = key
        error = listings.get((kind, namespace), listings.get((kind, "")))
        if error is None:
            yield Health(health.UNKNOWN, f"The {kind}s in {namespace} have not been read.")
        elif error:
            yield Health(health.UNKNOWN, f"{kind}s cannot be read. {error}")
        elif key in seen:
            yield Health(seen[key].state, f"{kind} {name}: {seen[key].reason}")
        elif release.status in records.LOCKED:
            yield Health(health.PROGRESSING, f"{kind} {name} is not there while the release is {release.status}.")
        else:
            # A failed revision may not have got as far as creating it, with the one before still at work.
            state = health.UNHEALTHY if release.status == "deployed" else health.DEGRADED
            yield Health(state, f"{kind} {name} is missing, or no longer marked as this release's.")
