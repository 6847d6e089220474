"""Wakes a waiting writer as soon as the write lock is free.

SQLite would have it sleep for up to 100 ms between tries, while the lock is free most of that time. The lock is still
SQLite's own, so a ring that is lost, or a writer that never rings, only delays.
"""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.db import OperationalError

from project.processes.watchdog import readable

LOOK_AGAIN_SECONDS = 0.05
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY)


@cache
def bell_of(database: str | Path) -> int | None:
    """One named pipe for all writers. None where there can be none."""
    path = Path(database).parent / "run" / "write-lock.fifo"
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK) if path.is_fifo() else None
    return None


def take(connection: sqlite3.Connection, bell: int, begin: Callable[[], None]) -> None:
    """Calls `begin` until it gets the lock, for as long as the connection's own timeout allows."""
    (milliseconds,) = connection.execute("PRAGMA busy_timeout").fetchone()
    give_up_at = time.monotonic() + milliseconds / 1000
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                begin()
                return
            except OperationalError as error:
                is_busy = getattr(error.__cause__, "sqlite_errorcode", 0) in _PASSING
                if not is_busy or (left := give_up_at - time.monotonic()) <= 0:
                    raise
            _wait(bell, time.monotonic() + min(left, LOOK_AGAIN_SECONDS))
    finally:
        connection.execute(f"PRAGMA busy_timeout = {milliseconds}")


def pass_on(bell: int | None) -> None:
    if bell is not None:
        with suppress(BlockingIOError):  # full, so it is ringing already
            os.write(bell, b"!")


def _wait(bell: int, until: float) -> None:
    """Only one waiter gets a ring. Whoever then has the lock rings again."""
    while readable([bell], until - time.monotonic()):
        with suppress(BlockingIOError):
            os.read(bell, 1 << 16)
            return
