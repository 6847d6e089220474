"""Decides which operations may start.

An operation takes all its lanes at once or none, so two can never wait for each other. It also stays behind older
operations that want the same lane, so a stream of shared holders cannot starve an exclusive one.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

EXCLUSIVE = True
SHARED = False


@dataclass(frozen=True)
class Claim:
    operation: int
    lanes: Mapping[str, bool]


def blockers(holding: Iterable[Claim], queued: Iterable[Claim]) -> dict[int, int | None]:
    """For each queued operation, one that it has to wait for, or None if it may start."""
    any_use: dict[str, int] = {}
    exclusive_use: dict[str, int] = {}

    def add(claim: Claim) -> None:
        for lane, exclusive in claim.lanes.items():
            any_use.setdefault(lane, claim.operation)
            if exclusive:
                exclusive_use.setdefault(lane, claim.operation)

    for claim in holding:
        add(claim)
    result = {}
    for claim in sorted(queued, key=lambda claim: claim.operation):
        conflicts = ((any_use if exclusive else exclusive_use).get(lane) for lane, exclusive in claim.lanes.items())
        result[claim.operation] = next((other for other in conflicts if other is not None), None)
        add(claim)
    return result
