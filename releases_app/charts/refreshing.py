"""Brings a repository's listings in line with what it offers now."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet

from project.common import downloads
from project.common.errors import Problem
from project.live import feed
from project.storage.transactions import storable, writing
from releases_app.charts import entries, index, oci, oci_listing
from releases_app.charts.entries import Entries
from releases_app.charts.models import TOPIC, Listing, Repository

VERSIONS_PER_TRANSACTION = 1000
CHARTS_PER_TRANSACTION = 100
FIRST_RETRY_SECONDS = 300
LONGEST_RETRY_AFTER_SECONDS = 6 * 3600  # the period of Docker Hub's quota

_CONTENT = ["version", "app_version", "description", "keywords", "deprecated", "versions", "entries", "fingerprint"]


def refresh(name: str) -> None:
    """If that fails, the last listings stay, and the cause is both recorded and raised."""
    with writing() as began:
        if not (repository := Repository.objects.filter(name=name).exclude(url="").first()):
            return
        # It counts as failed until it has succeeded, so that one which a crash ends is made again too.
        failures = repository.failures + 1
        Repository.objects.filter(name=name).update(tried_at=began, failures=failures, retry_at=began + pause(failures))
    try:
        reading = oci_listing.read(repository) if repository.is_oci else index.read(repository.endpoint)
    except Problem as problem:
        with writing() as now:
            _unless_overtaken(name, began).update(error=storable(str(problem)), retry_at=now + pause(failures, problem))
            feed.publish(TOPIC)
        raise
    before = dict(repository.listings.values_list("name", "fingerprint"))
    gone = before.keys() - reading.unread
    for batch in _batches(listing_of(name, chart, versions) for chart, versions in reading.charts):
        gone -= {listing.name for listing in batch}
        changed = {listing.name: listing for listing in batch if before.get(listing.name) != listing.fingerprint}
        with writing():
            if not _unless_overtaken(name, began).update(valid_from=began):
                return
            store(changed.values())
    with writing() as now:
        outcome = {"refreshed_at": now, "error": "", "warning": storable(reading.warning), "failures": 0}
        if _unless_overtaken(name, began).update(valid_from=began, retry_at=None, **outcome):
            repository.listings.filter(name__in=gone).delete()
            feed.publish(TOPIC)


def pause(failures: int, problem: Problem | None = None) -> timedelta:
    """Doubles up to the usual interval. Only the server itself can ask for more."""
    seconds = min(FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 20), settings.REPOSITORY_INTERVAL)
    asked = problem.answer.headers.get("Retry-After", "") if isinstance(problem, downloads.Refused) else ""
    if asked.isdecimal() and len(asked) < 9:
        seconds = max(seconds, min(int(asked), LONGEST_RETRY_AFTER_SECONDS))
    return timedelta(seconds=seconds)


def look_for(repository: Repository, chart: str, version: str) -> Problem | None:
    """The least refresh that would find this version, or the newest. Returns why a registry listed no versions."""
    if not repository.is_oci:
        refresh(repository.name)
        return None
    if not (oci_listing.is_name(chart) and chart in (repository.chart_names or [chart])):
        return None
    found = oci_listing.read_chart(repository, oci.Registry(repository.endpoint), chart, version)
    with writing():
        if found.versions and Repository.objects.filter(name=repository.name, url=repository.url).exists():
            store([listing_of(repository.name, chart, found.versions)])
            feed.publish(TOPIC)
    return found.no_tags


def listing_of(repository: str, name: str, versions: Entries) -> Listing:
    leading = versions[version := entries.leading(versions)]
    return Listing(
        repository_id=repository,
        name=name,
        version=version,
        app_version=leading.get("app_version", ""),
        description=leading.get("description", ""),
        keywords=leading.get("keywords", ""),
        deprecated=leading.get("deprecated", False),
        versions=list(versions),
        entries=versions,
        fingerprint=hashlib.sha256(json.dumps(versions).encode()).hexdigest(),
    )


def store(listings: Iterable[Listing]) -> None:
    Listing.objects.bulk_create(
        listings, update_conflicts=True, unique_fields=["repository", "name"], update_fields=_CONTENT
    )


def _unless_overtaken(name: str, began: datetime) -> QuerySet[Repository]:
    return Repository.objects.filter(Q(valid_from__lte=began) | Q(valid_from=None), name=name)


def _batches(listings: Iterable[Listing]) -> Iterator[list[Listing]]:
    batch: list[Listing] = []
    for listing in listings:
        batch.append(listing)
        if (
            len(batch) >= CHARTS_PER_TRANSACTION
            or sum(len(each.versions) for each in batch) >= VERSIONS_PER_TRANSACTION
        ):
            yield batch
            batch = []
    yield batch
