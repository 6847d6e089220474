"""A cluster as a person sees it: through kubectl and the Helm CLI."""

import json
import os
import subprocess
from pathlib import Path

from project.kube.client import KubeClient
from project.processes import tools


def helm_binary(major=4):
    return tools.ensure({3: "helm3", 4: "helm"}[major]) / "helm"


class Cluster:
    def __init__(self, sandbox=None, kubeconfig=None):
        self.sandbox = sandbox
        self.kubeconfig = Path(kubeconfig or sandbox.kubeconfig)
        self.api = KubeClient(str(self.kubeconfig))
        self.environment = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.kubeconfig.parent / "cache")}

    def kubectl(self, *arguments, input=None):
        return self._run([tools.ensure("kubernetes") / "kubectl", *arguments], input)

    def helm(self, *arguments, major=4, input=None):
        return self._run([helm_binary(major), *arguments], input)

    def history(self, namespace, name):
        """`helm history` as (revision, status) pairs."""
        rows = json.loads(self.helm("history", name, "--namespace", namespace, "--output", "json"))
        return [(row["revision"], row["status"]) for row in rows]

    def config_map(self, namespace, name):
        """Its data, or None if there is none."""
        found = self.api.find(f"/api/v1/namespaces/{namespace}/configmaps/{name}")
        return found and found.get("data", {})

    def _run(self, command, input):
        environment = {**os.environ, **self.environment}
        result = subprocess.run(command, env=environment, input=input, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout
