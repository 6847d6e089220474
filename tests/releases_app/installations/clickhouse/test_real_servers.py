"""The driver against ClickHouse 18.16 in pods: `first` and `second` are one shard, and `other` is another."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from xml.sax.saxutils import escape

import pytest

from project.common.errors import OnlyObserving
from project.kube.client import KubeClient
from releases_app.installations.clickhouse import catalogue, queues, replicas
from releases_app.installations.clickhouse.server import Server, Vitals
from releases_app.installations.clickhouse.transport import SqlFailed
from tests.releases_app.installations.clickhouse.support import (
    PASSWORD,
    copy,
    copy_once,
    place,
    refusal,
    replicated,
    tables,
)
from tests.support.clickhouse import IMAGE
from tests.support.waiting import eventually

NAMESPACE = "driver"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
SHARDS = {"first": "0", "second": "0", "other": "1"}
START = """
echo "$CONFIG" >/etc/clickhouse-server/conf.d/host.xml
echo "$USERS" >/etc/clickhouse-server/users.d/operator.xml
exec /entrypoint.sh
"""
CONFIG = """<yandex>
<macros><shard>{shard}</shard><replica>{name}</replica><quarterdeck_config>one</quarterdeck_config></macros>
<zookeeper><node><host>{host}</host><port>{port}</port></node></zookeeper>
<interserver_http_host>$(ADDRESS)</interserver_http_host>
<remote_servers><main><shard><replica><host>localhost</host><port>9000</port></replica></shard></main></remote_servers>
</yandex>"""
USERS = f"""<yandex><users><clickhouse_operator>
<password>{escape(PASSWORD)}</password><networks><ip>::/0</ip></networks><profile>default</profile><quota>default</quota>
</clickhouse_operator></users></yandex>"""
_numbers = itertools.count()


def start(clickhouse, name):
    config = CONFIG.format(shard=SHARDS[name], name=name, **clickhouse.zookeeper["nodes"][0])
    variables = [
        {"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "CONFIG", "value": config},
        {"name": "USERS", "value": USERS},
    ]
    container = {"name": "clickhouse", "image": IMAGE, "command": ["sh", "-c", START], "env": variables}
    pod = clickhouse.cluster.api.create(PODS, {"metadata": {"name": name}, "spec": {"containers": [container]}})
    return Server(clickhouse.cluster.api, pod, PASSWORD, direct=False)


@pytest.fixture(scope="module")
def servers(clickhouse):
    api = clickhouse.cluster.api
    api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    eventually(lambda: api.find(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default"))
    started = [start(clickhouse, name) for name in SHARDS]
    for name in SHARDS:
        eventually(
            lambda name=name: clickhouse.sql(NAMESPACE, name, "SELECT count() FROM system.zookeeper WHERE path = '/'")
        )
    yield started
    api.delete(f"/api/v1/namespaces/{NAMESPACE}")


@pytest.fixture
def own(servers):
    """The test's own database, which only `first` has."""
    name = f"db{next(_numbers)}"
    servers[0].run(f"CREATE DATABASE {name}")
    yield name
    for server in servers:
        server.run(f"DROP DATABASE IF EXISTS {name}")


def events(server, own, rows=0, path="/{own}/{{shard}}/events", replica="{replica}"):
    server.run(f"CREATE TABLE {own}.events (id UInt64) ENGINE = {replicated(path.format(own=own), replica)}")
    if rows:
        server.run(f"INSERT INTO {own}.events SELECT number FROM numbers({rows})")


def catch_up(server, source, own):
    """A fresh insert wakes the queue, which in 18.16 would otherwise sleep for 10 s."""

    def is_done():
        if server.is_caught_up(10):
            source.run(f"INSERT INTO {own}.events (id) VALUES ({next(_numbers)})")
            return False
        return count(server, f"{own}.events") == count(source, f"{own}.events") and source.has_handed_over() == ""

    eventually(is_done)


def count(server, table):
    return server.number(f"SELECT count() FROM {table}")


def test_vitals_follow_a_reloaded_configuration(servers, clickhouse):
    other = servers[2]
    assert other.vitals() == Vitals("18.16.1", 0, 0, "one")
    edit = ("sed", "-i", "s/>one</>two</", "/etc/clickhouse-server/conf.d/host.xml")
    clickhouse.cluster.kubectl("exec", "--namespace", NAMESPACE, "other", "--", *edit)
    other.refresh()
    assert other.vitals().marker == "two"


def test_the_image_has_a_working_client(servers, clickhouse):
    client = ("clickhouse-client", "--host", "127.0.0.1", "--query", "SELECT 6 * 7")
    assert clickhouse.cluster.kubectl("exec", "--namespace", NAMESPACE, "first", "--", *client) == "42\n"


