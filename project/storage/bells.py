"""Wakes other processes when a transaction commits, so that nobody polls.

A bell carries nothing and may be missed: a listener rereads the database when it rings, and also after a timeout.
PostgreSQL has NOTIFY for this. With SQLite all processes share a folder, in which each listener keeps a FIFO.
"""

import errno
import os
import time
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from django.conf import settings
from django.db import Error, connection, connections, transaction

from project.processes.watchdog import readable
from project.storage.transactions import Turn, gather, is_writing


class Listener(Protocol):
    def wait(self, timeout: float) -> None:
        """Returns once the bell has rung since the last call, or after the timeout."""

    def close(self) -> None: ...


def ring(bell: str) -> None:
    """Once for each transaction, however often it is asked."""
    if is_writing():
        gather(_ring, bell, turn=Turn.BELLS)
    else:
        _ring([bell])


def _ring(bells: list[str]) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_notify('quarterdeck_' || bell, '') FROM unnest(%s::text[]) bell", [bells])
    else:
        for bell in bells:
            transaction.on_commit(partial(_ring_fifos, bell), robust=False)


def listen(bell: str) -> Listener:
    return _Notifications(bell) if connection.vendor == "postgresql" else _Fifo(bell)


def _folder(bell: str) -> Path:
    return Path(settings.DATA_DIR) / "run" / bell


def _ring_fifos(bell: str) -> None:
    try:
        with os.scandir(_folder(bell)) as entries:
            fifos = [entry.path for entry in entries if entry.name.endswith(".fifo")]
    except OSError:  # as when nobody has listened yet
        return
    for fifo in fifos:
        try:
            descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:  # its listener is dead
                Path(fifo).unlink(missing_ok=True)
            continue
        with suppress(OSError):  # full, so it is ringing already
            os.write(descriptor, b"!")
        os.close(descriptor)


class _Fifo:
    def __init__(self, bell: str) -> None:
        draft = _folder(bell) / uuid.uuid4().hex
        draft.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(draft, 0o600)
        self._descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        # Named only once it is open, or a ringer would take it for a dead one.
        self._path = draft.rename(draft.with_suffix(".fifo"))

    def wait(self, timeout: float) -> None:
        if readable([self._descriptor], timeout):
            os.read(self._descriptor, 1 << 16)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)


class _Notifications:
    def __init__(self, bell: str) -> None:
        self._bell = bell
        self._database: Any = None

    def wait(self, timeout: float) -> None:
        try:
            if self._database is None:
                self._connect()
                return  # it may have rung while nobody listened
            with self._database.wrap_database_errors:
                list(self._database.connection.notifies(timeout=timeout, stop_after=1))
        except Error:
            self.close()
            time.sleep(min(timeout, 1))

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _connect(self) -> None:
        self._database = connections.create_connection("default")
        self._database.keeps_session = True
        self._database.inc_thread_sharing()
        with self._database.cursor() as cursor:
            cursor.execute(f'LISTEN "quarterdeck_{self._bell}"')
