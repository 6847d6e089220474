"""Ends children that stay stopped, so that their parent replaces them.

A stopped process does no work, and if it was inside a transaction it keeps all others from writing.
"""

import logging
import os
import signal
import time
from collections.abc import Mapping

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0


class FrozenChildren:
    def __init__(self) -> None:
        self.since: dict[int, float] = {}

    def end_overdue(self, names: Mapping[int, str]) -> list[int]:
        """Takes the name of each child by its id, and returns the ids of those that it killed."""
        now = time.monotonic()
        self.since = {pid: self.since.get(pid, now) for pid in names if _is_stopped(pid)}
        overdue = [pid for pid, since in self.since.items() if now - since >= PATIENCE_SECONDS]
        for pid in overdue:
            log.error("The %s process %d has been frozen for %g s and is ended.", names[pid], pid, PATIENCE_SECONDS)
            os.kill(pid, signal.SIGKILL)
        return overdue


def _is_stopped(pid: int) -> bool:
    try:
        return os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:  # it has ended
        return False
