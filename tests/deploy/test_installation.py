"""The chart's life in a cluster with real pods, by the commands of docs/deploying.md."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from project.processes import tools
from tests.deploy import image
from tests.deploy.support import CHART
from tests.releases.support import RELEASES, SHOP, archive_of
from tests.support.server import Api
from tests.support.waiting import eventually

VALUES = {
    "image": {"repository": "sandbox.test/quarterdeck", "pullPolicy": "Never"},
    "publicUrl": "https://ops.example.com/deck",
    "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
    "extraEnv": [{"name": f"QUARTERDECK_{pool}_WORKERS", "value": "1"} for pool in ("HOOK", "HELM")],
}


class Installation:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    def helm(self, *arguments):
        return self.cluster.helm("--namespace", self.namespace, *arguments, input=json.dumps(VALUES))

    def kubectl(self, *arguments, input=None):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, input=input)

    def upgrade(self, values):
        """Returns the notes, once the only pod is a new one and ready."""
        before = {pod["metadata"]["uid"] for pod in self._pods()}
        notes = self.helm("upgrade", "--install", "quarterdeck", CHART, "--values", "-", "--set", values)

        def is_ready():
            pods = self._pods()
            assert len(pods) == 1, pods
            assert pods[0]["metadata"]["uid"] not in before
            assert [each["ready"] for each in pods[0]["status"].get("containerStatuses", [])] == [True], pods
            return pods[0]["metadata"]["name"]

        self.pod = eventually(is_ready, 180)
        return notes

    def run(self, *command, input=None):
        return self.kubectl("exec", *(["--stdin"] if input else []), self.pod, "--", *command, input=input)

    def shown_by(self, notes, secret):
        name, template = re.search(rf"get secret (\S+{secret}) --output '(.*)'", notes).groups()
        return self.kubectl("get", "secret", name, "--output", template)

    @contextmanager
    def forwarded(self):
        command = [tools.ensure("kubernetes") / "kubectl", "port-forward", "service/quarterdeck", ":80"]
        options = {"env": {**os.environ, **self.cluster.environment}, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*command, "--namespace", self.namespace], **options) as forwarder:
            try:
                yield f"http://{re.search(r'127.0.0.1:[0-9]+', forwarder.stdout.readline())[0]}/deck/"
            finally:
                forwarder.terminate()

    def _pods(self):
        return self.cluster.api.get(f"/api/v1/namespaces/{self.namespace}/pods")["items"]


@pytest.fixture
def installation(real_cluster, real_namespace, tmp_path):
    real_cluster.sandbox.load_image("sandbox.test/quarterdeck:0.1.0", image.assemble(tmp_path), image.ENTRYPOINT)
    real_cluster.kubectl("label", "namespace", real_namespace, "pod-security.kubernetes.io/enforce=restricted")
    real_cluster.kubectl("create", "namespace", "deployed-shop")
    installation = Installation(real_cluster, real_namespace)
    yield installation
    print(installation.kubectl("logs", "--selector", "app.kubernetes.io/name=quarterdeck", "--tail", "100"))
    installation.helm("uninstall", "quarterdeck")
    real_cluster.api.delete("/api/v1/namespaces/deployed-shop")


def logs_in(url, password):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        csrf = http.get("login").cookies["quarterdeck_csrf"]
        # A browser sends secure cookies to localhost, but httpx does not.
        headers = {"Cookie": f"quarterdeck_csrf={csrf}", "X-CSRFToken": csrf}
        return http.post("login", data={"username": "admin", "password": password}, headers=headers).is_redirect


def test_it_installs_a_release_and_keeps_its_data_over_upgrades_a_restore_and_a_new_key(installation, real_cluster):
    notes = installation.upgrade("observe=false")
    key, password = (installation.shown_by(notes, secret) for secret in ("-key", "-admin"))
    script = "source /shell_lib.sh; id -u; touch /usr/local/bin/x 2>&1 || true; kubectl auth whoami"
    said = installation.run("bash", "-c", script)
    assert said.startswith("10001\n")
    assert "Read-only file system" in said
    assert f"system:serviceaccount:{installation.namespace}:quarterdeck" in said
    token = installation.run("quarterdeck", "token", "ci", "--role", "admin").splitlines()[-1]
    with installation.forwarded() as url:
        api = Api(url, token)
        assert logs_in(url, password)
        api.wait_for("/clusters/default", status="connected")
        assert api.http.post("/charts/uploads", content=archive_of(SHOP)).is_success
        request = {"namespace": "deployed-shop", "name": "shop", "chart": "uploads/shop", "values": {"greeting": "hi"}}
        installed = api.succeeded(api.post(RELEASES, request))
    assert real_cluster.config_map("deployed-shop", "settings")["greeting"] == "hi"
    backup = installation.run("quarterdeck", "backup", "-")

    installation.kubectl("create", "secret", "generic", "new-key", "--from-file=secret-key=/dev/stdin", input=key[::-1])
    installation.upgrade("maintenance=true,secretKey.existingSecret=new-key,secretKey.oldSecret=quarterdeck-key")
    assert "now encrypted" in installation.run("quarterdeck", "rotate_key")
    assert "Restored" in installation.run("quarterdeck", "restore", "--replace", "-", input=backup)

    installation.upgrade("secretKey.existingSecret=new-key,rbac.namespaces={deployed-shop}")
    with installation.forwarded() as url:
        api, shop = Api(url, token), f"{RELEASES}/deployed-shop/shop"
        assert api.get(f"/operations/{installed['id']}")["steps"] == installed["steps"]
        api.wait_for("/clusters/default", status="connected")
        api.wait_for(shop, revision=1, status="deployed")
        api.succeeded(api.post(f"{shop}/upgrade", {"values": {"greeting": "ahoy"}}))
    assert real_cluster.config_map("deployed-shop", "settings")["greeting"] == "ahoy"
