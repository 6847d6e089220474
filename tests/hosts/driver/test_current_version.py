"""The driver against current ClickHouse, reached directly: `first` and `second` are one shard, `other` is another."""

import itertools
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from uuid import uuid4

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError

from project.common.errors import OnlyObserving
from project.sandbox import package_images
from releases_app.hosts.clickhouse import ddl, keeper, placement, replicas, rights
from releases_app.hosts.clickhouse.catalogue import Definition
from releases_app.hosts.clickhouse.server import Server
from releases_app.hosts.rollout import obstacles, scene, wanted
from releases_app.hosts.rollout.ledger import Snapshot
from releases_app.hosts.rollout.verdicts import ADD, REBUILD, Verdict
from tests.hosts.driver.support import PASSWORD, client, copy, copy_once, place, pod_at, refusal, replicated, tables
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SHARDS = {"first": "0", "second": "0", "other": "1"}
CONFIG = """<clickhouse>
<macros><shard>{shard}</shard><replica>{name}</replica><quarterdeck_config>one</quarterdeck_config></macros>
<zookeeper><node><host>127.0.0.1</host><port>{port}</port></node><root>/made/here</root></zookeeper>
<interserver_http_host>127.0.0.1</interserver_http_host>
<remote_servers><main><shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard></main></remote_servers>
<users_config>{folder}/users.xml</users_config>
</clickhouse>"""
# The library logs in as `default`, so that user gets the rights of ours, and one that only a test needs.
GRANTS = (*rights.of_operator((26, 3))[rights.GRANTS], "GRANT SYSTEM DISTRIBUTED SENDS ON *.*")
USERS = f"""<clickhouse>
<profiles><default/></profiles>
<users><default><password/><grants><query>{"</query><query>".join(GRANTS)}</query></grants></default></users>
</clickhouse>"""
NO_SCHEMA = {"replica": "None", "shard": "None"}
_numbers = itertools.count()


@contextmanager
def running(command, folder=None):
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def zookeeper(tmp_path_factory):
    if missing := package_images.missing():
        pytest.skip(missing)
    folder = tmp_path_factory.mktemp("zookeeper")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = (package_images.OWN_FILES / "zookeeper/etc/zoo.cfg").read_text()
    (folder / "zoo.cfg").write_text(f"{settings}clientPort={port}\nclientPortAddress=127.0.0.1\ndataDir={folder}\n")
    java = [package_images.java_home() / "bin/java", "-Xmx96m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", ":".join(map(str, package_images.JARS))]
    with running([*java, "org.apache.zookeeper.server.ZooKeeperServerMain", folder / "zoo.cfg"]):
        block = {"nodes": [{"host": "127.0.0.1", "port": port}], "root": "/made/here"}
        eventually(lambda: keeper.ensure_root(block) == "")
        yield block


@pytest.fixture(scope="module")
def ports(zookeeper, tmp_path_factory):
    with ExitStack() as stack:
        processes, address = {}, f"127.0.0.1:{zookeeper['nodes'][0]['port']}{zookeeper['root']}"
        for name, shard in SHARDS.items():
            folder = tmp_path_factory.mktemp(name)
            (folder / "config.xml").write_text(
                CONFIG.format(name=name, shard=shard, folder=folder, **zookeeper["nodes"][0])
            )
            (folder / "queue").mkdir()  # a FileLog table must lie below the working folder
            only_here = "<author><password/></author>" if name == "first" else ""
            (folder / "users.xml").write_text(USERS.replace("</users>", f"{only_here}</users>"))
            command = [sys.executable, "-P", REPOSITORY / "tests/support/clickhouse_library.py", folder, address]
            processes[name] = stack.enter_context(running(command, folder))
        yield {name: int(process.stdout.readline()) for name, process in processes.items()}


@pytest.fixture(scope="module")
def servers(ports):
    return [Server(client(), pod_at(name, port), PASSWORD, direct=True) for name, port in ports.items()]


@pytest.fixture
def own(servers):
    """The name for the test's own database."""
    name = f"db{next(_numbers)}"
    yield name
    for server in servers:
        server.run(f"DROP DATABASE IF EXISTS {name}", {"database_atomic_wait_for_drop_and_detach_synchronously": 0})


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


