"""Has the kernel kill this process before its lease runs out.

Checking a lease before a write is not enough: a process can be frozen between the check and the write, and thaw after
another has taken over. A kernel timer that sends SIGKILL needs no help from the process, and ends a stopped one too.
"""

import os
from functools import cache

from project.processes.watchdog import KillTimer

_is_supervised = False


def allow() -> None:
    """For processes that something starts again, and their forks. In any other, the rest of this does nothing."""
    global _is_supervised
    _is_supervised = True


def arm(at: float) -> None:
    """Replaces the earlier time. `at` is a `time.monotonic()`."""
    if _is_supervised:
        _timer(os.getpid()).set(at)


def disarm() -> None:
    if _is_supervised:
        _timer(os.getpid()).clear()


@cache
def _timer(pid: int) -> KillTimer:
    """A fork inherits no timer."""
    return KillTimer()
