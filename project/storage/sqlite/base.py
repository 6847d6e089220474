"""A new connection has to parse the whole schema, which takes as long as ten queries. So a few are kept."""

import sqlite3
from contextlib import suppress
from typing import Any

from django.db.backends.sqlite3 import base

KEPT = 4

_idle: list[sqlite3.Connection] | None = None


def keep_connections() -> None:
    """For the rest of this process, which must not fork afterwards."""
    global _idle
    _idle = []


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        with suppress(IndexError):
            kept = (_idle or []).pop()
            kept.execute(f"PRAGMA busy_timeout = {conn_params['timeout'] * 1000}")  # undoes `limit_waiting`
            return kept
        return super().get_new_connection(conn_params)

    def _close(self) -> None:
        is_clean = not (self.errors_occurred or self.in_atomic_block or self.connection.in_transaction)
        if is_clean and _idle is not None and len(_idle) < KEPT:
            _idle.append(self.connection)
        else:
            super()._close()  # type: ignore[misc]
