"""One writer at a time, on either database.

SQLite works that way already. On PostgreSQL one advisory lock gives the same guarantees: a read followed by a write
cannot race, writers cannot deadlock, and ids follow commit order. So transactions stay short and hold no I/O.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.db import connection, transaction
from django.utils import timezone

_WRITE_LOCK = 0x51D0C


@contextmanager
def writing() -> Iterator[datetime]:
    """A transaction that excludes all others like it. Yields the database's time, which all hosts agree on."""
    with transaction.atomic(savepoint=False):
        if connection.vendor != "postgresql":
            yield timezone.now()
            return
        with connection.cursor() as cursor:
            cursor.execute("SELECT clock_timestamp() FROM pg_advisory_xact_lock(%s)", [_WRITE_LOCK])
            (now,) = cursor.fetchone()
        yield now


def storable(text: str, limit: int = 4000) -> str:
    """Text from another program, cut to size and without the NUL that PostgreSQL refuses."""
    text = text.replace("\0", "\ufffd").encode(errors="replace").decode()
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 + 5 :]}"
