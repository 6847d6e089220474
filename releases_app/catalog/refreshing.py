"""Brings a repository's listings in line with what it offers now."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from datetime import datetime

from django.db.models import Q, QuerySet

from project.common.errors import Problem
from project.live import feed
from project.storage.transactions import storable, writing
from releases_app.catalog import entries, index, oci, oci_listing
from releases_app.catalog.entries import Entries
from releases_app.catalog.models import TOPIC, Listing, Repository

VERSIONS_PER_TRANSACTION = 1000
CHARTS_PER_TRANSACTION = 100

_CONTENT = ["version", "app_version", "description", "keywords", "deprecated", "versions", "entries", "fingerprint"]


def refresh(name: str) -> None:
    """If that fails, the last listings stay, and the cause is both recorded and raised."""
    with writing() as began:
        Repository.objects.filter(name=name).update(tried_at=began)
        repository = Repository.objects.filter(name=name).exclude(url="").first()
    if not repository:
        return
    try:
        reading = oci_listing.read(repository) if repository.is_oci else index.read(repository.endpoint)
    except Problem as problem:
        with writing():
            _unless_overtaken(name, began).update(error=storable(str(problem)))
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
        outcome = {"refreshed_at": now, "error": "", "warning": storable(reading.warning)}
        if _unless_overtaken(name, began).update(valid_from=began, **outcome):
            repository.listings.filter(name__in=gone).delete()
            feed.publish(TOPIC)


def look_for(repository: Repository, chart: str) -> None:
    """The least refresh that would find a new version of this chart."""
    if not repository.is_oci:
        refresh(repository.name)
    elif oci_listing.is_name(chart) and chart in (repository.chart_names or [chart]):
        found = oci_listing.read_chart(repository, oci.Registry(repository.endpoint), chart)
        with writing():
            if found and Repository.objects.filter(name=repository.name, url=repository.url).exists():
                store([listing_of(repository.name, chart, found)])
                feed.publish(TOPIC)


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