def test_failures_are_errors_and_never_defaults(servers, clickhouse):
    api = clickhouse.cluster.api
    pod = api.get(f"{PODS}/first")
    message = refusal(Server(api, pod, "a wrong guess", direct=False).vitals)
    assert "error 193" in message and "a wrong guess" not in message
    gone = {**pod, "metadata": {"name": "gone", "namespace": NAMESPACE}}
    assert 'pods "gone" not found' in refusal(Server(api, gone, PASSWORD, direct=False).unshared_rows)
    late = "SELECT throwIf(number = 900000), number FROM system.numbers LIMIT 1000000"
    assert "error 395" in refusal(servers[0].rows, late)


def test_an_observer_reads_and_cannot_write(servers, clickhouse, own):
    observer = KubeClient(str(clickhouse.cluster.kubeconfig), read_only=True)
    server = Server(observer, observer.get(f"{PODS}/first"), PASSWORD, direct=False)
    assert server.vitals().version == "18.16.1"
    with pytest.raises(OnlyObserving):
        server.refresh()
    assert "readonly" in refusal(server.rows, f"DROP DATABASE {own}")


def test_only_others_queries_count_as_running(servers, clickhouse):
    first = servers[0]
    assert first.running_queries() == 0
    with ThreadPoolExecutor() as pool:
        pool.submit(
            clickhouse.sql, NAMESPACE, "first", "SELECT sleep(0.1) FROM numbers(600) SETTINGS max_block_size = 1"
        )
        eventually(lambda: first.running_queries() == 1)
        first.run("KILL QUERY WHERE user = 'default' ASYNC FORMAT Null")


def test_a_new_replica_gets_the_schema_and_then_the_rows(servers, own):
    first, second, _ = servers
    events(first, own, rows=100)
    odd = "`it's \\` odd`"
    for statement in [
        f"CREATE TABLE {own}.{odd} (id UInt64, note String DEFAULT 'ENGINE = x(') ENGINE = Log",
        f"CREATE TABLE {own}.everywhere AS {own}.events ENGINE = Distributed(main, {own}, events)",
        f"CREATE VIEW {own}.z AS SELECT id FROM {own}.events",
        f"CREATE VIEW {own}.a AS SELECT id FROM {own}.z",
        f"CREATE MATERIALIZED VIEW {own}.seen ENGINE = {replicated(f'/{own}/{{shard}}/seen')} "
        f"POPULATE AS SELECT id FROM {own}.events",
    ]:
        first.run(statement)
    first.run(f"SYSTEM STOP REPLICATED SENDS {own}.events")

    copy(second, [first])
    assert tables(second, own) == tables(first, own)
    assert place(second, own, ".inner.seen") == [f"/{own}/0/seen", "second"]
    eventually(lambda: "has 1 part left to fetch" in second.is_caught_up(3600))
    assert first.unshared_rows() in (100, 200)  # the view's rows may have been fetched
    assert "has 1 part that no other running replica has fetched" in first.has_handed_over()

    first.run(f"SYSTEM RESTART REPLICA {own}.events")  # in 18.16, START does not undo that STOP
    catch_up(second, first, own)
    assert count(second, f"{own}.events") == count(first, f"{own}.events") > 100
    assert count(second, f"{own}.seen") == count(first, f"{own}.seen")
    assert (first.has_handed_over(), first.unshared_rows()) == ("", 0)
    logged = []
    assert (copy_once(second, [first], log=logged.append), logged) == ("", [])


def test_a_hold_lets_no_row_through_until_it_is_released(servers, own):
    """A queue engine inserts into its views as this does."""
    first = servers[0]
    first.run(f"CREATE TABLE {own}.queue (id UInt64) ENGINE = Null")
    queues.hold(first, catalogue.read(first)[own, "queue"])
    insert = f"INSERT INTO {own}.queue SELECT 1"
    assert "nowhere" in refusal(first.run, insert)
    queues.release_all(first)
    first.run(insert)


def test_rows_without_a_second_copy_are_unshared(servers, own):
    first = servers[0]
    events(first, own, rows=100)
    for name, engine, rows in [("plain", "MergeTree ORDER BY id", 20), ("log", "Log", 3), ("cache", "Memory", 1000)]:
        first.run(f"CREATE TABLE {own}.{name} (id UInt64) ENGINE = {engine}")
        first.run(f"INSERT INTO {own}.{name} SELECT number FROM numbers({rows})")
    assert (first.unshared_rows(), first.has_handed_over()) == (123, "")


def test_spelt_out_names_become_those_of_the_new_host(servers, own):
    first, second, other = servers
    events(first, own, path="/{own}/0/events", replica="first")
    copy(second, [first])
    copy(other, [], [first, second])
    assert place(second, own, "events") == [f"/{own}/0/events", "second"]
    assert place(other, own, "events") == [f"/{own}/1/events", "other"]


def test_a_new_shard_never_joins_the_path_of_another(servers, own):
    first, _, other = servers
    events(first, own, path="/{own}/shard-one/events")
    first.run(f"CREATE TABLE {own}.plain (id UInt64) ENGINE = Log")
    assert f"Cannot create {own}.events: Its path in ZooKeeper" in refusal(copy_once, other, [], [first])
    assert tables(other, own) == ["plain"]


