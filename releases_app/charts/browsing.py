"""Finding charts, and opening one."""

from dataclasses import dataclass
from datetime import UTC, datetime

from django.db.models import Case, Q, QuerySet, When
from django.utils.functional import cached_property

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import NotFound, Unavailable
from project.common.masking import boundary
from project.storage.transactions import storable
from releases_app.charts import sources
from releases_app.charts.models import Listing, Repository
from releases_app.charts.shown import Shown
from releases_app.helm import archives

MAX_WORDS = 10


@dataclass(frozen=True)
class Version:
    version: str
    app_version: str
    created: datetime | None
    deprecated: bool


@dataclass(frozen=True)
class Opened:
    """One version of a chart. Only `shown` may need the network."""

    listing: Listing
    version: str
    revealed: bool

    @cached_property
    def versions(self) -> list[Version]:
        return [
            Version(
                version, entry.get("app_version", ""), _moment(entry.get("created", "")), entry.get("deprecated", False)
            )
            for version, entry in self.listing.entries.items()
        ]

    @cached_property
    def shown(self) -> Shown:
        if not (chart := archives.find(sources.archive_of(self.listing, self.version))):
            raise Unavailable("The chart's archive has just expired. Try again.")
        return Shown(chart, self.revealed)

    @property
    def is_deprecated(self) -> bool:
        """Helm deprecates a whole chart through its newest version."""
        return self.listing.deprecated or self.listing.entries[self.version].get("deprecated", False)


def search(text: str = "", repository: str = "") -> QuerySet[Listing]:
    """Every word must match. The chart of exactly that name comes first, and deprecated ones come last."""
    text = storable(text.strip(), 300)
    found = Listing.objects.defer("versions", "entries")
    if repository:
        found = found.filter(repository=repository)
    for word in text.replace("/", " ").split()[:MAX_WORDS]:
        in_words = Q(description__icontains=word) | Q(keywords__icontains=word)
        found = found.filter(Q(name__icontains=word) | Q(repository__name__icontains=word) | in_words)
    closeness = Case(When(name__iexact=text, then=0), When(name__icontains=text, then=1), default=2)
    return found.order_by("deprecated", closeness, "name", "repository_id")


def repositories() -> QuerySet[Repository]:
    """Without what only admins may see."""
    return Repository.objects.only("name", "error", "refreshed_at")


def open_chart(actor: Actor, repository: str, name: str, version: str, *, reveal: bool = False) -> Opened:
    if not (listing := Listing.objects.filter(repository=repository, name=name).first()):
        raise NotFound(f"There is no chart {repository[:100]}/{name[:100]}.")
    if not (found := listing.find(version.strip() or listing.version)):
        raise NotFound(f"{listing.chart} has no version {version[:100]}.")
    if reveal:
        actor.require(Role.ADMIN, "reveal secrets")
        audit.record(actor, "chart.reveal", listing.chart, found)
        boundary.open_up()
    return Opened(listing, found, reveal)


def _moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.year >= 2000 else None  # Go writes the year 1 for "unknown"
    except (ValueError, OverflowError):
        return None
