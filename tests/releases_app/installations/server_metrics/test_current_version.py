"""Current ClickHouse, read with the rights of Quarterdeck's user, and scraped by a real Prometheus."""

import pytest
from django.utils import timezone

from releases_app.installations.clickhouse import figures
from releases_app.installations.server_metrics import store
from tests.releases_app.installations.clickhouse.library import Library, libraries, zookeeper_in
from tests.releases_app.installations.clickhouse.support import refusal, replicated
from tests.releases_app.installations.server_metrics.support import RULES, comes_to_raise, host, samples
from tests.support import prometheus
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ODD = 'odd "name"'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One of its own, since the figures count from its start."""
    folder = tmp_path_factory.mktemp("library")
    with zookeeper_in(folder) as zookeeper, libraries(zookeeper, folder, ["first"]) as (first,):
        yield first


def test_alerts_are_raised_by_what_happens_on_the_server_even_the_first_time(server, scrape, tmp_path):
    def read():
        labels = {"chi": "logs", "namespace": "data", "hostname": "first"}
        store.save({("data", "logs", "first"): store.pack(labels, timezone.now(), found := figures.read(server))}, {})
        prometheus.offer(tmp_path / "clickhouse", scrape().content)
        return found, samples(scrape().text)

    host("first")
    server.run("CREATE DATABASE shop")
    server.run(f"CREATE TABLE shop.copies (id UInt64) ENGINE = {replicated('/shop/{shard}/copies')}")
    table = f"CREATE TABLE shop.`{ODD}` (id UInt64) ENGINE = MergeTree ORDER BY id SETTINGS parts_to_throw_insert = 1"
    server.run(table)
    found, before = read()
    assert found.errors == dict.fromkeys(figures.FETCH_TYPES, "")
    assert before["event_RejectedInserts", "first"] == 0
    assert ("metric_SystemErrors_TOO_MANY_PARTS", "first") not in before
    assert before["metric_MemoryTracking", "first"] > 0
    assert ("system_replicas_is_session_expired", "first", "shop", "copies") in before
    assert 0 < before["metric_DiskFreeBytes", "first", "default"] < before["metric_DiskTotalBytes", "first", "default"]

    with prometheus.scraping_files(tmp_path, RULES, ["clickhouse"]) as ask:
        (count,) = eventually(lambda: ask("query", query='count({__name__=~"chi_clickhouse_.+"})')["result"])
        assert int(count["value"][1]) == len(before) > 500
        comes_to_raise(ask, set())

        server.run(insert := f"INSERT INTO shop.`{ODD}` SELECT number FROM numbers(1000)")
        assert "Too many parts" in refusal(server.run, insert)
        (folder,) = server.column(f"SELECT data_paths[1] FROM system.tables WHERE name = '{ODD}'")
        for part in ("all_7_7_0", "broken_all_8_8_0"):  # our user may not detach one
            (tmp_path / folder / "detached" / part).mkdir()
        found, after = read()
        expected = {("PartsSetAside", f"{ODD} default {reason}") for reason in ("detached_by_user", "broken")}
        eventually(lambda: comes_to_raise(ask, {("InsertsRefused", ""), ("ManyRows", ODD), *expected}))

    assert after["metric_SystemErrors_TOO_MANY_PARTS", "first"] >= 1
    sizes = {key[0]: value for key, value in after.items() if key[2:] == ("1", "shop", ODD)}
    assert sizes.pop("table_parts_bytes") == after["metric_DiskDataBytes", "first"] == found.point["data_bytes"] > 0
    assert sizes.pop("table_parts_bytes_uncompressed") == 8000
    assert sizes == {"table_partitions": 1, "table_parts": 1, "table_parts_rows": 1000}
    assert found.point.keys() == {"queries", "parts", "lag", "memory_bytes", "data_bytes", "free_bytes"}


def test_a_view_of_custom_metrics_is_exported_and_fails_alone(server):
    def read(query):
        server.run("DROP VIEW IF EXISTS system.custom_metrics")
        server.run(f"CREATE VIEW system.custom_metrics AS {query}")
        return figures.read(Library(server.folder, server.port))

    assert ("metric_Orders_open", "12") in read("SELECT 'Orders.open' AS metric, 12 AS value").series
    broken = read("SELECT 'Orders' AS metric, throwIf(number = 0, 'It is broken') AS value FROM numbers(1)")
    server.run("DROP VIEW system.custom_metrics")
    assert {name: "It is broken" in why for name, why in broken.errors.items() if why} == {figures.CUSTOM: True}
