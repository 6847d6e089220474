"""How a loop shows other processes that it still comes round.

A loop beats from its own thread, so whatever blocks it also stops its pulse. Its parent reads the time from shared
memory and passes on the oldest. A beat in a thread that was given no pulse does nothing.
"""

import math
import multiprocessing
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_own = threading.local()  # a fork keeps that of the thread that made it


class Pulse:
    def __init__(self, *, is_resting: bool = False) -> None:
        self.at = multiprocessing.RawValue("d", math.inf if is_resting else time.monotonic())

    def age(self) -> float:
        return max(time.monotonic() - float(self.at.value), 0.0)


@contextmanager
def using(pulse: Pulse | None) -> Iterator[None]:
    """Makes it the pulse of this thread, and of the forks that it makes meanwhile."""
    before, _own.pulse = getattr(_own, "pulse", None), pulse
    try:
        yield
    finally:
        _own.pulse = before


def beat(also_for: Iterable[Pulse] = ()) -> None:
    _set(min([time.monotonic(), *(other.at.value for other in also_for)]))


def rest() -> None:
    """Nothing is expected until the next beat."""
    _set(math.inf)


@contextmanager
def resting() -> Iterator[None]:
    """For long work that has a deadline of its own."""
    rest()
    try:
        yield
    finally:
        beat()


def _set(at: float) -> None:
    if pulse := getattr(_own, "pulse", None):
        pulse.at.value = at
