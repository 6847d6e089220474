"""No view of a queue misses a row for being copied. FileLog stands for all queues, which share the rule."""

from uuid import uuid4

import pytest

from releases_app.installations.clickhouse import catalogue, queues
from releases_app.installations.clickhouse.connection import HOLDS
from tests.releases_app.installations.clickhouse.library import Library, Pretending
from tests.releases_app.installations.clickhouse.support import copy, copy_once, refusal, tables
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


EAGER = "poll_directory_watch_events_backoff_init = 10, poll_directory_watch_events_backoff_max = 10"


def file_log(servers, name):
    """The engine of a queue in which three rows wait on each server."""
    for server in servers:
        (server.folder / f"{name}.csv").write_text("1\n2\n3\n")
    return f"FileLog('{name}.csv', 'CSV') SETTINGS {EAGER}"


def schema_of(servers, own):
    """Two views read the queue, and a third reads what one of those writes."""
    return [
        f"CREATE DATABASE {own}",
        f"CREATE TABLE {own}.queue (id UInt64) ENGINE = {file_log(servers, own)}",
        *(f"CREATE TABLE {own}.{name} (id UInt64) ENGINE = MergeTree ORDER BY id" for name in "ac"),
        f"CREATE MATERIALIZED VIEW {own}.to_a TO {own}.a AS SELECT id FROM {own}.queue",
        f"CREATE MATERIALIZED VIEW {own}.b ENGINE = MergeTree ORDER BY id AS SELECT id FROM {own}.queue",
        f"CREATE MATERIALIZED VIEW {own}.to_c TO {own}.c AS SELECT id FROM {own}.a",
    ]


def rows(server, own):
    return [server.number(f"SELECT count() FROM {own}.{name}") for name in "abc"]


def let_queues_run(server, own):
    """Until one that is younger than all others has been consumed."""
    name = f"{own}_witness_{uuid4().hex}"
    server.run(f"CREATE DATABASE {name}")
    server.run(f"CREATE TABLE {name}.queue (id UInt64) ENGINE = {file_log([server], name)}")
    server.run(f"CREATE MATERIALIZED VIEW {name}.seen ENGINE = Memory AS SELECT id FROM {name}.queue")
    eventually(lambda: server.number(f"SELECT count() FROM {name}.seen"))
    server.run(f"DROP DATABASE {name}")


class Crash(BaseException):
    pass


class Crashing(Library):
    """Quarterdeck dies after each statement that it sends for the first time."""

    def __init__(self, server):
        super().__init__(server.folder, server.port)
        self.sent = []

    def run(self, statement, *options):
        super().run(statement, *options)
        if statement not in self.sent:
            self.sent.append(statement)
            raise Crash

    define = run


def test_every_view_gets_every_row_although_the_copy_dies_after_each_statement(servers, own):
    first, second, _ = servers
    for statement in schema_of(servers, own):
        first.run(statement)
    crashing = Crashing(second)

    for _ in range(20):
        try:
            assert copy_once(crashing, [first]) == ""
            break
        except Crash:
            if f"{own}.queue" in crashing.sent[-1] and "VIEW" in crashing.sent[-1]:
                let_queues_run(second, own)

    assert crashing.sent[-1] == f"DROP DATABASE IF EXISTS `{HOLDS}`"
    eventually(lambda: rows(second, own) == [3, 3, 3], 20)


def test_a_queue_in_a_replicated_database_is_held_until_its_views_have_arrived(servers, own):
    first, second, _ = servers
    _, *arriving = statements = schema_of(servers, own)
    for statement in statements:
        first.run(statement)
    donor, target = Pretending(first, own), Pretending(second, own)

    for statement in arriving:
        assert "has not arrived" in copy_once(target, [donor])
        second.run(statement)
        if "VIEW" in statement:
            let_queues_run(second, own)
    assert rows(second, own) == [0, 0, 0]
    assert copy_once(target, [donor]) == ""

    eventually(lambda: rows(second, own) == [3, 3, 3], 20)


def test_without_its_hold_a_queue_gets_no_view_and_a_hold_outlasts_no_copy(servers, own, monkeypatch):
    first, second, _ = servers
    for statement in schema_of(servers, own):
        first.run(statement)
    with monkeypatch.context() as refusing:
        refusing.setitem(vars(second), "settings", second.settings - {"allow_materialized_view_with_bad_select"})
        assert f"Cannot hold the queue {own}.queue back" in refusal(copy_once, second, [first])
    assert {"to_a", "b"}.isdisjoint(tables(second, own))
    assert HOLDS in second.column("SELECT name FROM system.databases")
    assert (queues.are_held(first), queues.are_held(second)) == (False, True)
    assert (HOLDS, "") not in catalogue.read(second)

    assert copy_once(second, [first], replica_policy="None", shard_policy="None") == ""
    assert HOLDS not in second.column("SELECT name FROM system.databases")


def test_a_queue_is_not_consumed_while_a_view_that_its_rows_must_reach_is_missing(servers, own):
    first, second, _ = servers
    for server, column in [(first, "id"), (second, "another")]:
        server.run(f"CREATE DATABASE {own}")
        server.run(f"CREATE TABLE {own}.events ({column} UInt64) ENGINE = Log")
    for statement in [
        f"TABLE {own}.queue (id UInt64) ENGINE = {file_log(servers, own)}",
        f"MATERIALIZED VIEW {own}.consumer ENGINE = Log AS SELECT id FROM {own}.queue",
        f"MATERIALIZED VIEW {own}.cascade TO {own}.events AS SELECT id FROM {own}.consumer",
        f"MATERIALIZED VIEW {own}.totals ENGINE = Log AS SELECT id FROM {own}.events",
    ]:
        first.run(f"CREATE {statement}")
    assert f"Cannot create {own}.totals" in refusal(copy_once, second, [first])
    assert "consumer" not in tables(second, own)
    second.run(f"DROP TABLE {own}.events")
    copy(second, [first])
    assert {"consumer", "cascade", "totals"} <= set(tables(second, own))
