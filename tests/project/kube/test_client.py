import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from project.clusters import access
from project.kube import credentials
from project.kube import exec as pod_exec
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError, Unreachable
from tests.support.proxy import write_kubeconfig
from tests.support.server import REPOSITORY


def kubeconfig_text(current, **servers):
    return json.dumps(
        {
            "current-context": current,
            "contexts": [{"name": name, "context": {"cluster": name}} for name in servers],
            "clusters": [{"name": name, "cluster": {"server": server}} for name, server in servers.items()],
        }
    )


def test_only_the_servers_word_counts_as_absence(cluster, namespace, tmp_path):
    path = resource_path("v1", "configmaps", namespace, "missing")
    assert cluster.api.find(path) is None
    assert cluster.api.find(resource_path("unknown.test/v1", "things", namespace, "missing")) is None
    stranger = KubeClient(str(write_kubeconfig(tmp_path / "kubeconfig", cluster, user={"token": "wrong"})))
    with pytest.raises(ApiError, match="refused the credentials"):
        stranger.find(path)


def test_a_refusal_carries_the_servers_message(cluster, namespace):
    with pytest.raises(ApiError, match=r"422.*metadata\.name") as refusal:
        cluster.api.create(resource_path("v1", "configmaps", namespace), {"metadata": {"name": "No Good"}})
    assert not refusal.value.transient


@pytest.mark.parametrize(("status", "body"), [(404, b"<h1>Not Found</h1>"), (200, b"<h1>Log in</h1>"), (200, b"null")])
def test_another_kind_of_server_is_never_taken_for_an_empty_cluster(tmp_path, status, body):
    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        (tmp_path / "config").write_text(kubeconfig_text("a", a=f"http://127.0.0.1:{server.server_port}"))
        with pytest.raises(Unreachable, match="did not answer like a Kubernetes API server"):
            KubeClient(str(tmp_path / "config")).find(resource_path("v1", "configmaps", "default", "settings"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no kubeconfig"),
        ("a: [", "cannot be read"),
        ("", "has no current context"),
        ("current-context: gone", "cannot be used"),
        ("{current-context: a, contexts: 5}", "cannot be used"),
    ],
)
def test_an_unusable_kubeconfig_is_named_with_its_fault(tmp_path, text, message):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(Unreachable, match=message) as problem:
        KubeClient(str(tmp_path / "config"))
    assert str(tmp_path / "config") in str(problem.value)


def test_a_killed_process_leaves_no_client_key_on_disk(cluster, tmp_path):
    kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", cluster)
    script = "import os, sys; from project.kube.client import *; KubeClient(sys.argv[1]).get('/api'); os._exit(0)"
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, kubeconfig], env=environment, cwd=REPOSITORY, check=True)
    assert list(tmp_path.iterdir()) == [kubeconfig]


def test_switching_the_context_elsewhere_redirects_neither_us_nor_our_children(db, settings, tmp_path):
    servers = {"staging": "http://127.0.0.1:1", "production": "http://127.0.0.1:2"}
    settings.KUBECONFIG = str(tmp_path / "config")
    (tmp_path / "config").write_text(kubeconfig_text("staging", **servers))
    assert access.context("default") == "staging"
    (tmp_path / "config").write_text(kubeconfig_text("production", **servers))
    assert access.client("default", fresh=True).server == servers["staging"]
    assert credentials.current_context(access.child_environment("default")["KUBECONFIG"]) == "staging"


def test_no_websocket_handshake_is_lost(cluster, namespace):
    """Reading and writing one TLS connection from two threads loses about one in two hundred."""
    pod = {"metadata": {"namespace": namespace, "name": "absent"}}
    for _ in range(500):
        with pytest.raises(ApiError, match="not found"):
            pod_exec.run(cluster.api, pod, ["true"], container="main")
