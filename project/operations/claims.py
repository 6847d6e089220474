"""The two statements on lane claims that every operation needs. Each reads a few index entries for each lane."""

from collections.abc import Collection

from django.db import connection
from django.utils import timezone

from project.operations.lanes import SLOW_AFTER, Front

_FRONTS = """
WITH wanted (lane) AS (VALUES {lanes}), heads AS (
    SELECT lane,
        (SELECT MIN(place) FROM operations_claim c WHERE c.lane = wanted.lane) AS any_place,
        (SELECT MIN(place) FROM operations_claim c WHERE c.lane = wanted.lane AND c.is_exclusive = TRUE) AS sole_place
    FROM wanted
)
SELECT lane, any_place, CASE WHEN any_place < 0 AND sole_place > 0 AND EXISTS (
    SELECT 1 FROM operations_claim c
        JOIN operations_operation o ON o.id = c.operation_id
        JOIN operations_step s ON s.operation_id = c.operation_id
    WHERE c.lane = heads.lane AND c.place < 0
        AND o.cancelled_by = '' AND s.state IN ('running', 'waiting') AND s.started_at < %s
) THEN NULL ELSE sole_place END
FROM heads
"""
_RELEASE = """
DELETE FROM operations_claim WHERE operation_id = %s RETURNING lane, is_exclusive, EXISTS (
    SELECT 1 FROM operations_claim other WHERE other.lane = operations_claim.lane AND other.place > 0
)
"""


def fronts(lanes: Collection[str]) -> dict[str, Front]:
    if not lanes:
        return {}
    slow_since = connection.ops.adapt_datetimefield_value(timezone.now() - SLOW_AFTER)
    with connection.cursor() as cursor:
        cursor.execute(_FRONTS.format(lanes=", ".join(["(%s)"] * len(lanes))), [*lanes, slow_since])
        return {lane: Front(*places) for lane, *places in cursor.fetchall()}


def release(operation_id: int) -> list[tuple[str, bool]]:
    """Those of its lanes that others may be waiting for, each with whether its claim was exclusive."""
    with connection.cursor() as cursor:
        cursor.execute(_RELEASE, [operation_id])
        return [(lane, bool(is_exclusive)) for lane, is_exclusive, is_wanted in cursor.fetchall() if is_wanted]
