"""Keeps a restore or a key rotation apart from every running `serve`, whatever its roles."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import DatabaseError, connection

from project.common.errors import Conflict, Unavailable

if TYPE_CHECKING:
    import psycopg

_USE_LOCK = 0x51D1A
_LINGER_SECONDS = 3  # a session outlasts its program by a moment
# A `serve` loses its lock when PostgreSQL restarts, but its workers and its controller connect again.
# PgBouncer keeps sessions that no client holds: those it has reset, and those it has opened in advance.
_TAKE_IF_ALONE = """
    SELECT pg_try_advisory_lock(%s) AND NOT EXISTS (
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user
        AND backend_type = 'client backend' AND pid <> pg_backend_pid()
        AND NOT (state = 'idle' AND upper(query) IN ('DISCARD ALL', 'DISCARD ALL;', ''))
    )
"""
_IN_USE = "The database is in use. Stop every Quarterdeck that uses it, and try again."


@contextmanager
def shared() -> Iterator[None]:
    """Held for as long as `serve` runs. It waits for maintenance that is under way."""
    if connection.vendor == "sqlite":
        with (settings.DATA_DIR / "use.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            yield
    else:
        with closing(_own_session()) as session:
            session.execute("SELECT pg_advisory_lock_shared(%s)", [_USE_LOCK])
            yield


@contextmanager
def exclusive() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with (settings.DATA_DIR / "use.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(_IN_USE) from None
            yield
    else:
        connection.close()
        with closing(_own_session()) as session:
            deadline = time.monotonic() + _LINGER_SECONDS
            while session.execute(_TAKE_IF_ALONE, [_USE_LOCK]).fetchone() != (True,):
                if time.monotonic() > deadline:
                    raise Conflict(f"{_IN_USE} Any other session of this database user counts too.")
                time.sleep(0.1)
            yield


@contextmanager
def explaining_failure(consequence: str) -> Iterator[None]:
    try:
        yield
    except (DatabaseError, OSError) as error:
        raise Unavailable(f"{consequence}: {error}") from error


def lift_time_limits() -> None:
    """For the rest of a transaction that is long on purpose."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            for limit in ("idle_in_transaction_session_timeout", "statement_timeout", "lock_timeout"):
                cursor.execute(f"SET LOCAL {limit} = 0")


def _own_session() -> "psycopg.Connection[Any]":
    """Django's is closed before every fork, and would take the lock with it."""
    import psycopg  # slow to import, and of no use with SQLite

    from project.storage.postgresql import sessions

    sessions.require_own()
    try:
        session = sessions.apart()
        session.execute("SET statement_timeout = 0; SET lock_timeout = 0")
    except psycopg.Error as error:
        raise Unavailable(f"The database {connection.settings_dict['NAME']} cannot be used: {error}") from error
    return session
