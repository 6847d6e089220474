"""What the processes of one pool share. The pool sets it before it forks them."""

import mmap
import os
import time
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from project.operations import fairness
from project.operations.fairness import Seat

_CELL_BYTES = 2048


class Seats:
    """Who works on what, in shared memory. Seats are taken only under the database's write lock, so none is lost."""

    def __init__(self, count: int) -> None:
        self._memory = mmap.mmap(-1, count * _CELL_BYTES)
        self._starts = range(0, count * _CELL_BYTES, _CELL_BYTES)

    def taken(self) -> dict[int, Seat]:
        return {int(operation): Seat(tier, share) for _, operation, tier, share in self._cells().values()}

    def take(self, operation: int, seat: Seat) -> None:
        start = next(start for start in self._starts if not self._memory[start])
        text = f"{os.getpid()} {operation} {seat.tier} {seat.share}\0".encode()
        self._memory[start + 1 : start + 1 + len(text)] = text
        self._memory[start] = 1  # last, so that nobody reads half of it

    def leave(self, pid: int | None, operation: int | None) -> None:
        """None stands for any."""
        for start, (holder, its_operation, *_) in self._cells().items():
            if pid in (None, int(holder)) and operation in (None, int(its_operation)):
                self._memory[start] = 0

    def _cells(self) -> dict[int, list[str]]:
        cells = {start: self._memory[start : start + _CELL_BYTES] for start in self._starts if self._memory[start]}
        return {start: cell[1:].partition(b"\0")[0].decode().split(" ", 3) for start, cell in cells.items() if cell[0]}


@dataclass
class Membership:
    pool: str = ""
    stop_by: Any = None  # shared memory; once not zero, the `time.monotonic()` by which steps must have ended
    seats: Seats = field(default_factory=lambda: Seats(fairness.most_workers(max(settings.WORKER_POOLS.values()))))

    def is_draining(self) -> bool:
        return bool(self.stop_by is not None and self.stop_by.value)

    def must_stop(self) -> bool:
        return self.is_draining() and bool(time.monotonic() > self.stop_by.value)
