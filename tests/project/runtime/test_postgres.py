"""Two copies of each role on PostgreSQL and Valkey, with structured logs."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from datetime import timedelta
from urllib.parse import urlsplit

import httpx
import pytest
from django.conf import settings
from websockets.sync.client import connect

from tests.support.files import write_files
from tests.support.fleet import CHART, KEY, ROLES, Fleet, frozen
from tests.support.postgres import Postgres
from tests.support.processes import is_gone
from tests.support.server import MANAGE, REPOSITORY
from tests.support.valkey import PASSWORD, Valkey
from tests.support.waiting import eventually

UPGRADED = ({"a": "new"}, [(1, "superseded"), (2, "deployed")])
LEASE = timedelta(seconds=settings.LEASE_SECONDS)


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def valkey():
    with Valkey() as server:
        yield server


@pytest.fixture(scope="module")
def fleet(postgres, valkey, cluster, tmp_path_factory):
    environment = {
        "REDIS_URL": valkey.url,
        "QUARTERDECK_LOG_FORMAT": "json",
        "QUARTERDECK_LOG_LEVEL": "debug",
        "QUARTERDECK_HOOK_WORKERS": 1,
        "QUARTERDECK_HELM_WORKERS": 1,
    }
    with Fleet(tmp_path_factory.mktemp("fleet"), postgres, **environment, **cluster.environment) as fleet:
        yield fleet


@pytest.fixture
def release(fleet, cluster, namespace, tmp_path):
    cluster.helm("install", "note", write_files(tmp_path, CHART), "--namespace", namespace, "--set", "a=old")
    fleet.api.wait_for(path := f"/clusters/default/releases/{namespace}/note", status="deployed")
    return path


@pytest.fixture
def upgrade(fleet, release, cluster, namespace):
    def upgrade():
        fleet.api.succeeded(fleet.api.post(f"{release}/upgrade", {"values": {"a": "new", "password": "Hush-123"}}))
        fleet.api.wait_for(release, revision=2, status="deployed")
        return cluster.config_map(namespace, "note"), cluster.history(namespace, "note")

    return upgrade


def first_password(fleet):
    (file,) = (file for web in fleet.copies["web"] if (file := web.folder / "data" / "first-password").exists())
    return file.read_text().strip()


def log_of(server):
    return [json.loads(line) for line in server.output.split("\n")[:-1]]


def test_each_copy_runs_only_its_own_role(fleet):
    for role, copies in fleet.copies.items():
        for server in copies:
            eventually(lambda server=server, role=role: server.processes(f"quarterdeck {role}"))
            assert [title for title in ROLES if server.processes(f"quarterdeck {title}")] == [role]


def test_a_browser_on_either_web_process_sees_an_upgrade_asked_for_on_one(fleet, valkey, namespace, upgrade):
    with httpx.Client(base_url=fleet.copies["web"][0].url, trust_env=False, timeout=60) as http:
        http.get("/login")
        form = {"username": "admin", "password": first_password(fleet)}
        http.post("/login", data=form, headers={"X-CSRFToken": http.cookies["quarterdeck_csrf"]})
        cookie = {"Cookie": f"quarterdeck_session={http.cookies['quarterdeck_session']}"}
    (latest,) = fleet.row("SELECT coalesce(max(id), 0) FROM operations_operation")
    # One topic for each operation that may come next. A refresh of everything would name them all.
    topics = [f"operation:{latest + number}" for number in range(1, 20)]
    with ExitStack() as stack:
        addresses = [f"{web.url.replace('http', 'ws')}ws/live" for web in fleet.copies["web"]]
        sockets = [stack.enter_context(connect(each, additional_headers=cookie, proxy=None)) for each in addresses]
        for each in sockets:
            each.send(json.dumps({"topics": topics}))
            while json.loads(each.recv(60)) != {"alive": True}:
                pass
        assert upgrade() == UPGRADED
        (ours,) = fleet.row("SELECT id FROM operations_operation WHERE target LIKE %s", f"%/{namespace}/note")
        for each in sockets:
            while json.loads(each.recv(60)) != {"changed": [f"operation:{ours}"]}:
                pass
    assert valkey.client.info("commandstats")["cmdstat_rpush"]["calls"]


def test_a_killed_controller_and_a_killed_worker_are_taken_over(fleet, release, cluster, namespace):
    operation = fleet.hold_upgrade(cluster, namespace)
    leader, _ = fleet.controller_lease()
    for role, lease in (("controller", fleet.controller_lease), ("worker", lambda: fleet.worker_lease(operation))):
        fleet.holder(role, lease)[1].kill()
    fleet.api.succeeded(operation)
    assert fleet.controller_lease()[0] not in ("", leader)
    assert cluster.config_map(namespace, "note") == {"a": "held"}


def test_frozen_copies_are_dead_before_others_take_over_and_the_lane_keeps_its_order(
    fleet, release, cluster, namespace
):
    operation = fleet.hold_upgrade(cluster, namespace)
    behind = fleet.api.post(f"{release}/upgrade", {"values": {"a": "last"}})
    controllers, controller = fleet.holder("controller", fleet.controller_lease)
    workers, worker = fleet.holder("worker", lambda: fleet.worker_lease(operation))
    helms = workers.processes("helm upgrade")
    writers = [controller, worker, *helms, *(helm.parent() for helm in helms)]  # with its watchdog
    with frozen(controllers, workers):
        (leader, led_until), (_, worked_until) = fleet.controller_lease(), fleet.worker_lease(operation)
        (now,) = fleet.row("SELECT clock_timestamp()")
        assert max(led_until, worked_until) <= now + LEASE
        eventually(lambda: fleet.controller_lease()[0] != leader)
        assert fleet.controller_lease()[1] - LEASE >= led_until
        fleet.api.succeeded(behind)
        assert len(writers) > 2 and all(map(is_gone, writers))  # only the kernel can have done that
    fleet.api.succeeded(operation)
    taken_over_at, finished_at, next_started_at = fleet.row(
        """SELECT max(step.started_at), max(first.finished_at), max(second.started_at)
           FROM operations_step step, operations_operation first, operations_operation second
           WHERE step.attempts > 1 AND step.operation_id = first.id AND first.id = %s AND second.id = %s""",
        operation["id"],
        behind["id"],
    )
    assert worked_until <= taken_over_at <= finished_at <= next_started_at
    eventually(lambda: controllers.processes("quarterdeck controller") and not worker.is_running())
    eventually(lambda: all("It did not renew its lease in time" in each.output for each in (controllers, workers)))
    assert [status for _, status in cluster.history(namespace, "note")][1:] == ["failed", "superseded", "deployed"]
    assert cluster.config_map(namespace, "note") == {"a": "last"}


def test_every_role_outlives_a_restart_of_the_database_and_the_loss_of_the_broker(fleet, postgres, valkey, upgrade):
    valkey.stop()
    postgres.stop()
    try:
        url = fleet.copies["web"][0].url
        probes = [httpx.get(url + path, trust_env=False, timeout=60).status_code for path in ("healthz", "readyz")]
        command, environment = [sys.executable, MANAGE, "serve", "--role", "worker"], fleet.servers[-1].environment
        late = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    finally:
        postgres.start()
    try:
        assert upgrade() == UPGRADED
    finally:
        valkey.start()
    assert (probes, late.returncode) == ([200, 503], 1)
    assert json.loads(late.stderr)["message"].startswith("The database fleet cannot be used")


def test_every_process_logs_json_with_its_role_and_operation_and_no_secret(fleet, namespace, upgrade):
    upgrade()
    web, worker = fleet.copies["web"][1], fleet.copies["worker"][1]
    with socket.create_connection(("127.0.0.1", urlsplit(web.url).port)) as client:
        client.sendall(b"not HTTP\r\n\r\n")
        client.recv(1)
    eventually(lambda: worker.processes("monitor"))[0].kill()

    def logged(**fields):
        return [entry for server in fleet.servers for entry in log_of(server) if entry.items() >= fields.items()]

    eventually(lambda: logged(role="web", logger="uvicorn.error") and logged(role="worker", logger="django-q"))
    assert logged(role="controller", message="This controller now leads.")
    operation, target = fleet.row(
        "SELECT id, target FROM operations_operation WHERE target LIKE %s", f"%/{namespace}/%"
    )
    assert logged(role="worker", level="info", operation=operation, target=target)
    everything = "".join(server.output for server in fleet.servers)
    assert not [secret for secret in (KEY, PASSWORD, first_password(fleet), "Hush-123") if secret in everything]


def test_the_engine_and_the_storage_behave_as_on_sqlite(postgres):
    environment = {**os.environ, "TEST_POSTGRES_URL": postgres.url(), "PYTEST_ADDOPTS": ""}
    options = ["-q", "-p", "no:cacheprovider", "--ds", "tests.project.storage.postgres_settings"]
    # The tests above run real pools on PostgreSQL.
    suites = ["tests/project/storage", "tests/project/operations", "-m", "not slow"]
    suites += [f"tests/modules_app/runner/test_{name}.py" for name in ("batches", "budget", "queue_limit")]
    command = [sys.executable, "-m", "pytest", *options, *suites]
    result = subprocess.run(command, env=environment, cwd=REPOSITORY, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
