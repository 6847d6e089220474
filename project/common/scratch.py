"""Temporary folders for charts and hook inputs. They hold values, so none may outlast a process that was killed.

A folder's maker holds a lock on it. Unlike a process id, that also means something to another container on this disk.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

PREFIX = "quarterdeck-scratch-"


@contextmanager
def folder() -> Iterator[Path]:
    _sweep_once(os.getpid())  # a worker that replaces a dead one may have no controller on its machine
    while True:
        with ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True)))
            with suppress(FileNotFoundError):
                stack.enter_context(_locked(path, fcntl.LOCK_SH))
            if path.exists():  # or a sweep came before the lock
                yield path
                return


def sweep() -> None:
    """Removes this user's folders whose process is gone."""
    with suppress(OSError):
        for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
            with suppress(OSError), _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                if path.stat().st_uid == os.geteuid():
                    shutil.rmtree(path, ignore_errors=True)


@cache
def _sweep_once(pid: int) -> None:
    sweep()


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
