"""A new connection has to parse the whole schema, which takes as long as ten queries. So a few are kept."""

import sqlite3
from contextlib import suppress
from functools import lru_cache
from typing import Any

from django.db.backends.sqlite3 import base

from project.storage.sqlite import turns

KEPT = 4
_LONGEST_REMEMBERED = 4000

_idle: list[sqlite3.Connection] | None = None


def keep_connections() -> None:
    """For the rest of this process, which must not fork afterwards."""
    global _idle
    _idle = []


class _Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: Any = None) -> str:
        if param_names is None and len(query) < _LONGEST_REMEMBERED:
            return _with_question_marks(query)
        return super().convert_query(query, param_names=param_names)


@lru_cache(maxsize=256)  # this takes longer than SQLite needs to answer
def _with_question_marks(query: str) -> str:
    return base.FORMAT_QMARK_REGEX.sub("?", query).replace("%%", "%")


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        with suppress(IndexError):
            kept = (_idle or []).pop()
            kept.execute(f"PRAGMA busy_timeout = {conn_params['timeout'] * 1000}")  # undoes `limit_waiting`
            return kept
        return super().get_new_connection(conn_params)

    def create_cursor(self, name: str | None = None) -> Any:
        return self.connection.cursor(factory=_Cursor)

    def _start_transaction_under_autocommit(self) -> None:
        begin = super()._start_transaction_under_autocommit  # type: ignore[misc]
        if (bell := self._bell()) is not None:
            had_errors = self.errors_occurred
            turns.take(self.connection, bell, begin)
            self.errors_occurred = had_errors  # a try in vain is no reason to throw the connection away
        else:
            begin()

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        turns.pass_on(self._bell())

    def _rollback(self) -> None:
        super()._rollback()  # type: ignore[misc]
        turns.pass_on(self._bell())

    def _bell(self) -> int | None:
        """Only for the processes that stay, so that a command leaves no pipe in the data folder."""
        return None if _idle is None else turns.bell_of(self.settings_dict["NAME"])

    def _close(self) -> None:
        is_clean = not (self.errors_occurred or self.in_atomic_block or self.connection.in_transaction)
        if is_clean and _idle is not None and len(_idle) < KEPT:
            _idle.append(self.connection)
        else:
            super()._close()  # type: ignore[misc]
