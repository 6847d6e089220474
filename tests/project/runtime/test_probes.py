"""`/healthz` fails when a loop stands still, and only if a restart could help."""

import re
import signal
import socket
from contextlib import ExitStack, contextmanager

import httpx
import psutil
import psycopg
import pytest

from project.storage import transactions
from tests.project.runtime.hanging import PROGRAM
from tests.support.files import write_files
from tests.support.fleet import CHART, KEY
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.server import Server
from tests.support.waiting import eventually


class Probed(Server):
    def __init__(self, folder, environment, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.probes = f"127.0.0.1:{free.getsockname()[1]}"
        super().__init__(folder, ["--probes", self.probes, *arguments], environment, PROGRAM)

    def probe(self, path):
        return httpx.get(f"http://{self.probes}{path}", trust_env=False, verify=False, timeout=60)

    def reports(self, *stuck):
        """Waits until these are stuck, and no other."""

        def matches():
            answer = self.probe("/healthz")
            assert (answer.status_code, set(re.findall(r"the ([\w ]+) process", answer.text))) == (
                503 if stuck else 200,
                set(stuck),
            )
            return True

        eventually(matches)

    def member(self, pool, title):
        (parent,) = self.processes(f"quarterdeck worker {pool}")
        return eventually(lambda: [each for each in parent.children() if title in " ".join(each.cmdline())])[0]

    @contextmanager
    def hanging(self, *processes, flags=("hang",)):
        for flag in flags:
            (self.folder / flag).touch()
        for process in processes:
            process.send_signal(signal.SIGUSR1)
        try:
            yield
        finally:
            for flag in flags:
                (self.folder / flag).unlink()
        self.reports()


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def way_to_cluster(cluster):
    with Proxy(cluster.api.server) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def environment(postgres, cluster, way_to_cluster, tmp_path_factory):
    return {
        "DATABASE_URL": postgres.create_database("probes"),
        "KUBECONFIG": write_kubeconfig(tmp_path_factory.mktemp("probes") / "kubeconfig", cluster, way_to_cluster.url),
        "QUARTERDECK_SECRET_KEY": KEY,
        "QUARTERDECK_HOOK_WORKERS": 1,
        "QUARTERDECK_HELM_WORKERS": 1,
        "QUARTERDECK_SHUTDOWN_GRACE": "1s",
    }


@pytest.fixture(scope="module")
def server(environment, tmp_path_factory):
    with Probed(tmp_path_factory.mktemp("all"), environment) as server:
        eventually(lambda: "now leads" in server.output)
        yield server


def test_only_the_probes_are_served(server):
    assert [server.probe(path).status_code for path in ("/readyz", "/login", "/metrics")] == [200, 404, 404]


def test_each_loop_that_hangs_is_named_until_it_goes_on(server):
    with server.hanging(
        server.member("hooks", "pusher"), server.member("helm", "monitor"), flags=["hang", "hang-timers"]
    ):
        server.reports("worker hooks", "worker helm", "controller")
        assert httpx.get(f"{server.url}healthz", trust_env=False, timeout=60).status_code == 503


def test_a_standby_waits_but_must_not_hang(server, environment, tmp_path):
    with Probed(tmp_path, environment, "--role", "controller") as standby:
        with standby.hanging(psutil.Process(standby.process.pid)):
            standby.reports("serve")
        with standby.hanging(*standby.processes("quarterdeck controller")):
            standby.reports("controller")
        assert "now leads" not in standby.output


def test_a_busy_worker_and_a_lost_cluster_are_no_hang(server, cluster, way_to_cluster, namespace, tmp_path):
    cluster.helm("install", "note", write_files(tmp_path, CHART), "--namespace", namespace)
    server.api.wait_for(path := f"/clusters/default/releases/{namespace}/note", status="deployed")
    operation = server.api.post(f"{path}/upgrade", {"values": {"held": True}})
    eventually(lambda: cluster.api.find(f"/apis/batch/v1/namespaces/{namespace}/jobs/hold"))
    with ExitStack() as stack:
        stack.callback(way_to_cluster.come_back)
        # Once this one is late, whatever had stopped before it would be late as well.
        with server.hanging(server.member("hooks", "idle")):
            server.reports("worker hooks")
        assert server.api.get(f"/operations/{operation['id']}")["state"] == "running"
        way_to_cluster.go_down()
        server.api.wait_for("/clusters/default", status="unreachable")
        with server.hanging(*server.processes("quarterdeck worker hooks")):
            server.reports("worker hooks")


def test_nothing_counts_as_hung_while_the_database_is_away(server, postgres, environment):
    with server.hanging(server.member("hooks", "pusher")):
        server.reports("worker hooks")
        with psycopg.connect(environment["DATABASE_URL"]) as holder:
            holder.execute("SELECT pg_advisory_xact_lock(%s)", [transactions._WRITE_LOCK])
            assert server.probe("/healthz").status_code == 200
        postgres.stop()
        try:
            assert [server.probe(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        finally:
            postgres.start()
        server.reports("worker hooks")
