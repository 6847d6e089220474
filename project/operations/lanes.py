"""Decides which operations may start.

An operation takes all its lanes at once or none, so two can never wait for each other. It also stays behind older
operations that want the same lane, so a stream of shared holders cannot starve an exclusive one. But while a
shared holder is slow, other shared claims may pass: queueing them would let one hung hook stop everything.

A claim's *place* in its lane is its operation's id, negated once it holds the lane. Lower places come first.
"""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

EXCLUSIVE = True
SHARED = False
SLOW_AFTER = timedelta(seconds=10)  # in one step


class Front(NamedTuple):
    """The places at the head of a lane. They are all that it takes to decide about any claim on it."""

    first: int | None
    exclusive: int | None  # the first that shared claims have to stay behind


def blocker(operation: int | None, lanes: Mapping[str, bool], fronts: Mapping[str, Front]) -> int | None:
    """An operation that this one has to wait for, or None if it may start. One without an id yet is the newest."""
    ahead = (fronts[lane].first if is_exclusive else fronts[lane].exclusive for lane, is_exclusive in lanes.items())
    return next((abs(place) for place in ahead if place and place < (operation or math.inf)), None)
