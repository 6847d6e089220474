"""Writers that wait for SQLite's lock."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from django.db import OperationalError, connection

from project.storage.sqlite import base as sqlite
from project.storage.sqlite import turns
from tests.support.waiting import eventually

pytestmark = pytest.mark.django_db
PATIENCE_SECONDS = 20


@pytest.fixture
def connect(monkeypatch, tmp_path):
    def connected(timeout=1000):
        options = {"NAME": tmp_path / "database", "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": timeout}}
        own = sqlite.DatabaseWrapper({**connection.settings_dict, **options}, "own")
        own.inc_thread_sharing()
        own.ensure_connection()
        connections.callback(own.connection.close)
        return own

    monkeypatch.setattr(sqlite, "_idle", [])
    with ExitStack() as connections:
        yield connected


def begin(own):
    own.set_autocommit(False, force_begin_transaction_with_broken_autocommit=True)


def blocked(own, pool):
    """Its future, once it has tried in vain."""
    tried = []
    own.connection.set_trace_callback(tried.append)
    beginning = pool.submit(begin, own)
    eventually(lambda: tried.count("BEGIN IMMEDIATE") > 1)
    return beginning


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_the_end_of_each_transaction_lets_the_next_writer_in(connect, monkeypatch, end):
    monkeypatch.setattr(turns, "LOOK_AGAIN_SECONDS", 2 * PATIENCE_SECONDS)
    holder, waiters = connect(), [connect(), connect()]
    begin(holder)
    with ThreadPoolExecutor(2) as pool:
        waiting = {}
        for each in waiters:
            turns.pass_on(holder._bell())  # which shows when somebody waits, and must let nobody in
            waiting[each] = pool.submit(begin, each)
            eventually(lambda: not turns.readable([holder._bell()], 0))
        while waiting:
            assert not any(each.done() for each in waiting.values())
            getattr(holder, end)()
            (holder,) = eventually(lambda: [each for each in waiting if waiting[each].done()], PATIENCE_SECONDS)
            waiting.pop(holder).result()


def test_a_writer_that_does_not_ring_is_waited_for_too(connect, tmp_path):
    waiter = connect()
    with closing(sqlite3.connect(tmp_path / "database")) as stranger, ThreadPoolExecutor(1) as pool:
        stranger.execute("BEGIN IMMEDIATE")
        beginning = blocked(waiter, pool)
        stranger.close()
        beginning.result(PATIENCE_SECONDS)
    assert waiter.connection.in_transaction and not waiter.errors_occurred


def test_a_waiter_gives_up_at_its_timeout_and_keeps_that_for_other_statements(connect):
    begin(connect())
    waiter = connect(timeout=0.125)

    with pytest.raises(OperationalError, match="database is locked"):
        begin(waiter)

    assert waiter.connection.execute("PRAGMA busy_timeout").fetchone() == (125,)


def test_writing_works_where_there_can_be_no_pipe(connect, tmp_path):
    (tmp_path / "run").touch()
    begin(own := connect())
    own.commit()
