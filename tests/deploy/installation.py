"""The chart in a cluster with real pods."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

from project.processes import tools
from tests.deploy.support import CHART
from tests.support.waiting import eventually

VALUES = {
    "image": {"repository": "sandbox.test/quarterdeck", "pullPolicy": "Never"},
    "publicUrl": "https://ops.example.com/deck",
    "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
    "extraEnv": [{"name": f"QUARTERDECK_{pool}_WORKERS", "value": "1"} for pool in ("HOOK", "HELM")],
}


class Installation:
    def __init__(self, cluster, namespace, values):
        self.cluster, self.namespace, self.values = cluster, namespace, VALUES | values

    def helm(self, *arguments):
        return self.cluster.helm("--namespace", self.namespace, *arguments, input=json.dumps(self.values))

    def kubectl(self, *arguments, input=None):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, input=input)

    def upgrade(self, values):
        """Returns the notes, once the only pod is a new one and ready."""
        before = {pod["metadata"]["uid"] for pod in self.pods()}
        notes = self.helm("upgrade", "--install", "quarterdeck", CHART, "--values", "-", "--set", values)

        def is_ready():
            pods = self.pods()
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

    def pods(self):
        return self.cluster.api.get(f"/api/v1/namespaces/{self.namespace}/pods")["items"]


@contextmanager
def new_namespace(cluster, name, standard="restricted"):
    labels = {"pod-security.kubernetes.io/enforce": standard}
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    eventually(lambda: cluster.api.find(f"/api/v1/namespaces/{name}/serviceaccounts/default"))
    yield name
    cluster.api.delete(f"/api/v1/namespaces/{name}")


def run_pod(cluster, namespace, container, volumes):
    """Returns its address, once it is ready."""
    name = container["name"]
    spec = {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 0}
    cluster.api.create(f"/api/v1/namespaces/{namespace}/pods", {"metadata": {"name": name}, "spec": spec})
    cluster.kubectl("--namespace", namespace, "wait", f"pod/{name}", "--for=condition=Ready", "--timeout=100s")
    return cluster.api.get(f"/api/v1/namespaces/{namespace}/pods/{name}")["status"]["podIP"]
