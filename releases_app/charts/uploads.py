"""The built-in repository, which holds the archives that admins upload."""

import hashlib

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Invalid, NotFound
from project.live import feed
from project.storage.transactions import writing
from releases_app.charts import entries, ordering, refreshing
from releases_app.charts.models import TOPIC, UPLOADS, Copy, Listing, Repository
from releases_app.helm import archives, charts

_SOURCE = "The upload"


def add(actor: Actor, archive: bytes) -> charts.Chart:
    """Sending the same archive again changes nothing."""
    actor.require(Role.ADMIN, "upload a chart")
    chart = _checked(archive)
    digest = archives.keep(archive, _SOURCE)
    with writing() as now:
        repository, _ = Repository.objects.get_or_create(name=UPLOADS)
        listing = repository.listings.filter(name=chart.name).first()
        versions, sha256 = listing.entries if listing else {}, hashlib.sha256(archive).hexdigest()
        if taken := ordering.choose(list(versions), chart.version):
            if versions[taken]["digest"] == sha256:
                return chart
            raise Conflict(f"Another archive of {chart.label} was uploaded before. Raise the version, or delete that.")
        if len(versions) >= entries.MAX_VERSIONS:
            raise Conflict(f"{chart.name} has {entries.MAX_VERSIONS:,} uploaded versions. Delete some first.")
        versions[chart.version] = {**entries.described(chart.metadata), "digest": sha256, "created": now.isoformat()}
        refreshing.store([refreshing.listing_of(UPLOADS, chart.name, entries.ordered(versions))])
        Copy.objects.create(repository=repository, chart=chart.name, version=chart.version, archive_id=digest)
        archives.pin(digest)
        audit.record(actor, "chart.upload", f"{UPLOADS}/{chart.name}", f"{chart.version}, sha256:{sha256}")
        feed.publish(TOPIC)
    return chart


def delete(actor: Actor, name: str, version: str) -> None:
    """The archive stays, since a release may have been installed from it."""
    actor.require(Role.ADMIN, "delete an uploaded chart")
    with writing():
        listing = Listing.objects.filter(repository=UPLOADS, name=name).first()
        if not (listing and version and (found := listing.find(version))):
            raise NotFound(f"No chart {name[:100]} {version[:100]} was uploaded.")
        del listing.entries[found]
        if listing.entries:
            refreshing.store([refreshing.listing_of(UPLOADS, name, listing.entries)])
        else:
            listing.delete()
        Copy.objects.filter(repository=UPLOADS, chart=name, version=found).delete()
        audit.record(actor, "chart.delete", f"{UPLOADS}/{name}", found)
        feed.publish(TOPIC)


def _checked(archive: bytes) -> charts.Chart:
    if not archive:
        raise Invalid("The upload is empty. Send the .tgz file that `helm package` makes.")
    charts.require_size(len(archive))
    chart = charts.unpack(archive, _SOURCE)
    if not entries.NAME.fullmatch(chart.name):
        raise Invalid(f"Chart.yaml needs a `name` of letters, digits, `-`, `_` and `.`, not {chart.name[:100]!r}.")
    if ordering.parse(chart.version) is None:
        raise Invalid(f"Chart.yaml needs a `version` such as 1.2.3, not {chart.version[:100]!r}.")
    chart.require_installable()
    return chart
