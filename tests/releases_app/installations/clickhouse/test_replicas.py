"""Dropping replicas, on current ClickHouse."""

import socket

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError

from releases_app.installations.clickhouse import ddl, keeper, placement, replicas
from releases_app.installations.clickhouse.catalogue import Definition
from tests.releases_app.installations.clickhouse.library import Pretending
from tests.releases_app.installations.clickhouse.support import copy, copy_once, refusal, replicated, tables

pytestmark = pytest.mark.slow


def test_a_dead_replica_is_dropped_but_not_one_that_the_host_has(servers, own):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own}")
    for name in ("kept", "detached", "lost"):
        first.run(f"CREATE TABLE {own}.{name} (id UInt64) ENGINE = {replicated(f'/{own}/{{shard}}/{name}')}")
    copy(second, [first])
    second.run(f"DETACH TABLE {own}.detached SYNC")
    second.run(f"DROP TABLE {own}.lost SYNC")
    first.run(f"CREATE TABLE {own}.former (id UInt64) ENGINE = {replicated(f'/{own}/0/lost', 'second')}")
    first.run(f"DETACH TABLE {own}.former SYNC")

    logged = []
    copy(second, [first], log=logged.append)
    assert logged == [
        f"Dropped the replica second of {own}.lost, through first.",
        f"Created {own}.lost on second, as on first.",
    ]
    assert replicas.drop(first, "second", "0", log=print) == ""  # a library never opens a session for its tables
    assert [list(first.children(f"/{own}/0/{name}/replicas")) for name in ("kept", "lost")] == [["first"], ["first"]]


def test_a_table_that_the_host_has_under_another_name_is_not_dropped(servers, own):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own}")
    first.run(f"CREATE TABLE {own}.before (id UInt64) ENGINE = {replicated(f'/{own}/events')}")
    copy(second, [first])
    first.run(f"RENAME TABLE {own}.before TO {own}.after")
    assert f"Cannot create {own}.after: second has it as {own}.before" in refusal(copy_once, second, [first])
    assert sorted(first.children(f"/{own}/events/replicas")) == ["first", "second"]


def test_retiring_drops_what_is_replicated_and_nothing_else(servers, own):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own}")
    first.run(f"CREATE TABLE {own}.plain (id UInt64) ENGINE = Log")
    first.run(f"CREATE TABLE {own}.events (id UInt64) ENGINE = {replicated(f'/{own}/events')}")
    first.run(
        f"CREATE MATERIALIZED VIEW {own}.seen ENGINE = {replicated(f'/{own}/seen')} AS SELECT id FROM {own}.events"
    )
    copy(second, [first])
    replicas.retire(second, log=print)
    assert tables(second, own) == ["plain"]
    assert [list(first.children(f"/{own}/{name}/replicas")) for name in ("events", "seen")] == [["first"], ["first"]]


def test_statements_for_replicated_databases_get_as_far_as_a_library_allows(servers):
    """It cannot start one, having no port for replication. It complains only once it has accepted the statement."""
    first, _, other = servers
    statement = "CREATE DATABASE `shared` ENGINE = Replicated('/shared', '0', 'first')"
    database = Definition(first, "shared", "", "Replicated", "", statement)
    placed = placement.of_database(other, database, from_sibling=False)
    assert (placed.name, placed.statement.partition("= ")[2]) == (
        "1|other",
        "Replicated('/shared', '{shard}', '{replica}')",
    )
    assert "interserver_http" in refusal(other.run, ddl.repeatable(placed.statement))
    assert "Database shared does not exist" in refusal(replicas.drop_from_database, database, "1|other", print)


def test_a_replicated_database_is_left_to_create_and_drop_its_own_tables(servers, own):
    first, second = Pretending(servers[0], own), Pretending(servers[1], own)
    servers[0].run(f"CREATE DATABASE {own}")
    table = f"CREATE TABLE {own}.events (id UInt64) ENGINE = {replicated(f'/{own}-events')}"
    servers[0].run(table)
    servers[0].run(f"CREATE TABLE {own}.node (id UInt64) ENGINE = {replicated(f'/{own}', '0|second')}")
    servers[0].run(f"DETACH TABLE {own}.node SYNC")

    assert copy_once(second, [first]) == f"{own}.events has not arrived through its Replicated database yet."
    assert first.statements == [f"SYSTEM DROP DATABASE REPLICA '0|second' FROM DATABASE `{own}`"]
    servers[1].run(table)
    assert copy_once(second, [first]) == ""
    replicas.retire(second, log=print)
    assert second.statements == [
        f"CREATE DATABASE IF NOT EXISTS `{own}` ENGINE = Replicated('/{own}', '{{shard}}', '{{replica}}')",
        f"DROP DATABASE IF EXISTS `{own}`",
    ]


def test_the_root_is_created_once_and_an_unreachable_zookeeper_is_a_warning(zookeeper, monkeypatch):
    below = {**zookeeper, "root": "/made/here/and/below/", "identity": "someone:hunter2"}
    assert keeper.ensure_root(below) == keeper.ensure_root(below) == ""
    stranger = KazooClient(f"127.0.0.1:{zookeeper['nodes'][0]['port']}")
    stranger.start()
    assert stranger.get_children("/made/here").count("and") == 1
    with pytest.raises(NoAuthError):
        stranger.get("/made/here/and/below")
    stranger.stop()
    stranger.close()

    monkeypatch.setattr(keeper, "TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        warning = keeper.ensure_root({**below, "nodes": [{"host": "127.0.0.1", "port": closed.getsockname()[1]}]})
    assert "The root /made/here/and/below could not be created" in warning and "hunter2" not in warning
