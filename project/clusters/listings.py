"""Listings take turns, so that a hundred clusters that are read at once cost what a few do.

Changes take no turn. A listing whose cluster keeps it waiting gives up its own, so a dead cluster holds up no other.
"""

import math
import threading
import time
from collections.abc import Iterator
from typing import TypeVar

# Each holds two pages, and the process keeps most of the memory that it once took.
AT_ONCE = 8
PATIENCE_SECONDS = 0.5

Page = TypeVar("Page")

# Held while a page is worked into the database, and never while a cluster is asked. More threads at that work would be
# no faster, and would keep changes and the controller's lease from the interpreter and the database.
storing = threading.Lock()

_room = threading.Condition()
_turns: dict[object, float] = {}  # until when each counts


def in_turn(pages: Iterator[Page]) -> Iterator[Page]:
    """`pages` must ask for nothing before it is read."""
    with _room:
        while sum(until > time.monotonic() for until in _turns.copy().values()) >= AT_ONCE:
            _room.wait(PATIENCE_SECONDS)
        _turns[pages] = time.monotonic() + PATIENCE_SECONDS
    try:
        for page in pages:
            _turns[pages] = math.inf
            yield page
            _turns[pages] = time.monotonic() + PATIENCE_SECONDS
    finally:
        with _room:
            del _turns[pages]
            _room.notify()
