import re
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.processes import is_gone
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.server import AFRESH, MANAGE, Api
from tests.support.waiting import eventually

SMALL = {"QUARTERDECK_HOOK_WORKERS": 1, "QUARTERDECK_HELM_WORKERS": 1}
CLUSTER = "/clusters/default"


@pytest.fixture(scope="module")
def serve_program():
    return AFRESH


@pytest.fixture(scope="module")
def server(serve_for_module, tmp_path_factory):
    """It starts with no cluster and no Helm."""
    folder = tmp_path_factory.mktemp("missing")
    return serve_for_module(KUBECONFIG=folder / "kubeconfig", QUARTERDECK_HELM=folder / "helm", **SMALL)


def refusal(server, *arguments, **environment):
    command = [sys.executable, MANAGE, "serve", "--bind", "127.0.0.1:0", *arguments]
    result = subprocess.run(command, env=server.environment | environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def is_ready(server):
    return httpx.get(f"{server.url}readyz", trust_env=False, timeout=60).status_code == 200


def test_a_token_made_while_it_runs_works_at_once(server):
    api = Api(server.url, server.command("token", "late", "--role", "viewer").splitlines()[-1])
    assert api.get("/modules")["count"] == 0
    api.post("/operations/1/cancel", status=403)


def test_a_missing_helm_is_a_notice(server):
    (notice,) = server.api.get("/notices")["items"]
    assert "Helm is missing" in notice["detail"] and server.environment["QUARTERDECK_HELM"] in notice["detail"]


def test_each_fault_of_the_cluster_is_named_until_it_is_mended(server, cluster, tmp_path):
    def reports(text):
        eventually(lambda: text in server.api.get(CLUSTER)["error"])
        assert server.api.get(CLUSTER)["status"] == "unreachable" and is_ready(server)

    kubeconfig = tmp_path / server.environment["KUBECONFIG"]
    reports(f"there is no kubeconfig at {kubeconfig}")
    with Proxy(cluster.api.server) as proxy:
        write_kubeconfig(kubeconfig, cluster, proxy.url, {"token": "wrong"})
        reports("refused the credentials")
        write_kubeconfig(kubeconfig, cluster, proxy.url)
        server.api.wait_for(CLUSTER, status="connected", error="")
        proxy.go_down()
        reports(f"Cannot reach the cluster at {proxy.url}")
        proxy.come_back()
        server.api.wait_for(CLUSTER, status="connected", stale_since=None)
    kubeconfig.unlink()
    assert "Traceback" not in server.output


@pytest.mark.parametrize("name", ["web", "controller", "worker hooks", "worker helm"])
def test_a_killed_process_is_started_again(server, name):
    def supervised():
        return [process for process in server.processes(f"quarterdeck {name}") if process.ppid() == server.process.pid]

    (old,) = eventually(supervised)
    old.kill()
    eventually(lambda: set(supervised()) - {old})
    assert is_ready(server)
    assert f"The {name} process was killed by signal 9" in server.output


def test_only_the_web_process_shares_the_port(server):
    """Workers outlive a killed supervisor while they finish their steps, and must not block the next start."""
    port = urlsplit(server.url).port
    others = server.processes("quarterdeck controller") + server.processes("qcluster")
    assert others
    assert not [held for process in others for held in process.net_connections() if held.laddr.port == port]


def test_a_port_in_use_is_named(server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is already in use" in refusal(server, "--bind", f"127.0.0.1:{port}")


@pytest.mark.parametrize("bind", ["127.0.0.1:99999", "é..:80"])
def test_a_malformed_address_is_named(server, bind):
    assert "--bind takes HOST:PORT" in refusal(server, "--bind", bind)


@pytest.mark.parametrize(("name", "value"), [("QUARTERDECK_HOOK_WORKERS", "0"), ("DATABASE_URL", "mysql://")])
def test_a_bad_setting_is_named(server, name, value):
    assert f"{name} must" in refusal(server, **{name: value})


def test_a_second_serve_on_one_data_folder_is_refused(server):
    assert "Another Quarterdeck is using the data folder" in refusal(server)


def test_a_wrong_secret_key_is_refused(server):
    assert "encrypted with another key" in refusal(server, "--role", "web", QUARTERDECK_SECRET_KEY="wrong")


@pytest.mark.parametrize(
    ("file", "content"), [("secret.key", b""), ("secret.key", b"\xff"), ("quarterdeck.sqlite3", b"damaged" * 200)]
)
def test_a_damaged_file_in_the_data_folder_is_named(server, tmp_path, file, content):
    (tmp_path / file).write_bytes(content)
    assert str(tmp_path / file) in refusal(server, QUARTERDECK_DATA_DIR=str(tmp_path))


def test_sigterm_stops_everything_and_the_password_is_not_shown_again(server):
    everything = server.processes()
    assert server.stop() == 0
    assert all(map(is_gone, everything))
    server.start()
    assert len(re.findall(r"Password: \S{12,}", server.output)) == server.output.count(server.password) == 1
    assert "with the password from the first start" in server.output


def test_the_sandbox_ends_with_a_killed_supervisor_comes_back_and_ends_on_sigterm(serve):
    server = serve("--sandbox", QUARTERDECK_SANDBOX_PODS="simulated", **SMALL)
    server.api.wait_for(CLUSTER, status="connected", is_sandbox=True)
    assert server.processes("kube-apiserver")
    everything = server.processes()
    server.process.kill()
    server.process.wait()
    eventually(lambda: all(map(is_gone, everything)))
    server.start()
    everything = server.processes()
    assert server.processes("kube-apiserver") and server.stop() == 0
    assert [process for process in everything if not is_gone(process)] == []
    assert "Traceback" not in server.output
