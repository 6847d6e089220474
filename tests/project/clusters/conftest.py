import itertools

import pytest

from project.sandbox.cluster import Sandbox
from tests.project.clusters.support import AMBIENT, kubeconfig
from tests.support.cluster import Cluster

_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def other(cluster, tmp_path_factory):
    """A second API server, so that a change in the wrong cluster shows."""
    with Sandbox(tmp_path_factory.mktemp("other") / "sandbox", "simulated") as sandbox:
        yield Cluster(sandbox)


@pytest.fixture(scope="package")
def server(cluster, new_server):
    """With one Helm worker, and with Helm variables that no cluster may obey."""
    environment = {"KUBECONFIG": cluster.kubeconfig, "QUARTERDECK_HELM_WORKERS": 1, "QUARTERDECK_STUCK_AFTER": "2s"}
    with new_server(environment={**environment, **AMBIENT, "HELM_KUBEAPISERVER": cluster.api.server}) as running:
        yield running


@pytest.fixture
def new_namespace(other):
    def create(name=None):
        name = name or f"team-{next(_numbers)}"
        other.api.create("/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    return create


@pytest.fixture
def register(server, other):
    """Registers the second cluster under a new name, and returns its path in the API."""
    paths = []

    def register(text=None, until="connected", **fields):
        name = f"edge-{next(_numbers)}"
        server.api.post("/clusters", {"name": name, "kubeconfig": text or kubeconfig(other), **fields}, 201)
        paths.append(f"/clusters/{name}")
        server.api.wait_for(paths[-1], status=until)
        return paths[-1]

    yield register
    for path in paths:
        server.api.http.delete(path)
