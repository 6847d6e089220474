from contextlib import ExitStack

import pytest

from project.sandbox.cluster import Sandbox
from tests.releases_app.stacks.support import APP, VERSIONS, Stack
from tests.support.chart_servers import ChartRepository
from tests.support.cluster import Cluster
from tests.support.proxy import write_kubeconfig


@pytest.fixture(scope="package")
def repository(tmp_path_factory):
    with ChartRepository(tmp_path_factory.mktemp("charts")) as served:
        served.publish(APP, *VERSIONS)
        yield served


@pytest.fixture(scope="module")
def server(cluster, serve_for_module, repository):
    server = serve_for_module(KUBECONFIG=cluster.kubeconfig, QUARTERDECK_GATE_STABLE_FOR="0s")
    server.api.post("/repositories", {"name": "public", **repository.settings}, 201)
    return server


@pytest.fixture(scope="module")
def clusters(cluster, server, tmp_path_factory):
    """Three API servers: `default` for staging, and `eu` and `us` for production."""
    folder, found = tmp_path_factory.mktemp("estate"), {"default": cluster}
    assert server.api.http.patch("/clusters/default", json={"labels": {"env": "staging"}}).is_success
    with ExitStack() as stack:
        for name in ("eu", "us"):
            found[name] = Cluster(stack.enter_context(Sandbox(folder / name, "simulated")))
            kubeconfig = write_kubeconfig(folder / f"{name}.json", found[name]).read_text()
            labels = {"env": "prod", "region": name}
            server.api.post("/clusters", {"name": name, "kubeconfig": kubeconfig, "labels": labels}, 201)
            server.api.wait_for(f"/clusters/{name}", status="connected")
        yield found


@pytest.fixture
def stack(server, cluster, namespace):
    """In the one cluster."""
    return Stack(server.api, namespace, {"default": cluster})


@pytest.fixture
def staged(server, clusters, namespace):
    return Stack(server.api, namespace, clusters)
