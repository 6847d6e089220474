"""The latest reading of each host, and the few figures of which its page shows the past."""

import json
import zlib
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from project.storage.transactions import writing
from releases_app.installations.clickhouse.figures import Figures, Series
from releases_app.installations.models import Host, HostMetrics, HostPoint

Key = tuple[str, str, str]  # namespace, installation and StatefulSet
Packed = tuple[HostMetrics, HostPoint]

KEPT = timedelta(hours=6)
SLOWEST_READING_SECONDS = 30


def lifetime() -> timedelta:
    """How long a reading counts as current. By then the next has ended, even on a host that hangs."""
    return timedelta(seconds=settings.HOST_CHECK_INTERVAL + SLOWEST_READING_SECONDS)


def pack(labels: Mapping[str, str], began: datetime, found: Figures) -> Packed:
    """Figures with neither series nor errors leave the host unread."""
    latest = HostMetrics(current_until=began + lifetime(), labels=labels, errors=found.errors)
    latest.read_at = began if found.errors else None
    latest.series = zlib.compress(json.dumps(found.series, separators=(",", ":")).encode(), 1)
    return latest, HostPoint(at=began, **{name: value for name, value in found.point.items() if value < 2**63})


def series_of(latest: HostMetrics) -> list[Series]:
    return json.loads(zlib.decompress(latest.series)) if latest.series else []


def save(readings: Mapping[Key, Packed], followed: Mapping[tuple[str, str], Collection[str]]) -> set[Key]:
    """`followed` names all hosts that some installations still have metrics for. Returns those that are not known."""
    with writing() as now:
        for (namespace, name), stateful_sets in followed.items():
            own = HostMetrics.objects.filter(host__installation__namespace=namespace, host__installation__name=name)
            own.exclude(host__stateful_set__in=stateful_sets).delete()
        hosts = Host.objects.filter(stateful_set__in={key[2] for key in readings}).order_by()
        columns = ("installation__namespace", "installation__name", "stateful_set", "id")
        ids = {row[:3]: row[3] for row in hosts.values_list(*columns)}
        known = {ids[key]: packed for key, packed in readings.items() if key in ids}
        for host_id, (latest, point) in known.items():
            latest.host_id = point.host_id = host_id
        HostMetrics.objects.bulk_create(
            [latest for latest, _ in known.values()],
            update_conflicts=True,
            unique_fields=["host"],
            update_fields=["read_at", "current_until", "labels", "errors", "series"],
        )
        HostPoint.objects.bulk_create(point for _, point in known.values())
        HostPoint.objects.filter(at__lt=now - KEPT).delete()
    return readings.keys() - ids.keys()


def await_new_readings() -> None:
    """After Quarterdeck was away, its hosts count neither as up nor as down until they have been asked."""
    now = timezone.now()
    if (stale := HostMetrics.objects.filter(current_until__lte=now)).exists():
        with writing():
            stale.update(read_at=None, current_until=now + lifetime(), errors={}, series=b"")
