import copy
import json
import socket
from contextlib import contextmanager
from functools import cache

from project.kube.credentials import with_one_context
from tests.releases_app.releases.support import Release
from tests.support.proxy import Proxy

AMBIENT = {"HELM_KUBECONTEXT": "elsewhere", "HELM_KUBETLS_SERVER_NAME": "localhost"}
RBAC = "/apis/rbac.authorization.k8s.io/v1"


@cache
def _flattened(cluster):
    return json.loads(cluster.kubectl("config", "view", "--raw", "--flatten", "--minify", "--output", "json"))


def kubeconfig(cluster, server=None, token=None, namespace=None):
    config = copy.deepcopy(_flattened(cluster))
    config["contexts"][0]["context"].pop("namespace", None)
    if server:
        config["clusters"][0]["cluster"]["server"] = server
    if token:
        config["users"][0]["user"] = {"token": token}
    if namespace:
        config["contexts"][0]["context"]["namespace"] = namespace
    return json.dumps(config)


def release_in(path, cluster, api, namespace, folder, name="shop", major=4):
    release = Release(cluster, api, namespace, folder, name, major)
    release.path = f"{path}/releases/{namespace}/{name}"
    return release


def token_of_new_account(cluster, namespace):
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    cluster.api.create(accounts, {"metadata": {"name": "deployer"}})
    return cluster.api.create(f"{accounts}/deployer/token", {"spec": {}})["status"]["token"]


def grant(cluster, home, namespace, resources=("*",)):
    """Gives the account that lives in `home` a Role in `namespace`."""
    metadata, rule = {"name": "deployer"}, {"apiGroups": ["*"], "resources": list(resources), "verbs": ["*"]}
    cluster.api.create(f"{RBAC}/namespaces/{namespace}/roles", {"metadata": metadata, "rules": [rule]})
    binding = {
        "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "deployer"},
        "subjects": [{"kind": "ServiceAccount", "name": "deployer", "namespace": home}],
    }
    cluster.api.create(f"{RBAC}/namespaces/{namespace}/rolebindings", binding)


class SwallowingProxy(Proxy):
    @contextmanager
    def swallowing(self):
        """Connections are accepted and never answered."""
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as silent:
            real, self._port = self._port, silent.getsockname()[1]
            self.drop_connections()
            try:
                yield
            finally:
                with self._lock:
                    self._port = real
                self.drop_connections()


def unreachable_kubeconfig(server="https://127.0.0.1:1"):
    return json.dumps(with_one_context("upload", {"server": server}, {"token": "uploaded"}))
