"""What a plan foresees of a schema copy, on current ClickHouse."""

import socket
from functools import partial

import pytest

from releases_app.installations.clickhouse.server import Server
from releases_app.installations.observed.ledger import Snapshot
from releases_app.installations.observed.live import Live
from releases_app.installations.plan import obstacles, snapshots
from releases_app.installations.plan.verdicts import ADD, REBUILD, Verdict
from tests.releases_app.installations.clickhouse.library import Library
from tests.releases_app.installations.clickhouse.support import PASSWORD, client, copy_once, pod_at, refusal

pytestmark = pytest.mark.slow


NO_SCHEMA = {"replica": "None", "shard": "None"}


class WithSqlUsers(Library):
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
    listed = {
        "StatefulSet": [{"metadata": {"name": "chi-db-main-0-0"}}],
        "Pod": [{"metadata": {"name": "chi-db-main-0-0-0"}, "status": ready}],
        "ConfigMap": [{"metadata": {"name": "chi-db-common-usersd"}, "data": {"users.xml": users}}],
    }
    seen = Live.of(client(), "data", "db", None, listed)
    aim = snapshots.resolve(Snapshot("", {"metadata": {"name": "db", "namespace": "data"}, "spec": spec}, []), seen)
    monkeypatch.setattr(obstacles.servers, "of", lambda seen, name: donor if name == "chi-db-main-0-0" else None)
    new = aim.installation.hosts[1]
    found = obstacles.find(aim, seen, [Verdict(new, aim.of(new, seen), action)])
    return [(each.refuses, each.message) for each in found]


def test_the_plan_knows_that_a_new_host_would_lack_a_views_definer(servers, own, monkeypatch):
    first, second, _ = servers
    first.run(f"CREATE DATABASE {own}")
    first.run(
        f"CREATE MATERIALIZED VIEW {own}.yearly REFRESH AFTER 1 YEAR APPEND ENGINE = Memory EMPTY "
        "DEFINER = author AS SELECT 1 AS id"
    )
    assert f"Cannot create {own}.yearly: second answered with error 192" in refusal(copy_once, second, [first])

    plan = partial(foreseen, WithSqlUsers(first.folder, first.port), monkeypatch)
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
