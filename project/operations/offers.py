"""Operations that wait for a worker. Their rows are the queue, so no broker has to be durable."""

import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet

from project.operations import fairness
from project.operations.fairness import Seat
from project.operations.models import Operation, OperationQuerySet
from project.storage.prepared import prepared

_PAGE = 16
_TAKE = """
UPDATE operations_operation
SET state = 'running', runs_in = pool, pool = '', woken = FALSE,
    worker = %s, lease = %s, lease_until = %s, started_at = COALESCE(started_at, %s)
WHERE id = %s AND pool = %s AND lease IS NULL
"""


def _offered(pool: str) -> OperationQuerySet:
    return Operation.objects.filter(pool=pool).order_by("offered_at", "id")


def _page(offered: OperationQuerySet) -> QuerySet[Operation, tuple[int, datetime | None, str, str]]:
    return offered.values_list("id", "offered_at", "tier", "share")[:_PAGE]


_first_page = prepared(lambda pool: _page(_offered(pool)))
_take = prepared(Operation.objects.all, _TAKE)


def due(pool: str, seated: Mapping[int, Seat]) -> Iterator[tuple[int, datetime | None]]:
    """Those that would get a seat now, oldest first. Each comes with the time at which it was offered."""
    size, taken = settings.WORKER_POOLS[pool], dict(seated)
    page, offered = _first_page(pool), None
    while True:
        for operation, offered_at, tier, share in page:
            if not fairness.in_the_way(Seat(tier, share), taken, size):
                taken[operation] = Seat(tier, share)
                yield operation, offered_at
        if len(page) < _PAGE:
            return
        offered = (_offered(pool) if offered is None else offered).exclude(id__in=[row[0] for row in page])
        for seat in set(taken.values()):
            if fairness.is_full(seat.tier, taken, size):
                offered = offered.exclude(tier=seat.tier)
            elif fairness.in_the_way(seat, taken, size):
                offered = offered.exclude(tier=seat.tier, share=seat.share)
        page = list(_page(offered))


def take(operation_id: int, pool: str, worker: str, now: datetime) -> Operation | None:
    """Gives it a lease, unless another worker was quicker or it is no longer offered."""
    lease = Operation._meta.get_field("lease").get_db_prep_value(uuid.uuid4(), connection)
    until = now + timedelta(seconds=settings.LEASE_SECONDS)
    taken = _take(worker, lease, until, now, operation_id, pool)
    return taken[0] if taken else None
