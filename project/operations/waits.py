"""Works out what an operation waits behind, when somebody reads it. Storing that would make each finish touch all."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from django.conf import settings

from project.operations import claims, fairness, lanes
from project.operations.fairness import Seat


class Waits:
    """For the operations of one list. Both arguments are read only when needed, and then once for all."""

    def __init__(self, wanted_lanes: Iterable[str], running: Iterable[tuple[int, str, str, str]]) -> None:
        self._wanted_lanes = wanted_lanes
        self._running = running  # each with its pool, tier and share

    def for_lanes(self, operation: int, its_lanes: Mapping[str, bool]) -> str:
        blocker = lanes.blocker(operation, its_lanes, self._fronts)
        return f"Behind operation {blocker}, which needs the same lane." if blocker else ""

    def for_worker(self, pool: str, seat: Seat) -> str:
        taken = {operation: Seat(tier, share) for operation, its_pool, tier, share in self._running if its_pool == pool}
        holders = fairness.in_the_way(seat, taken, settings.WORKER_POOLS.get(pool, 1))
        held = f" It is held by operation{'s' * (len(holders) > 1)} {', '.join(map(str, holders))}."
        return f"Waiting for a free worker in the {pool} pool.{held if holders else ''}"

    @cached_property
    def _fronts(self) -> dict[str, lanes.Front]:
        return claims.fronts(set(self._wanted_lanes))
