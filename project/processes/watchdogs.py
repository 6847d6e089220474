"""Finds a watchdog for each run. Starting one takes a third as long as a short run of Helm, so they can be kept."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from project.processes import open_files, watchdog

NEEDED_TO_START = ("LD_LIBRARY_PATH",)


class _Watchdog:
    def __init__(self, grace: float, descriptors: Sequence[int]) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            try:
                self._send(grace, descriptors)  # first, so that it never idles before this run
                self.process = subprocess.Popen(
                    [sys.executable, "-I", "-S", watchdog.__file__],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    env={name: os.environ[name] for name in NEEDED_TO_START if name in os.environ},
                    start_new_session=True,
                )
            except BaseException:
                self._socket.close()
                raise
        open_files.restore_limit(self.process.pid)
        if _idle is not None:
            threading.Thread(target=self._collect, args=[_idle], name="watchdog", daemon=True).start()

    def takes(self, grace: float, descriptors: Sequence[int]) -> bool:
        """False if it has ended, or is about to."""
        with suppress(ConnectionError):
            self._send(grace, descriptors)
            return True
        return False

    def end(self) -> None:
        self._socket.close()
        self.process.wait()

    def _send(self, grace: float, descriptors: Sequence[int]) -> None:
        socket.send_fds(self._socket, [b"%f" % grace], descriptors)

    def _collect(self, idle: "list[_Watchdog]") -> None:
        self.process.wait()
        with suppress(ValueError):  # whoever has taken it from the list ends it
            idle.remove(self)
            self.end()


_idle: list[_Watchdog] | None = None


def keep_watchdogs() -> None:
    """For the rest of this process, which must not fork or change its folder afterwards."""
    global _idle
    _idle = []


@contextmanager
def guarding(grace: float, descriptors: Sequence[int]) -> Iterator[int]:
    """The id of a watchdog that has been handed this run. It gets another only if this one went as it should."""
    chosen = _kept(grace, descriptors) or _Watchdog(grace, descriptors)
    try:
        yield chosen.process.pid
    except BaseException:
        chosen.end()
        raise
    if _idle is None:
        chosen.end()
    else:
        _idle.append(chosen)


def _kept(grace: float, descriptors: Sequence[int]) -> _Watchdog | None:
    """The latest, so that those which only a burst has needed run out."""
    with suppress(IndexError):
        while not (kept := (_idle or []).pop()).takes(grace, descriptors):
            kept.end()
        return kept
    return None
