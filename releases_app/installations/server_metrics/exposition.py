"""`chi_clickhouse_*` as Prometheus reads it, from the stored readings alone.

Written here because the client library adds `_total` to every counter, and is too slow for 200,000 series.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from django.conf import settings
from django.utils import timezone

from project.accounts import scopes
from project.accounts.roles import Actor
from project.common.errors import Unavailable
from project.runtime.models import Instance
from releases_app.installations.clickhouse.figures import COUNTERS, FETCH_TYPES, LABELS, Series
from releases_app.installations.models import TOPIC, HostMetrics
from releases_app.installations.server_metrics import store

PREFIX = "chi_clickhouse_"
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def families(actor: Actor | None) -> Iterator[str]:
    """Of the hosts that the actor reaches, or of all."""
    lines: dict[str, list[str]] = defaultdict(list)
    if TOPIC in settings.CONTROLLERS:
        _require_reader()
        rows = HostMetrics.objects.order_by("host")
        now = timezone.now()
        for latest in scopes.narrow(rows, actor, None, "host__installation__namespace") if actor else rows:
            _add(lines, latest.labels, _series(latest, is_current=latest.current_until > now))
    return (_family(name, lines.pop(name)) for name in sorted(lines))


def _require_reader() -> None:
    """When Quarterdeck itself is not reading, the scrape fails, so that the alert does not blame the servers."""
    now = timezone.now()
    if not HostMetrics.objects.filter(current_until__lte=now).exists():
        return
    if not Instance.objects.filter(controller_until__gt=now).exists():
        raise Unavailable("The ClickHouse servers are not being read, because no controller is running.")
    if not HostMetrics.objects.filter(current_until__gt=now).exists():
        raise Unavailable("The controller is not reading the ClickHouse servers. Its log may say why.")


def _series(latest: HostMetrics, *, is_current: bool) -> list[Series]:
    failed = (
        {each: bool(why) for each, why in latest.errors.items()} if is_current else dict.fromkeys(FETCH_TYPES, True)
    )
    fetches = [("metric_fetch_errors", str(int(has_failed)), each) for each, has_failed in failed.items()]
    return [*fetches, *(store.series_of(latest) if is_current else ())]


def _add(lines: dict[str, list[str]], labels: Mapping[str, str], series: list[Series]) -> None:
    @cache
    def spelt(names: tuple[str, ...], *values: str) -> str:
        every = {**labels, **dict(zip(names, values, strict=True))}
        return "{" + ",".join(f'{name}="{text.translate(_ESCAPES)}"' for name, text in sorted(every.items())) + "} "

    plain = spelt(())
    for name, value, *own in series:
        lines[name] += (spelt(LABELS[name], *own) if own else plain, value)


def _family(name: str, pieces: list[str]) -> str:
    """`pieces` are labels and values in turn. Joining them only now keeps one copy of each host's labels."""
    full, kind = PREFIX + name, "counter" if name.startswith(COUNTERS) else "gauge"
    samples = (f"{full}{labels}{value}\n" for labels, value in zip(pieces[::2], pieces[1::2], strict=True))
    return f"# TYPE {full} {kind}\n{''.join(samples)}"
