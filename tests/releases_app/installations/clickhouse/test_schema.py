"""Copying a schema, on current ClickHouse."""

from uuid import uuid4

import pytest

from tests.releases_app.installations.clickhouse.support import copy, copy_once, place, refusal, replicated, tables
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_sibling_gets_every_kind_of_object_with_the_same_uuids(servers, own):
    first, second, other = servers
    for statement in [
        f"CREATE DATABASE {own} COMMENT 'it''s ours'",
        f"CREATE FUNCTION {own}_twice AS (x) -> x * 2",
        f"CREATE TABLE {own}.events UUID '{uuid4()}' (id UInt64) ENGINE = ReplicatedMergeTree ORDER BY id",
        f"CREATE TABLE {own}.names (id UInt64, name String) ENGINE = MergeTree ORDER BY id",
        f"CREATE DICTIONARY {own}.lookup (id UInt64, name String) PRIMARY KEY id "
        f"SOURCE(CLICKHOUSE(DB '{own}' TABLE 'names')) LAYOUT(FLAT()) LIFETIME(0)",
        f"CREATE TABLE {own}.a_named (id UInt64, name String DEFAULT dictGet('{own}.lookup', 'name', id)) ENGINE = Log",
        f"CREATE TABLE {own}.everywhere AS {own}.events ENGINE = Distributed(main, {own}, events, id)",
        f"CREATE VIEW {own}.`odd \\` name` AS SELECT {own}_twice(id) AS id FROM {own}.a_named",
        f"CREATE MATERIALIZED VIEW {own}.seen ENGINE = {replicated(f'/{own}/{{shard}}/seen')} "
        f"AS SELECT id FROM {own}.names",
        f"CREATE MATERIALIZED VIEW {own}.feed TO {own}.events AS SELECT id FROM {own}.names",
        f"CREATE VIEW {own}.unchecked SQL SECURITY NONE AS SELECT id FROM {own}.names",
        f"CREATE TABLE {own}.outside (id UInt64) ENGINE = URL('http://127.0.0.1:1/', CSV)",
    ]:
        first.run(statement)
    suspicious = f"CREATE TABLE {own}.small (id LowCardinality(UInt8)) ENGINE = MergeTree ORDER BY id"
    first.run(suspicious, {"allow_suspicious_low_cardinality_types": 1})

    copy(second, [first])
    copy(other, [], [first, second])
    identities = f"SELECT name, uuid, engine FROM system.tables WHERE database = '{own}' ORDER BY name"
    assert len(first.rows(identities)) == 12
    assert second.rows(identities) == other.rows(identities) == first.rows(identities)
    path, _ = place(first, own, "events")
    assert place(second, own, "events") == [path, "second"]
    assert place(other, own, "events") == [path.removesuffix("0") + "1", "other"]
    assert second.column(f"SELECT {own}_twice(2), comment FROM system.databases WHERE name = '{own}'") == [
        "4",
        "it's ours",
    ]


@pytest.mark.parametrize(
    "statement", ["CREATE USER another", "SYSTEM FLUSH LOGS", "CREATE NAMED COLLECTION a AS b = 1"]
)
def test_our_rights_are_in_force(servers, statement):
    assert "Not enough privileges" in refusal(servers[0].run, statement)


def refreshes(server, database):
    """For each refreshable view that is not at work, whether it has ever run."""
    settled = f"database = '{database}' AND toString(status) NOT IN ('Scheduling', 'Running')"
    found = server.rows(f"SELECT view, last_success_time FROM system.view_refreshes WHERE {settled}")
    return {row["view"]: bool(row["last_success_time"]) for row in found}


def test_a_view_that_appends_adds_no_rows_for_being_copied(servers, own):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own}")
    first.run(f"CREATE TABLE {own}.history (id UInt64) ENGINE = MergeTree ORDER BY id")
    for view in [
        "latest REFRESH AFTER 1 YEAR ENGINE = Memory EMPTY AS SELECT 1 + sleep(0.5) AS id",
        f"yearly REFRESH AFTER 1 YEAR APPEND TO {own}.history AS SELECT 2 AS id COMMENT 'APPEND AS it''s due'",
        "inner REFRESH AFTER 1 YEAR APPEND ENGINE = MergeTree ORDER BY id SQL SECURITY NONE AS SELECT 3 AS id",
        f"following REFRESH DEPENDS ON {own}.latest APPEND TO {own}.history AS SELECT 4 AS id",
    ]:
        first.run(f"CREATE MATERIALIZED VIEW {own}.{view}")
    first.run(f"CREATE VIEW {own}.above AS SELECT id FROM {own}.inner")

    copy(second, [first])
    assert second.column(f"SELECT id FROM {own}.latest") == ["1"]
    eventually(lambda: len(refreshes(second, own)) == 4)
    assert refreshes(second, own) == {"latest": True, "yearly": False, "inner": False, "following": False}
    assert second.column(f"SELECT id FROM {own}.history UNION ALL SELECT id FROM {own}.above") == []


def test_a_view_that_fills_itself_waits_for_the_rows_of_its_tables(servers, own):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own}")
    first.run(f"CREATE TABLE {own}.events (id UInt64) ENGINE = MergeTree ORDER BY id")
    first.run(
        f"CREATE MATERIALIZED VIEW {own}.total REFRESH AFTER 1 YEAR ENGINE = Memory "
        f"AS SELECT count() AS events FROM {own}.events"
    )
    first.run(f"CREATE VIEW {own}.above AS SELECT events FROM {own}.total")
    copy(second, [first], require_rows=lambda: second.run(f"INSERT INTO {own}.events VALUES (1), (2)"))
    assert second.column(f"SELECT events FROM {own}.above") == ["2"]


def test_an_ordinary_database_stays_ordinary(servers, own):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own} ENGINE = Ordinary", {"allow_deprecated_database_ordinary": 1})
    first.run(f"CREATE TABLE {own}.plain (id UInt64) ENGINE = Log")
    copy(second, [first])
    assert second.column(f"SELECT engine FROM system.databases WHERE name = '{own}'") == ["Ordinary"]
    assert tables(second, own) == ["plain"]


def test_a_hidden_password_is_not_copied_as_its_mask(servers, own):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own}")
    first.run(
        f"CREATE DICTIONARY {own}.private (id UInt64, name String) PRIMARY KEY id "
        f"SOURCE(CLICKHOUSE(TABLE 'names' PASSWORD 'hunter2')) LAYOUT(FLAT()) LIFETIME(0)"
    )
    assert f"Cannot create {own}.private: first hides a password" in refusal(copy_once, second, [first])
    assert tables(second, own) == []


def test_what_cannot_be_created_is_named_without_its_secrets(servers, own):
    first, second, _ = servers
    for server, column in [(first, "id"), (second, "another")]:
        server.run(f"CREATE DATABASE {own}")
        server.run(f"CREATE TABLE {own}.source ({column} String) ENGINE = Log")
    first.run(f"CREATE VIEW {own}.signed AS SELECT concat(id, 'hunter2') AS signature FROM {own}.source")
    first.run(
        f"CREATE MATERIALIZED VIEW {own}.kept ENGINE = Log AS SELECT concat(id, 'hunter2') AS x FROM {own}.source"
    )
    message = refusal(copy_once, second, [first])
    assert f"Cannot create {own}.kept: second answered with error 47" in message and "hunter2" not in message
