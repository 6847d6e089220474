"""Opening a session. Behind a pooler, a connection is not yet one, and may never be one of its own."""

from contextlib import closing
from functools import cache
from typing import Any

import psycopg
from django.db import connection

from project.common.errors import Unavailable
from project.processes.watchdog import readable

Session = psycopg.Connection[Any]

_WHO = "SELECT pg_backend_pid()"


def first_statement(session: Session, statement: str, seconds: float) -> None:
    """A pooler accepts every client, and then keeps it waiting in silence until a session is free."""
    try:
        session.pgconn.send_query(statement.encode())
        if not readable([session.fileno()], seconds):
            raise psycopg.OperationalError(
                f"It accepted the connection, but gave no answer within {seconds:g} s. "
                "If it is behind a pooler, see whether the pool is full."
            )
        for result in list(iter(session.pgconn.get_result, None)):
            if result.error_message:
                raise psycopg.OperationalError(result.error_message.decode(errors="replace").strip())
    except BaseException:
        session.close()
        raise


def patience(parameters: dict[str, Any]) -> float:
    """For libpq, a `connect_timeout` of 0 means no limit."""
    return max(float(parameters.get("connect_timeout") or 0), 0) or 86_400


def apart() -> Session:
    """One that Django does not know, and so does not close before a fork."""
    parameters = connection.get_connection_params()
    session = psycopg.connect(**parameters, autocommit=True)
    first_statement(session, _WHO, patience(parameters))
    return session


@cache
def require_own() -> None:
    """A pooler in transaction or statement mode gives two clients the same session, or one client several."""
    try:
        with closing(apart()) as one, closing(apart()) as other:
            first, again, others = (each.execute(_WHO).fetchone() for each in (one, one, other))
    except psycopg.Error as error:
        raise Unavailable(f"The database {connection.settings_dict['NAME']} cannot be used: {error}") from error
    if first != again or first == others:
        raise Unavailable(
            "DATABASE_URL leads to a pooler that shares sessions between clients, as PgBouncer does in transaction "
            "mode. Quarterdeck's locks and LISTEN need a session each. Set pool_mode=session for this database, "
            "or connect to PostgreSQL itself."
        )
