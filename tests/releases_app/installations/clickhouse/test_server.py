"""The questions of a rollout, on current ClickHouse."""

from importlib.metadata import version

import pytest

from project.common.errors import OnlyObserving
from tests.releases_app.installations.clickhouse.library import Library
from tests.releases_app.installations.clickhouse.support import replicated
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_draining_does_not_wait_for_the_servers_own_queries(servers, own):
    first = servers[0]
    first.run(f"CREATE DATABASE {own}")
    first.run(
        f"CREATE MATERIALIZED VIEW {own}.slow REFRESH AFTER 1 YEAR ENGINE = Memory "
        "AS SELECT sleepEachRow(0.1) AS id FROM numbers(6000) SETTINGS max_block_size = 1"
    )
    eventually(lambda: first.number("SELECT count() FROM system.processes") == 2)
    assert first.running_queries() == 1  # the library has no users, so the question counts itself


def test_the_questions_of_a_rollout_are_answered(servers, own):
    first = servers[0]
    first.run(f"CREATE DATABASE {own}")
    for name, engine, rows in [("plain", "MergeTree ORDER BY id", 200), ("log", "TinyLog", 30), ("set", "Set", 4)]:
        first.run(f"CREATE TABLE {own}.{name} (id UInt64) ENGINE = {engine}")
        first.run(f"INSERT INTO {own}.{name} SELECT number FROM numbers({rows})")
    assert (first.unshared_rows(), first.has_handed_over(), first.is_caught_up(10)) == (234, "", "")
    assert first.running_queries() == 1  # the library has no users, so the question counts itself

    first.run(f"CREATE TABLE {own}.events (id UInt64) ENGINE = {replicated(f'/{own}/events')}")
    vitals = first.vitals()
    assert (vitals.version.split(".")[0], vitals.read_only_tables, vitals.marker) == (
        version("chdb-core").split(".")[0],
        1,
        "one",
    )
    assert vitals.lag < 3600
    assert first.is_caught_up(10) == f"{own}.events is read-only: it has no session with ZooKeeper."

    first.run(
        f"CREATE TABLE {own}.everywhere AS {own}.plain ENGINE = Distributed(main, {own}, plain) "
        "SETTINGS flush_on_detach = 0"
    )
    first.run(f"SYSTEM STOP DISTRIBUTED SENDS {own}.everywhere")
    first.run(f"INSERT INTO {own}.everywhere VALUES (1)", {"distributed_foreground_insert": 0})
    assert "have not been sent on yet" in first.has_handed_over()


def test_an_observer_reads_directly_and_cannot_write(servers):
    observer = Library(servers[0].folder, servers[0].port, read_only=True)
    assert observer.vitals().marker == "one"
    with pytest.raises(OnlyObserving):
        observer.run("CREATE DATABASE forbidden")
