"""Chart archives in the database, by digest."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import lru_cache
from types import MappingProxyType

from django.db.models import ProtectedError, QuerySet

from project.common.trees import Tree
from project.storage.prepared import prepared
from project.storage.transactions import writing
from releases_app.helm import charts
from releases_app.helm.models import ChartArchive
from releases_app.helm.records import Record
from releases_app.helm.sides import Side

# Longer than a plan lasts, so that a plan never outlives its chart.
UNUSED_KEPT_FOR = timedelta(days=2)
_RENEWED_AFTER = timedelta(hours=1)
DIGEST_LENGTH = 40

_lent: ContextVar[Mapping[str, charts.Chart]] = ContextVar("charts", default=MappingProxyType({}))


def digest_of(archive: bytes) -> str:
    return hashlib.sha256(archive).hexdigest()[:DIGEST_LENGTH]


@contextmanager
def lending(by_digest: Mapping[str, charts.Chart]) -> Iterator[None]:
    """`find` finds these too, so that a preview can do without storing them."""
    token = _lent.set(by_digest)
    try:
        yield
    finally:
        _lent.reset(token)


def keep(archive: bytes, source: str = "The download") -> str:
    """Returns its digest. What is not a chart is refused. It expires unless it is pinned."""
    charts.unpack(archive, source)
    keep_all({(digest := digest_of(archive)): archive})
    return digest


def keep_all(by_digest: Mapping[str, bytes]) -> None:
    """For archives that are known to be charts."""
    with writing() as now:
        ChartArchive.objects.bulk_create(
            ChartArchive(
                digest=new, content=base64.b64encode(by_digest[new]).decode(), expires_at=now + UNUSED_KEPT_FOR
            )
            for new in by_digest.keys() - renew(*by_digest)
        )


def renew(*digests: str) -> set[str]:
    """Puts off their expiry. Returns those that are still there."""
    kept = ChartArchive.objects.filter(digest__in=digests)
    with writing() as now:
        kept.filter(expires_at__lt=now + UNUSED_KEPT_FOR - _RENEWED_AFTER).update(expires_at=now + UNUSED_KEPT_FOR)
        return set(kept.values_list("digest", flat=True))


def pin(*digests: str) -> None:
    """Keeps them for good."""
    with writing():
        ChartArchive.objects.filter(digest__in=digests, expires_at__isnull=False).update(expires_at=None)


def prune() -> None:
    for digest in list(ChartArchive.objects.filter(expires_at__isnull=False).values_list("digest", flat=True)):
        with writing() as now, suppress(ProtectedError):  # a module's dependency
            ChartArchive.objects.filter(digest=digest, expires_at__lt=now).only("digest").delete()


def find(digest: str) -> charts.Chart | None:
    if lent := _lent.get().get(digest):
        return lent
    kept = _content(digest)
    return charts.unpack(base64.b64decode(kept[0]), "The kept chart") if kept else None


@prepared
def _content(digest: str) -> QuerySet[ChartArchive, str]:
    return ChartArchive.objects.filter(digest=digest).values_list("content", flat=True)


def side_of(record: Record | None) -> Side:
    if not record:
        return Side()
    # Helm's record lacks the defaults of a subchart that Chart.yaml does not list. They are in the chart that was kept.
    kept = _defaults(record.kept_chart) if record.kept_chart and "/charts/" in record.manifest else ()
    defaults = [record.defaults, *kept]
    return Side(record.objects, record.values, record.hooks, defaults, record.header.name, secrets=record.hidden_values)


@lru_cache(maxsize=32)
def _defaults(digest: str) -> list[Tree]:
    return chart.defaults if (chart := find(digest)) else []
