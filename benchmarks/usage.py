"""CPU time and memory of a process and all its descendants."""

from collections.abc import Callable
from contextlib import suppress

import psutil


def cpu_seconds(pid: int) -> float:
    """So far, including the children that have ended."""

    def spent(process: psutil.Process) -> float:
        times = process.cpu_times()
        return times.user + times.system + times.children_user + times.children_system

    return _total(pid, spent)


def pss_megabytes(pid: int) -> float:
    """Proportional set size: a page that several processes share counts once."""
    return _total(pid, lambda process: process.memory_full_info().pss) / 1e6


def _total(pid: int, figure: Callable[[psutil.Process], float]) -> float:
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += figure(process)
    return total