def test_policies_choose_what_is_copied(servers, own):
    first, second, other = servers
    events(first, own)
    first.run(f"CREATE TABLE {own}.everywhere AS {own}.events ENGINE = Distributed(main, {own}, events)")
    first.run(f"CREATE TABLE {own}.plain (id UInt64) ENGINE = Log")
    copy(second, [first], [other], replica_policy="None", shard_policy="None")
    copy(other, [], [first], shard_policy="None")
    assert tables(second, own) == tables(other, own) == []
    copy(other, [], [first], shard_policy="DistributedTablesOnly")
    assert tables(other, own) == ["events", "everywhere"]
    copy(second, [first], [other], shard_policy="None")
    assert tables(second, own) == ["events", "everywhere", "plain"]


def test_a_sibling_is_preferred_and_one_that_is_down_is_not_taken_for_empty(servers, clickhouse, own):
    first, second, other = servers
    down = Server(clickhouse.cluster.api, {"metadata": {"name": "down", "namespace": NAMESPACE}}, "", direct=False)
    first.run(f"CREATE TABLE {own}.plain (ours UInt64) ENGINE = Log")
    other.run(f"CREATE DATABASE {own}")
    other.run(f"CREATE TABLE {own}.plain (theirs UInt64) ENGINE = Log")
    assert "down" in refusal(copy_once, second, [down], [other])
    copy(second, [down, first], [other])
    assert second.column(f"SELECT name FROM system.columns WHERE database = '{own}'") == ["ours"]


def test_a_running_replica_is_not_dropped_and_a_retired_one_is_forgotten(servers, own):
    first, second, _ = servers
    events(first, own, rows=5)
    copy(second, [first])
    assert "still has a session of second" in replicas.drop(first, "second", "0", log=print)
    with pytest.raises(SqlFailed, match="itself"):
        replicas.drop(first, "first", "0", log=print)
    replicas.retire(second, log=print)
    assert list(first.children(f"/{own}/0/events/replicas")) == ["first"]
    assert (replicas.drop(first, "second", "0", log=print), count(first, f"{own}.events")) == ("", 5)


def test_a_host_that_lost_its_disk_is_dropped_and_rebuilt(servers, clickhouse, own):
    first, second, _ = servers
    events(first, own, rows=100)
    first.run(
        f"CREATE MATERIALIZED VIEW {own}.seen ENGINE = {replicated(f'/{own}/0/seen')} AS SELECT id FROM {own}.events"
    )
    copy(second, [first])
    first.run(f"ALTER TABLE {own}.events ADD COLUMN note String")
    catch_up(second, first, own)
    rows = count(first, f"{own}.events")
    clickhouse.cluster.api.delete(f"{PODS}/second")
    eventually(lambda: not clickhouse.cluster.api.find(f"{PODS}/second"))
    second = start(clickhouse, "second")
    eventually(lambda: clickhouse.sql(NAMESPACE, "second", "SELECT 1"))
    assert first.unshared_rows() >= rows

    assert "forbids dropping" in copy_once(second, [first], drops_stale=False)
    copy(second, [first])
    catch_up(second, first, own)
    assert count(second, f"{own}.events") >= rows
    assert first.column("SELECT name FROM system.databases ORDER BY name") == [own, "default", "system"]


def test_a_drop_that_was_cut_off_is_finished_by_the_next(servers, own, monkeypatch):
    first = servers[0]
    events(first, own)
    first.run("CREATE DATABASE dead")
    events(first, "dead", path=f"/{own}/0/events", replica="dead")
    first.run("DETACH DATABASE dead")
    with monkeypatch.context() as crash:
        crash.setattr(replicas, "finish_interrupted", lambda *_: None)
        assert "still lists dead" in replicas.drop(first, "dead", "0", log=print)
    assert replicas.drop(first, "dead", "0", log=print) == ""
    assert list(first.children(f"/{own}/0/events/replicas")) == ["first"]


def test_a_removed_host_is_dropped_but_never_as_the_last_replica(servers, own):
    first, second, other = servers
    events(first, own, rows=100)
    copy(second, [first])
    second.run(f"DETACH DATABASE {own}")
    eventually(lambda: replicas.drop(first, "second", "0", log=print) == "")
    assert (list(first.children(f"/{own}/0/events/replicas")), count(first, f"{own}.events")) == (["first"], 100)

    other.run("CREATE DATABASE former")
    other.run(f"CREATE TABLE former.events (id UInt64) ENGINE = {replicated(f'/{own}/1/events')}")
    other.run("DETACH DATABASE former")
    assert "no other replica is there" in refusal(copy_once, other, [], [first])
    assert list(first.children(f"/{own}/1/events/replicas")) == ["other"]
    other.run(f"DETACH DATABASE {own}")  # 18.16 cannot drop it with the folder of the refused table inside
