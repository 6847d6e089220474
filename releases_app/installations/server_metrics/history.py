"""A host's recent figures, for its page and the API."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from django.utils import timezone

from project.clusters import observing
from project.common.errors import require_choice
from project.common.trees import Tree
from releases_app.installations.models import Host, HostMetrics
from releases_app.installations.observed import servers
from releases_app.installations.server_metrics import store

SPANS = {"15m": timedelta(minutes=15), "1h": timedelta(hours=1), "6h": store.KEPT}
SPAN_WORDS = {"15m": "15 min", "1h": "1 h", "6h": "6 h"}
DEFAULT_SPAN = "1h"
FIGURES = ("queries", "parts", "lag", "memory_bytes", "data_bytes", "free_bytes")
STATES = CURRENT, FAILING, STALE, UNREAD = "current", "failing", "stale", "unread"


@dataclass(frozen=True)
class History:
    state: str
    reason: str
    read_at: datetime | None
    errors: list[Tree]
    span: str
    since: datetime
    until: datetime
    points: list[Tree]


def of(host: Host, span: str = "") -> History:
    require_choice("span", span, SPANS)
    now, span = timezone.now(), span or DEFAULT_SPAN
    latest = HostMetrics.objects.filter(host=host).defer("series").first()
    state, reason = _state(host, latest, now)
    by_message = defaultdict(list)
    for fetch_type, message in sorted(latest.errors.items()) if latest and state == FAILING else ():
        by_message[message].append(fetch_type)
    errors = [{"fetch_types": types, "message": message} for message, types in by_message.items() if message]
    since = now - SPANS[span]
    points: list[Tree] = [*host.points.filter(at__gte=since, at__lte=now).order_by("at").values("at", *FIGURES)]
    return History(state, reason, latest.read_at if latest else None, errors, span, since, now, _with_gaps(points))


def _state(host: Host, latest: HostMetrics | None, now: datetime) -> tuple[str, str]:
    if latest and latest.current_until <= now:
        return STALE, "The controller has stopped reading this host, so its present figures are not known."
    if latest and latest.read_at:
        return (FAILING, "The last reading failed, whole or in part.") if any(latest.errors.values()) else (CURRENT, "")
    if not servers.has_sql():
        return UNREAD, "Quarterdeck sends no SQL to the hosts, because `QUARTERDECK_CLICKHOUSE_SQL` is off."
    if not host.health:
        return UNREAD, "The host is not running."
    if observing.is_on():
        return UNREAD, "Quarterdeck only observes, and has no login on a host that it has not taken over."
    return UNREAD, "The first reading comes once the server is ready and admits Quarterdeck."


def _with_gaps(points: list[Tree]) -> list[Tree]:
    """Where nothing was read for a time, a point without figures keeps its neighbours from being joined."""
    found, lifetime = points[:1], store.lifetime()
    for before, point in pairwise(points):
        if point["at"] - before["at"] > lifetime:
            found.append({"at": before["at"] + lifetime, **dict.fromkeys(FIGURES)})
        found.append(point)
    return found
