"""Reading releases, for pages and the API alike. A cluster of None means all."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, When
from django.utils import timezone

from project.accounts import scopes
from project.accounts.roles import Actor
from project.clusters import access
from project.common.errors import Invalid, NotFound, Unavailable
from project.kube.health import STATES as HEALTHS
from project.kube.health import UNHEALTHY
from project.storage.prepared import one_of, prepared
from releases_app.helm import records
from releases_app.helm.store import ReleaseRef
from releases_app.releases.models import PENDING_PATIENCE, Release, Revision, locked_for_long, unattended
from releases_app.releases.observed import known_drift, newer

STATUSES = (
    *("deployed", "failed", "held", "stuck", "pending-install", "pending-upgrade", "pending-rollback"),
    *("uninstalling", "uninstalled", "superseded", "damaged"),
)
NO_HEALTH = "none"
HEALTH_FILTERS = (*HEALTHS, NO_HEALTH)
SORTS: dict[str, Any] = {
    **{field: F(field) for field in ("name", "namespace", "status", "revision", "chart")},
    "cluster": F("cluster_id"),
    "updated": F("updated_at"),
    "health": Case(*(When(health=state, then=-rank) for rank, state in enumerate(HEALTHS)), default=1),  # worst first
}

_AT_GATE = Q(status="deployed", gate__in=(records.AT_GATE, records.FAILED_GATE))


def search(
    cluster: str | None, *, namespace: str = "", status: str = "", q: str = "", health: str = "", sort: str = ""
) -> QuerySet[Release]:
    """Pass the rows that are shown through `complete`."""
    releases = Release.objects.select_related("cluster")
    if cluster is not None:
        releases = releases.filter(cluster=access.get(cluster))
    if namespace := namespace.strip().lower():
        releases = releases.filter(namespace=namespace)
    if status := status.strip().lower():
        releases = releases.filter(_having_status(status))
    if health := health.strip().lower():
        if health not in HEALTH_FILTERS:
            raise Invalid(f"`health` must be one of {', '.join(HEALTH_FILTERS)}.")
        releases = releases.filter(health="" if health == NO_HEALTH else health)
    for word in q.split()[:10]:
        releases = releases.filter(Q(name__icontains=word) | Q(namespace__icontains=word) | Q(chart__icontains=word))
    return releases.order_by(*_order(sort.strip().lower()), "namespace", "name", "cluster_id")


def search_for(actor: Actor, cluster: str | None, **filters: str) -> QuerySet[Release]:
    """As `search`, within the actor's reach. A cluster beyond it is empty, whether or not it exists."""
    if cluster is not None and not actor.reaches_into(cluster):
        return search(None, **filters).none()
    return scopes.narrow(search(cluster, **filters), actor)


def namespaces(actor: Actor) -> list[str]:
    return list(search_for(actor, None).order_by("namespace").values_list("namespace", flat=True).distinct())


def complete(releases: Iterable[Release]) -> list[Release]:
    """Sets `stuck`, `held`, `has_way_back`, `drifted` and the newer chart, in a fixed number of queries."""
    rows = list(releases)
    note_stuck_and_held(rows)
    revertible = set(_with_ways_back({row.id for row in rows if row.revision > 1}))
    for release in rows:
        release.has_way_back = release.id in revertible
    newer.annotate(rows)
    known_drift.annotate(rows)
    return rows


def note_stuck_and_held(rows: list[Release]) -> None:
    stuck_ids = set(stuck().values_list("id", flat=True)) if any(row.is_locked for row in rows) else set()
    held_ids = set(held().values_list("id", flat=True)) if any(row.is_at_gate for row in rows) else set()
    for release in rows:
        release.stuck, release.held = release.id in stuck_ids, release.id in held_ids


@prepared
def _with_ways_back(ids: set[int]) -> QuerySet[Release, int]:
    same = {field: OuterRef(field) for field in ("cluster", "namespace", "name")}
    good = Revision.objects.filter(**same, revision__lt=OuterRef("revision"), status__in=records.GOOD, damage="")
    passed = good.exclude(gate__in=(records.AT_GATE, records.FAILED_GATE))
    return Release.objects.filter(Exists(passed), id__in=one_of(ids, "bigint")).order_by().values_list("id", flat=True)


def require_listed(cluster: str, namespace: str = "") -> None:
    """Where nothing has been read, an empty mirror does not mean an empty cluster."""
    seen = access.get(cluster)
    if not seen.listed_at:
        raise Unavailable(f"The releases have not been read yet. {seen.error or 'Try again in a moment.'}")
    if namespace:
        access.require_namespace(cluster, namespace)
    if namespace in seen.unread:
        raise Unavailable(f"The releases in {namespace} cannot be read. {seen.unread[namespace]}")


def stuck() -> QuerySet[Release]:
    return Release.objects.filter(locked_for_long() & unattended()).order_by()


def held() -> QuerySet[Release]:
    """Deployed, but not through the health gate, and with nothing at work on that."""
    return Release.objects.filter(_AT_GATE & unattended()).order_by()


def troubled() -> QuerySet[Release]:
    """Every page counts these, so it is one pass over the table."""
    ordinary = Q(status__in=("deployed", "uninstalled", *records.LOCKED))
    odd = ~ordinary & Q(updated_at__lt=timezone.now() - PENDING_PATIENCE)
    is_broken = Q(status="failed") | ~Q(damage="") | Q(health=UNHEALTHY)
    return search(None).filter(is_broken | odd | ((locked_for_long() | _AT_GATE) & unattended()))


def get(cluster: str, namespace: str, name: str) -> Release:
    ref = ReleaseRef(cluster, namespace, name)
    if not (release := search(cluster).filter(namespace=namespace, name=name).first()):
        require_listed(cluster, namespace)
        raise NotFound(f"There is no release {ref} in the cluster {cluster}.")
    return complete([release])[0]


def _having_status(status: str) -> Q:
    if status not in (*STATUSES, "unknown"):
        raise Invalid(f"`status` must be one of {', '.join(STATUSES)}.")
    if status in ("stuck", "held"):
        return Q(id__in=stuck() if status == "stuck" else held())
    return ~Q(damage="") if status == "damaged" else Q(status=status)


def _order(sort: str) -> list[Any]:
    if not sort:
        return []
    if (by := SORTS.get(sort.removeprefix("-"))) is None:
        raise Invalid(f"`sort` must be one of {', '.join(SORTS)}, with `-` in front for the reverse order.")
    return [by.desc() if sort.startswith("-") else by.asc()]
