"""Which releases could move to a newer version of their chart."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import QuerySet

from project.storage.prepared import one_of, prepared
from releases_app.charts import ordering
from releases_app.charts.models import Listing
from releases_app.releases.models import Release


@prepared
def _offers(charts: set[str]) -> QuerySet[Listing, tuple[str, str, list[str]]]:
    return Listing.objects.filter(name__in=one_of(charts)).values_list("name", "repository", "versions")


def annotate(releases: Sequence[Release]) -> None:
    """Sets `newer_version` and `newer_chart` on each, in one query."""
    offers: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name, repository, versions in _offers({release.chart for release in releases}):
        offers[name][repository] = versions
    for release in releases:
        version, repository = _newest(release, offers[release.chart])
        vars(release).update(newer_version=version, newer_chart=version and f"{repository}/{release.chart}")


def _newest(release: Release, offers: dict[str, list[str]]) -> tuple[str, str]:
    """Unrelated charts share names, so a repository counts only if the release came from it or could have."""
    installed = release.chart_version
    if release.repository in offers:
        candidates = [release.repository]
    else:
        candidates = [name for name, versions in offers.items() if installed and ordering.choose(versions, installed)]
    newer = {version: name for name in reversed(candidates) if (version := ordering.newer(offers[name], installed))}
    return next(((version, newer[version]) for version in ordering.newest_first(newer)), ("", ""))
