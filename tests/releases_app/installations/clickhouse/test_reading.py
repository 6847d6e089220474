"""Statements, part names and ZooKeeper paths, without a server."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings, strategies

from project.common.errors import Conflict
from releases_app.installations.clickhouse import ddl, placement
from releases_app.installations.clickhouse.catalogue import Definition
from releases_app.installations.clickhouse.replication import Replica, not_among

AWKWARD = strategies.lists(strategies.sampled_from([*"'`\"\\(),[ \nné", "ENGINE = "])).map("".join)


@settings(derandomize=True, deadline=None, database=None)
@given(AWKWARD, AWKWARD, AWKWARD)
def test_any_name_and_path_survive_quoting(name, path, replica):
    statement = f"CREATE TABLE {ddl.identifier('db', name)} (a Enum8(')' = 1)) ENGINE = Replicated('', '', f(a, 1))"
    arguments = ddl.engine_of(ddl.with_arguments(statement, path, replica)).arguments
    assert [ddl.unquote(each) for each in arguments] == [path, replica, "f(a, 1)"]


def test_a_view_is_not_populated_again():
    view = "CREATE MATERIALIZED VIEW {}db.v ENGINE = Log{} AS SELECT ' POPULATE AS '"
    assert ddl.repeatable(view.format("", " POPULATE")) == view.format("IF NOT EXISTS ", "")


@pytest.mark.parametrize(
    ("shown", "written"),
    [
        ("v REFRESH EVERY 1 DAY APPEND TO t (a UInt8)^ DEFINER = ann SQL SECURITY DEFINER", " EMPTY"),
        ("v UUID 'u' REFRESH AFTER 1 DAY APPEND INCREMENTAL (a UInt8) ENGINE = Log^ COMMENT ' AS '", " EMPTY"),
        ("`a AS b` REFRESH EVERY 1 DAY APPEND TO t^", " EMPTY"),
        ("v REFRESH EVERY 1 DAY TO t^ COMMENT ' APPEND '", ""),
        ("`v REFRESH APPEND` TO t^", ""),
    ],
)
def test_only_a_view_that_appends_skips_its_first_refresh(shown, written):
    query = " AS SELECT a AS APPEND FROM s"
    once = ddl.repeatable(f"CREATE MATERIALIZED VIEW {shown.replace('^', '')}{query}")
    assert (
        once == ddl.repeatable(once) == f"CREATE MATERIALIZED VIEW IF NOT EXISTS {shown.replace('^', written)}{query}"
    )


@pytest.mark.parametrize(
    ("rest", "definer", "collection"),
    [
        ("DEFINER = `ann b` SQL SECURITY DEFINER AS SELECT 1", "ann b", ""),
        ("AS SELECT ' DEFINER = ann '", "", ""),
        ("ENGINE = S3(lake, format = 'CSV')", "", "lake"),
        ("AS url(lake)", "", "lake"),
        ("ENGINE = S3('https://lake.test/a', 'CSV')", "", ""),
        ("ENGINE = ReplacingMergeTree(version) ORDER BY a", "", ""),
    ],
)
def test_what_a_definition_needs_on_its_host(rest, definer, collection):
    statement = f"CREATE TABLE db.t (a UInt8) {rest}"
    assert (ddl.definer_of(statement), ddl.collection_of(statement)) == (definer, collection)


def test_a_part_of_a_secret_is_hidden_too():
    statement = "CREATE TABLE t (a String) ENGINE = URL('https://reader:hunter2@files.test/a', 'CSV')"
    assert ddl.without_secrets("Bad user reader:hunter2", statement) == "Bad user …:…"


@pytest.mark.parametrize(
    ("part", "held", "awaited", "is_safe"),
    [
        ("all_3_3_0", ["all_0_5_1"], [], True),
        ("all_0_5_1", ["all_0_2_1", "all_5_5_0"], [], True),
        ("all_0_5_1", ["all_0_2_1", "all_5_5_0"], ["all_4_4_0"], False),
        ("all_0_5_1", ["all_0_4_1"], [], False),
        ("2026_1_1_0_7", ["2026_1_1_0"], [], True),
        ("2026_1_1_0", ["2025_0_9_1"], [], False),
        ("20260102_20260102_4_4_0", ["20260101_20260131_0_9_2"], [], True),
    ],
)
def test_rows_count_as_shared_however_they_are_merged(part, held, awaited, is_safe):
    assert not_among([part], held, awaited) == (set() if is_safe else {part})


def host(shard, replica):
    return SimpleNamespace(name=replica, macros={"shard": shard, "replica": replica, "cluster": "main"})


def table_on(server, path, name="{replica}", peers=()):
    own = ddl.expand(name, server.macros)
    replica = Replica(server, "db", "t", "", ddl.expand(path, server.macros), own, dict.fromkeys([own, *peers], 1))
    statement = f"CREATE TABLE db.t (id UInt8) ENGINE = ReplicatedReplacingMergeTree('{path}', '{name}', id)"
    return Definition(server, "db", "t", "ReplicatedReplacingMergeTree", "", statement, replica)


def placed(*versions, from_sibling=False):
    target = host("0" if from_sibling else "2", "new")
    statement = placement.of_table(target, versions, from_sibling=from_sibling).statement
    return [ddl.unquote(each) for each in ddl.engine_of(statement).arguments]


@pytest.mark.parametrize(("shown", "written"), [("old", "{replica}"), ("0-old", "0-{replica}"), ("r1", "{replica}")])
def test_a_new_host_never_takes_its_siblings_name(shown, written):
    assert placed(table_on(host("0", "old"), "/t/0", shown), from_sibling=True) == ["/t/0", written, "id"]


def test_a_path_is_shared_between_shards_only_where_it_is_known_to_be():
    first, second = (table_on(host(shard, f"old-{shard}"), "/{cluster}/0/t") for shard in "01")
    assert placed(first, second)[0] == "/{cluster}/0/t"
    assert placed(table_on(host("0", "old"), "/{cluster}/t", peers=["new"]))[0] == "/{cluster}/t"
    assert placed(first)[0] == "/{cluster}/{shard}/t"
    for unclear in ("/{cluster}/t", "/0/0/t"):
        with pytest.raises(Conflict, match="has no"):
            placed(table_on(host("0", "old"), unclear))
