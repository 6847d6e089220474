"""The roles as separate programs that share only a PostgreSQL database and the key."""

import subprocess
import sys

import httpx
import psycopg
import pytest

from tests.support.files import write_files
from tests.support.postgres import Postgres
from tests.support.server import MANAGE, REPOSITORY
from tests.support.waiting import eventually

CHART = {
    "Chart.yaml": "{apiVersion: v2, name: note, version: 1.0.0}",
    "templates/note.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {a: '{{ .Values.a }}' } }",
}


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def roles(postgres, cluster, serve_for_module):
    shared = {
        "DATABASE_URL": postgres.create_database("roles"),
        "QUARTERDECK_SECRET_KEY": "shared by all roles",
        "QUARTERDECK_HOOK_WORKERS": 1,
        "QUARTERDECK_HELM_WORKERS": 1,
        **cluster.environment,
    }
    names = {"web": "web", "controller": "controller", "worker": "worker", "standby": "controller"}
    return {name: serve_for_module("--role", role, **shared) for name, role in names.items()}


@pytest.fixture
def upgrade(roles, cluster, namespace, tmp_path):
    cluster.helm("install", "note", write_files(tmp_path, CHART), "--namespace", namespace, "--set", "a=old")
    api, release = roles["web"].api, f"/clusters/default/releases/{namespace}/note"
    api.wait_for(release, status="deployed")

    def upgrade():
        api.succeeded(api.post(f"{release}/upgrade", {"values": {"a": "new"}}))
        api.wait_for(release, revision=2, status="deployed")
        return cluster.config_map(namespace, "note"), cluster.history(namespace, "note")

    return upgrade


UPGRADED = ({"a": "new"}, [(1, "superseded"), (2, "deployed")])


def leader(postgres):
    with psycopg.connect(postgres.url("roles")) as database:
        return database.execute("SELECT controller FROM runtime_instance").fetchone()[0]


def test_each_role_runs_only_its_own_processes(roles):
    for name in ("web", "controller", "worker"):
        running = [title for title in ("web", "controller", "worker") if roles[name].processes(f"quarterdeck {title}")]
        assert running == [name]


def test_roles_that_run_apart_carry_out_an_upgrade(upgrade):
    assert upgrade() == UPGRADED


def test_the_standby_controller_takes_over(roles, postgres, upgrade):
    (standby,) = roles["standby"].processes("quarterdeck controller")
    assert f":{standby.pid}/" not in leader(postgres)
    roles["controller"].stop()
    eventually(lambda: f":{standby.pid}/" in leader(postgres))
    assert upgrade() == UPGRADED


def test_every_role_outlives_a_restart_of_the_database(roles, postgres, upgrade):
    postgres.stop()
    try:
        probes = [httpx.get(roles["web"].url + path, trust_env=False).status_code for path in ("healthz", "readyz")]
        command = [sys.executable, MANAGE, "serve", "--role", "worker"]
        late = subprocess.run(command, env=roles["worker"].environment, capture_output=True, text=True, timeout=60)
    finally:
        postgres.start()
    assert probes == [200, 503]
    assert late.stderr.startswith("Error: The database roles cannot be used")
    assert upgrade() == UPGRADED


def test_the_engine_and_the_storage_behave_as_on_sqlite(postgres, roles):
    environment = roles["web"].environment | {"TEST_POSTGRES_URL": postgres.url(), "PYTEST_ADDOPTS": ""}
    suites = ["tests/storage", "tests/operations/test_leases.py", "tests/operations/test_keeping.py"]
    options = ["-q", "-p", "no:cacheprovider", "--ds", "tests.storage.postgres_settings"]
    command = [sys.executable, "-m", "pytest", *options, *suites]
    result = subprocess.run(command, env=environment, cwd=REPOSITORY, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
