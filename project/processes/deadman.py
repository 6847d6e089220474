"""Has the kernel kill this process before its lease runs out.

Checking a lease before a write is not enough: a process can be frozen between the check and the write, and thaw after
another has taken over. A kernel timer that sends SIGKILL needs no help from the process, and ends a stopped one too.
"""

import mmap
import os
import struct
import time
from functools import cache

from project.processes.watchdog import KillTimer


class Fuse:
    """The set time, in shared memory, so that the parent can tell this death from any other SIGKILL."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 8)

    def set(self, at: float) -> None:
        struct.pack_into("d", self._memory, 0, at)

    def why(self) -> str:
        """Empty unless the time has come."""
        if not 0 < struct.unpack_from("d", self._memory)[0] <= time.monotonic():
            return ""
        return (
            "It did not renew its lease in time, and must not outlive it. It was starved or stopped, or the database "
            f"was away. The load average is {os.getloadavg()[0]:.0f}, on {len(os.sched_getaffinity(0))} cores."
        )


_fuse: Fuse | None = None


def allow(fuse: Fuse) -> None:
    """For processes that something starts again, and their forks. In any other, the rest of this does nothing."""
    global _fuse
    _fuse = fuse


def arm(at: float) -> None:
    """Replaces the earlier time. `at` is a `time.monotonic()`."""
    if _fuse:
        _timer(os.getpid()).set(at)
        _fuse.set(at)


def disarm() -> None:
    if _fuse:
        _timer(os.getpid()).clear()
        _fuse.set(0)


@cache
def _timer(pid: int) -> KillTimer:
    """A fork inherits no timer."""
    return KillTimer()
