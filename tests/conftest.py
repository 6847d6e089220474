import gc
import itertools
import os
import shutil
from collections import defaultdict
from contextlib import ExitStack

import pytest

from project.sandbox.cluster import Sandbox, missing_for_real_pods
from tests.support.cluster import Cluster
from tests.support.forking import Forked
from tests.support.server import Server
from tests.support.waiting import eventually

pytest_plugins = [
    "tests.support.browser",
    "tests.support.clickhouse",
    "tests.support.clients",
    "tests.support.engine",
    "tests.support.receivers",
    "tests.support.time_limits",
]

SLOW_FIXTURES = {"cluster", "real_cluster", "migrated_data", "browser", "new_directory", "postgres"}
_numbers = itertools.count(1)
_running = {"cluster": ExitStack(), "real_cluster": ExitStack()}
_UNNEEDED = pytest.StashKey[list]()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    needs = defaultdict(set)
    for item in items:
        needs[item.path].update(item.fixturenames)
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow"):
            needs[item.path].add("slow")
    yield
    items.sort(key=lambda item: (_turn(needs[item.path]), item.path))
    needed_later = set()
    for item in reversed(items):
        needed_later |= needs[item.path]
        item.stash[_UNNEEDED] = [name for name in _running if name not in needed_later]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """An idle cluster takes a tenth of a core or more, so it ends after the last file that needs it."""
    for name in item.stash[_UNNEEDED]:
        _running[name].close()


def _turn(needs):
    """A shared cluster costs CPU from its first use on, so it starts late. Short files fill the gaps at the end."""
    if "real_cluster" in needs:
        return 2
    if "cluster" in needs:
        return 1
    if needs & {"browser", "new_directory"}:
        return 0
    return 3 if "slow" in needs else 4


def pytest_collection_finish():
    gc.set_threshold(20_000)  # as in the product
    gc.freeze()  # or every full collection would walk all the modules and tests again


def _forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skipped test: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A real API server with simulated pods. All tests share it, each in a namespace of its own."""
    with _running["cluster"] as stack:
        yield Cluster(stack.enter_context(Sandbox(tmp_path_factory.mktemp("cluster") / "sandbox", "simulated")))


@pytest.fixture(scope="session")
def real_cluster(tmp_path_factory):
    """A cluster whose pods run. All tests that need that share it, each in a namespace of its own."""
    if missing := missing_for_real_pods():
        pytest.skip(missing)
    with _running["real_cluster"] as stack:
        yield Cluster(stack.enter_context(Sandbox(tmp_path_factory.mktemp("real") / "sandbox", "real")))


@pytest.fixture
def real_namespace(real_cluster):
    name = f"test-{next(_numbers)}"
    real_cluster.api.create("/api/v1/namespaces", {"metadata": {"name": name}})
    # Pods are refused until this exists.
    eventually(lambda: real_cluster.api.find(f"/api/v1/namespaces/{name}/serviceaccounts/default"))
    yield name
    real_cluster.api.delete(f"/api/v1/namespaces/{name}")


@pytest.fixture
def namespace(cluster):
    name = f"test-{next(_numbers)}"
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": name}})
    yield name
    cluster.api.delete(f"/api/v1/namespaces/{name}")


@pytest.fixture(scope="session")
def migrated_data(tmp_path_factory):
    """A data folder to copy, which saves each server its migrations and a token for each role."""
    folder = tmp_path_factory.mktemp("migrated")
    environment = {**os.environ, "QUARTERDECK_DATA_DIR": str(folder)}
    for role in ("viewer", "planner", "operator", "admin"):
        printed = folder / f"{role}.token"
        assert Forked(["token", role, "--role", role], environment, folder, printed).wait() == 0, printed.read_text()
    return folder


@pytest.fixture(scope="session")
def new_server(tmp_path_factory, migrated_data):
    """Makes a `Server` with data of its own, to start in a `with`. For fixtures that last longer than a module."""

    def new(arguments=(), environment=None, program=None):
        folder = tmp_path_factory.mktemp("server")
        shutil.copytree(migrated_data, folder / "data")
        return Server(folder, arguments, environment, program)

    return new


@pytest.fixture(scope="module")
def serve_program():
    """A module that tests the process itself overrides this with `AFRESH`."""
    return


def _servers(new_server, program):
    with ExitStack() as stack:
        yield lambda *arguments, **environment: stack.enter_context(new_server(arguments, environment, program))


@pytest.fixture
def serve(new_server, serve_program):
    """Starts `manage.py serve` with these arguments and environment variables."""
    yield from _servers(new_server, serve_program)


@pytest.fixture(scope="module")
def serve_for_module(new_server, serve_program):
    yield from _servers(new_server, serve_program)
