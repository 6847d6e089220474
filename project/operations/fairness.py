"""Decides who gets a worker.

A pool's size bounds its ordinary work. Remedies and brief steps each have as many seats again, for which the pool
forks spare workers, so nothing that hangs in one tier holds up another. No one module or namespace gets all the seats
of a tier.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple


class Tier(StrEnum):
    WORK = "work"
    REMEDY = "remedy"  # ends or undoes other work
    BRIEF = "brief"


class Seat(NamedTuple):
    tier: str
    share: str  # whose work it is: a module, or a cluster and namespace


def seats(tier: str, size: int) -> int:
    return size if tier == Tier.WORK else max(size, 2)


def most_workers(size: int) -> int:
    return sum(seats(tier, size) for tier in Tier)


def is_full(tier: str, taken: Mapping[int, Seat], size: int) -> bool:
    return sum(seat.tier == tier for seat in taken.values()) >= seats(tier, size)


def in_the_way(wanted: Seat, taken: Mapping[int, Seat], size: int) -> list[int]:
    """The operations in `taken`, of which one has to end before there is such a seat. Empty if there is one now."""
    if is_full(wanted.tier, taken, size):
        return sorted(operation for operation, seat in taken.items() if seat.tier == wanted.tier)
    alike = sorted(operation for operation, seat in taken.items() if seat == wanted)
    return alike if len(alike) >= max(seats(wanted.tier, size) - 1, 1) else []