def test_a_queue_is_not_consumed_while_a_view_that_its_rows_must_reach_is_missing(servers, own):
    first, second, _ = servers
    for server, column in [(first, "id"), (second, "another")]:
        server.run(f"CREATE DATABASE {own}")
        server.run(f"CREATE TABLE {own}.events ({column} UInt64) ENGINE = Log")
    for statement in [
        f"TABLE {own}.queue (id UInt64) ENGINE = FileLog('queue', 'CSV')",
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


def test_draining_does_not_wait_for_the_servers_own_queries(servers, own):
    first = servers[0]
    first.run(f"CREATE DATABASE {own}")
    first.run(
        f"CREATE MATERIALIZED VIEW {own}.slow REFRESH AFTER 1 YEAR ENGINE = Memory "
        "AS SELECT sleepEachRow(0.1) AS id FROM numbers(6000) SETTINGS max_block_size = 1"
    )
    eventually(lambda: first.number("SELECT count() FROM system.processes") == 2)
    assert first.running_queries() == 1  # the library has no users, so the question counts itself


class WithSqlUsers(Server):
    """The library cannot keep users made with SQL, so this one reports its own as such."""

    def column(self, query):
        return [each.replace("users_xml", "local_directory") for each in super().column(query)]


def foreseen(donor, monkeypatch, *, image="server:26.3", action=ADD, had_users=(), **configuration):
    """What the plan says of a second replica for the donor, as whether it refuses and why."""
    pod = {"name": "pod", "spec": {"containers": [{"name": "clickhouse", "image": image}]}}
    spec = {
        "defaults": {"templates": {"podTemplate": "pod"}},
        "configuration": {"clusters": [{"name": "main", "layout": {"replicasCount": 2}}], **configuration},
        "templates": {"podTemplates": [pod]},
    }
    users = f"<yandex><users>{''.join(f'<{name}/>' for name in had_users)}</users></yandex>"
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    listed = {kind: [] for kind in scene.KINDS} | {
        "StatefulSet": [{"metadata": {"name": "chi-db-main-0-0"}}],
        "Pod": [{"metadata": {"name": "chi-db-main-0-0-0"}, "status": ready}],
        "ConfigMap": [{"metadata": {"name": "chi-db-common-usersd"}, "data": {"users.xml": users}}],
    }
    seen = scene.of(client(), "data", "db", None, listed)
    aim = wanted.resolve(Snapshot("", {"metadata": {"name": "db", "namespace": "data"}, "spec": spec}, []), seen)
    monkeypatch.setattr(obstacles.servers, "of", lambda seen, name: donor if name == "chi-db-main-0-0" else None)
    new = aim.installation.hosts[1]
    found = obstacles.find(aim, seen, [Verdict(new, aim.of(new, seen), action)], lambda name: ["chi-db-main-0-0"])
    return [(each.refuses, each.message) for each in found]


def test_the_plan_knows_that_a_new_host_would_lack_a_views_definer(servers, ports, own, monkeypatch):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own}")
    first.run(
        f"CREATE MATERIALIZED VIEW {own}.yearly REFRESH AFTER 1 YEAR APPEND ENGINE = Memory EMPTY "
        "DEFINER = author AS SELECT 1 AS id"
    )
    assert f"Cannot create {own}.yearly: second answered with error 192" in refusal(copy_once, second, [first])

    plan = partial(
        foreseen, WithSqlUsers(client(), pod_at("first", ports["first"]), PASSWORD, direct=True), monkeypatch
    )
    ((refuses, message),) = plan()
    assert refuses and f"The definer of {own}.yearly is the user author, who was made with SQL" in message
    assert plan(users={"author/password": "secret"}) == []
    assert plan(clusters=[{"name": "main", "layout": {"replicasCount": 2}, "schemaPolicy": NO_SCHEMA}]) == []
    assert plan(action=REBUILD) == plan(settings={"startup_scripts/scripts/query": "…"}) == [(False, message)]

    assert foreseen(first, monkeypatch) == []  # it is in a file of the image
    ((refuses, message),) = foreseen(first, monkeypatch, had_users=["author"])
    assert refuses and message.endswith("whom this manifest no longer has.")


def test_the_plan_knows_of_a_right_and_a_collection_that_a_new_host_would_lack(servers, own, monkeypatch):
    first = servers[0]
    first.run(f"CREATE DATABASE {own}")
    first.run(f"CREATE VIEW {own}.unchecked SQL SECURITY NONE AS SELECT 1")
    first.run(
        f"CREATE DICTIONARY {own}.rates (id UInt64, rate UInt8) PRIMARY KEY id "
        "SOURCE(CLICKHOUSE(NAME bank)) LAYOUT(FLAT()) LIFETIME(0)"
    )
    assert foreseen(first, monkeypatch, settings={"named_collections/bank/table": "rates"}) == []
    right, collection = foreseen(first, monkeypatch, image="server:latest")
    assert right[0] and f"{own}.unchecked has SQL SECURITY NONE" in right[1]
    assert not collection[0] and f"{own}.rates uses the named collection bank" in collection[1]


def test_the_plan_says_when_it_cannot_read_the_schema(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        silent = Server(client(), pod_at("silent", closed.getsockname()[1]), PASSWORD, direct=True)
        ((refuses, message),) = foreseen(silent, monkeypatch)
    assert not refuses and "is unknown. silent gave no answer to SQL" in message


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


class Pretending(Server):
    """Shows its own database as a Replicated one, and notes the statements for that which it cannot run."""

    def __init__(self, ports, name, own):
        super().__init__(client(), pod_at(name, ports[name]), PASSWORD, direct=True)
        self.pretended, self.statements = own, []

    def rows(self, query, settings=None):
        engine = {"engine": "Replicated", "engine_full": f"Replicated('/{self.pretended}', '{{shard}}', '{{replica}}')"}
        found = super().rows(query, settings)
        return [row | engine if "engine_full" in row and row["name"] == self.pretended else row for row in found]

    def run(self, statement, *options):
        self.statements.append(statement)
        if "DATABASE REPLICA" not in statement:
            super().run(statement.partition(" ENGINE = Replicated(")[0], *options)

    define = run


def test_a_replicated_database_is_left_to_create_and_drop_its_own_tables(servers, ports, own):
    first, second = Pretending(ports, "first", own), Pretending(ports, "second", own)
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


def test_an_observer_reads_directly_and_cannot_write(ports):
    observer = Server(client(read_only=True), pod_at("first", ports["first"]), PASSWORD, direct=True)
    assert observer.vitals().marker == "one"
    with pytest.raises(OnlyObserving):
        observer.run("CREATE DATABASE forbidden")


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
