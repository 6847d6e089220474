"""Decides which operations may start.

An operation takes all its lanes at once or none, so two can never wait for each other. It also stays behind older
operations that want the same lane, so a stream of shared holders cannot starve an exclusive one. But while a
shared holder is slow, other shared claims may pass: queueing them would let one hung hook stop everything.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

EXCLUSIVE = True
SHARED = False


@dataclass(frozen=True)
class Claim:
    operation: int
    lanes: Mapping[str, bool]
    is_slow: bool = False


def blockers(holding: Iterable[Claim], queued: Iterable[Claim]) -> dict[int, int | None]:
    """For each queued operation, one that it has to wait for, or None if it may start."""
    any_use: dict[str, int] = {}
    exclusive_use: dict[str, int] = {}

    passable: set[str] = set()

    def add(claim: Claim) -> None:
        for lane, exclusive in claim.lanes.items():
            any_use.setdefault(lane, claim.operation)
            if exclusive and lane not in passable:
                exclusive_use.setdefault(lane, claim.operation)

    for claim in holding:
        add(claim)
        passable |= {lane for lane, exclusive in claim.lanes.items() if claim.is_slow and not exclusive}
    result = {}
    for claim in sorted(queued, key=lambda claim: claim.operation):
        conflicts = ((any_use if exclusive else exclusive_use).get(lane) for lane, exclusive in claim.lanes.items())
        result[claim.operation] = next((other for other in conflicts if other is not None), None)
        add(claim)
    return result
