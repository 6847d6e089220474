"""One writer at a time, on either database.

SQLite works that way already. On PostgreSQL one advisory lock gives the same guarantees: a read followed by a write
cannot race, writers cannot deadlock, and ids follow commit order. So transactions stay short and hold no I/O.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Any, TypeVar

from django.db import connection, transaction
from django.utils import timezone

_WRITE_LOCK = 0x51D0C

Item = TypeVar("Item", bound=Hashable)


class Turn(IntEnum):
    """The order at a transaction's end. What comes earlier may gather more for what comes later."""

    WORK = 1
    FEED = 2
    BELLS = 3


@dataclass
class _Unit:
    began_at: datetime
    began: float = field(default_factory=time.monotonic)
    gathered: dict[tuple[Turn, Callable[[list[Any]], None]], dict[Any, None]] = field(default_factory=dict)
    has_savepoint: bool = False


class _Current(threading.local):
    unit: _Unit | None = None


_current = _Current()


@contextmanager
def writing() -> Iterator[datetime]:
    """A transaction that excludes all others like it. Yields the database's time, which all hosts agree on."""
    with transaction.atomic(savepoint=False):
        if unit := _current.unit:
            yield unit.began_at + timedelta(seconds=time.monotonic() - unit.began)
            return
        try:
            _current.unit = unit = _Unit(_lock())
            yield unit.began_at
            while unit.gathered and not connection.needs_rollback:
                _, action = key = min(unit.gathered, key=lambda key: key[0])
                action(list(unit.gathered.pop(key)))
        finally:
            _current.unit = None


def _lock() -> datetime:
    if connection.vendor != "postgresql":
        return timezone.now()
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp() FROM pg_advisory_xact_lock(%s)", [_WRITE_LOCK])
        now: datetime = cursor.fetchone()[0]
    return now


def is_writing() -> bool:
    return _current.unit is not None


def gather(action: Callable[[list[Item]], None], *items: Item, turn: Turn = Turn.WORK) -> None:
    """Calls `action` as the transaction ends: once, with each item that was gathered for it."""
    with writing():
        assert _current.unit
        if items:
            _current.unit.gathered.setdefault((turn, action), {}).update(dict.fromkeys(items))


@contextmanager
def isolated() -> Iterator[None]:
    """A part of a transaction that can fail without the rest."""
    unit = _current.unit
    assert unit
    point, is_first, unit.has_savepoint = connection.savepoint(), not unit.has_savepoint, True
    try:
        yield
    except Exception:
        connection.needs_rollback = False
        connection.savepoint_rollback(str(point))
        raise
    if not is_first:  # the commit releases the first, which saves most transactions a statement
        connection.savepoint_commit(str(point))


def limit_waiting(seconds: float) -> None:
    """From now on this thread's connection gives up on the lock that soon, with an `OperationalError`."""
    setting = "SET lock_timeout" if connection.vendor == "postgresql" else "PRAGMA busy_timeout"
    with connection.cursor() as cursor:
        cursor.execute(f"{setting} = {seconds * 1000:.0f}")


def storable(text: str, limit: int = 4000) -> str:
    """Text from another program, cut to size and without the NUL that PostgreSQL refuses."""
    text = text.replace("\0", "\ufffd").encode(errors="replace").decode()
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 + 5 :]}"
