from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper
from psycopg.pq import TransactionStatus

from project.processes.watchdog import readable
from project.storage import lending
from project.storage.postgresql import sessions

_IDLE_LIMIT = "idle_in_transaction_session_timeout"


class DatabaseWrapper(base.DatabaseWrapper):
    keeps_session = False  # for LISTEN, which a borrowed connection would lose

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._lender: lending.Lender | None = None  # of the present connection
        self._users: set[object] = set()  # open cursors, and calls that are under way

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if self.keeps_session or not lending.lender:
            return self._open(conn_params)
        # An idle session that has something to say is being ended, as by a restart of the server.
        lent = lending.lender.lend(partial(self._open, conn_params), lambda idle: not readable([idle.fileno()], 0))
        self._lender = lending.lender
        return lent

    def _open(self, parameters: dict[str, Any]) -> Any:
        session = super().get_new_connection(parameters)
        # A frozen process must not keep the write lock for so long that others lose their leases. This is no
        # start-up option, because PgBouncer refuses those.
        is_chosen = _IDLE_LIMIT in parameters.get("options", "")
        statement = "SELECT" if is_chosen else f"SET {_IDLE_LIMIT} = '5s'"
        sessions.first_statement(session, statement, sessions.patience(parameters))
        return session

    def get_autocommit(self) -> bool:
        """Django would connect just to answer this."""
        return True if lending.lender and self.connection is None else super().get_autocommit()

    def set_autocommit(self, *arguments: Any, **options: Any) -> None:
        """A transaction begins and ends here."""
        with self._in_use():
            super().set_autocommit(*arguments, **options)

    def connect(self) -> None:
        self._users.add(user := object())
        try:
            super().connect()
        finally:
            self._users.discard(user)  # whoever connects is about to use it

    def _cursor(self, name: str | None = None) -> CursorWrapper:
        with self._in_use():
            cursor: CursorWrapper = super()._cursor(name)  # type: ignore[misc]
            if self._lender:
                self._users.add(cursor)
            return cursor

    def make_cursor(self, cursor: Any) -> CursorWrapper:
        return _Cursor(cursor, self) if self._lender else super().make_cursor(cursor)

    def done_with(self, user: object) -> None:
        self._users.discard(user)
        if self._lender and not self._users and self.autocommit and not self.in_atomic_block:
            self.close()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._users.add(user := object())
        try:
            yield
        finally:
            self.done_with(user)

    def _close(self) -> None:
        if not (lender := self._lender):
            super()._close()  # type: ignore[misc]
            return
        self._lender, cursors = None, {each for each in self._users if isinstance(each, CursorWrapper)}
        self._users -= cursors
        try:
            if cursors or self.in_atomic_block or self.connection.pgconn.transaction_status != TransactionStatus.IDLE:
                self.connection.close()
        finally:
            lender.take_back(self.connection)


class _Cursor(CursorWrapper):
    def close(self) -> None:
        try:
            self.cursor.close()
        finally:
            self.db.done_with(self)
