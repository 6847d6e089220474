"""`serve` behind PgBouncer, and the bound on the web role's connections to PostgreSQL."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import psycopg
import pytest
from websockets.sync.client import connect

from project.storage import lending
from project.storage.transactions import _WRITE_LOCK
from tests.support.chart_servers import ChartRepository
from tests.support.files import write_files
from tests.support.fleet import CHART
from tests.support.forking import Forked
from tests.support.pgbouncer import PgBouncer
from tests.support.postgres import Postgres
from tests.support.server import Server
from tests.support.waiting import eventually

KEY, PASSWORD = "Shared by all commands", "the-first-password"
BOUND = 3
SESSIONS = "SELECT state, query, wait_event FROM pg_stat_activity WHERE datname = %s AND pid <> pg_backend_pid()"


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def pooler(postgres):
    postgres.create_database("pooled")
    with PgBouncer(
        postgres,
        session="dbname=pooled pool_size=50",
        transaction="dbname=postgres pool_mode=transaction",
        statement="dbname=postgres pool_mode=statement",
        full="dbname=postgres pool_size=1",
    ) as running:
        yield running


def command(folder, url, *arguments, **environment):
    """Its exit code and its output."""
    settings = {"DATABASE_URL": url, "QUARTERDECK_SECRET_KEY": KEY, "QUARTERDECK_DATA_DIR": str(folder / "data")}
    (log := folder / "command.log").write_text("")
    return Forked(arguments, os.environ | settings | environment, folder, log).wait(120), log.read_text()


def running(folder, url, *arguments, **environment):
    settings = {"DATABASE_URL": url, "QUARTERDECK_SECRET_KEY": KEY, "QUARTERDECK_ADMIN_PASSWORD": PASSWORD}
    return Server(folder, arguments, settings | environment)


@contextmanager
def logged_in(server):
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    with httpx.Client(base_url=server.url, trust_env=False, timeout=120, limits=limits) as browser:
        browser.get("/login")
        form = {"username": "admin", "password": PASSWORD}
        browser.post("/login", data=form, headers={"X-CSRFToken": browser.cookies["quarterdeck_csrf"]})
        browser.headers["X-CSRFToken"] = browser.cookies["quarterdeck_csrf"]
        yield browser


@contextmanager
def listening(server, browser, topic):
    cookie = {"Cookie": f"quarterdeck_session={browser.cookies['quarterdeck_session']}"}
    with connect(f"{server.url.replace('http', 'ws')}ws/live", additional_headers=cookie, proxy=None) as socket:
        socket.send(json.dumps({"topics": [topic]}))
        while json.loads(socket.recv(60)) != {"alive": True}:
            pass
        yield socket


def test_every_role_and_the_maintenance_work_through_pgbouncer(postgres, pooler, cluster, namespace, tmp_path):
    url, small = pooler.url("session"), {"QUARTERDECK_HOOK_WORKERS": 1, "QUARTERDECK_HELM_WORKERS": 1}
    cluster.helm("install", "note", write_files(tmp_path / "chart", CHART), "--namespace", namespace, "--set", "a=old")
    with running(tmp_path, url, **small, **cluster.environment) as server, logged_in(server) as browser:
        server.api.wait_for(release := f"/clusters/default/releases/{namespace}/note", status="deployed")
        with listening(server, browser, "operations") as socket:
            server.api.succeeded(server.api.post(f"{release}/upgrade", {"values": {"a": "new"}}))
            assert json.loads(socket.recv(60)) == {"changed": ["operations"]}
        assert cluster.config_map(namespace, "note") == {"a": "new"}
        assert any(query.startswith("LISTEN") for _, query, _ in postgres.rows("pooled", SESSIONS, "pooled"))
        assert command(tmp_path, url, "backup", "all.backup")[0] == 0
        assert "in use" in command(tmp_path, url, "restore", "--replace", "all.backup")[1]

    # PgBouncer keeps the sessions, and they must not pass for a running Quarterdeck.
    assert postgres.rows("pooled", SESSIONS, "pooled")
    code, output = command(tmp_path, url, "restore", "--replace", "all.backup")
    assert code == 0, output


@pytest.mark.parametrize(
    ("query", "limit"), [("", "5s"), ("?options=-c%20idle_in_transaction_session_timeout%3D9s", "9s")]
)
def test_a_session_gets_its_limit_on_idle_transactions(postgres, pooler, tmp_path, query, limit):
    code = (
        "from django.db import connection; cursor = connection.cursor();"
        "cursor.execute('SHOW idle_in_transaction_session_timeout'); print(*cursor.fetchone())"
    )
    url = postgres.url() + query if query else pooler.url("session")
    assert command(tmp_path, url, "shell", "--no-imports", "--command", code) == (0, f"{limit}\n")


@pytest.mark.parametrize(
    ("database", "arguments", "cause"),
    [
        ("transaction", ["serve", "--role", "worker"], "Set pool_mode=session"),
        ("statement", ["token", "ci"], "Set pool_mode=session"),
        ("full?connect_timeout=2", ["serve", "--role", "worker"], "whether the pool is full"),
        ("unknown", ["serve", "--role", "worker"], "no such database: unknown"),
    ],
)
def test_a_pooler_that_cannot_work_is_named_before_anything_is_locked(
    postgres, pooler, tmp_path, database, arguments, cause
):
    code, output = command(tmp_path, pooler.url(database), *arguments)

    assert (code, cause in output, "Traceback" in output) == (1, True, False), output
    assert postgres.rows("postgres", "SELECT FROM pg_locks WHERE locktype = 'advisory'") == []


@pytest.fixture(scope="module")
def web(postgres, tmp_path_factory):
    """PostgreSQL itself refuses it any connection beyond those that the docs promise."""
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute("CREATE ROLE web LOGIN")
        admin.execute("CREATE DATABASE bounded OWNER web")
    url = postgres.url("bounded").replace("quarterdeck@", "web@")
    with running(tmp_path_factory.mktemp("web"), url, "--role", "web", QUARTERDECK_WEB_CONNECTIONS=BOUND) as server:
        server.api.get("/notices")
        eventually(lambda: len(postgres.rows("bounded", SESSIONS, "bounded")) <= 2)
        with psycopg.connect(postgres.url(), autocommit=True) as admin:
            admin.execute(f"ALTER ROLE web CONNECTION LIMIT {BOUND + 2}")
        yield server
        with psycopg.connect(postgres.url(), autocommit=True) as admin:
            admin.execute("ALTER ROLE web CONNECTION LIMIT -1")


def test_a_burst_of_requests_and_sockets_shares_a_few_connections(postgres, web, tmp_path):
    def waiting_to_write():
        return [event for *_, event in postgres.rows("bounded", SESSIONS, "bounded")].count("advisory")

    with ExitStack() as stack, ThreadPoolExecutor(120) as threads:
        browser, site = stack.enter_context(logged_in(web)), stack.enter_context(ChartRepository(tmp_path))
        opening = [threads.submit(stack.enter_context, listening(web, browser, "charts")) for _ in range(40)]
        sockets = [each.result() for each in opening]
        with psycopg.connect(postgres.url("bounded")) as other_writer:
            other_writer.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITE_LOCK])
            bodies = [{"name": f"burst-{number}", "url": site.url} for number in range(40)]
            writes = [threads.submit(browser.post, "/api/v1/repositories", json=body) for body in bodies]
            reads = [threads.submit(browser.get, path) for path in ["/", "/audit", "/api/v1/charts", "/readyz"] * 20]
            eventually(lambda: waiting_to_write() == BOUND)

        assert {each.result().status_code for each in writes} == {201}
        assert {each.result().status_code for each in reads} == {200}
        assert [json.loads(each.recv(60)) for each in sockets] == [{"changed": ["charts"]}] * 40
        assert browser.get("/api/v1/repositories", params={"limit": 1}).json()["count"] >= 40
    assert "too many connections" not in web.output


def test_requests_that_hang_elsewhere_hold_no_connection(web, tmp_path):
    go_on, count = threading.Event(), 3 * BOUND
    with ChartRepository(tmp_path) as site, logged_in(web) as browser, ThreadPoolExecutor(count) as threads:
        site.routes["/index.yaml"] = lambda request: (go_on.wait(120), (404, {}, b""))[1]
        bodies = [{"name": f"hung-{number}", "url": site.url} for number in range(count)]
        try:
            hung = [threads.submit(browser.post, "/api/v1/repositories", json=body) for body in bodies]
            eventually(lambda: len(site.requests) == count)

            assert browser.delete("/api/v1/repositories/hung-0").status_code == 204
            assert not any(each.done() for each in hung)
        finally:
            go_on.set()
        assert sorted(each.result().status_code for each in hung) == [201] * (count - 1) + [404]


def test_an_outage_is_a_503_and_the_first_request_after_it_succeeds(postgres, web):
    with logged_in(web) as browser:
        postgres.stop()
        try:
            paths = ["/", "/api/v1/charts", "/readyz"] * BOUND  # more than there are places to lose
            assert {browser.get(path).status_code for path in paths} == {503}
        finally:
            postgres.start()
        assert browser.get("/").status_code == 200

        postgres.rows("postgres", "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'web'")
        assert browser.get("/").status_code == 200


def test_a_wait_for_a_connection_ends_with_its_cause(monkeypatch):
    monkeypatch.setattr(lending, "WAIT_SECONDS", 0)
    (lender := lending.Lender(1)).lend(object, bool)

    with pytest.raises(lending.Busy, match="QUARTERDECK_WEB_CONNECTIONS"):
        lender.lend(object, bool)
