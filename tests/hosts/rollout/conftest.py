import pytest

from tests.hosts.rollout.site import Site
from tests.support.faulty_api import FaultyApi


@pytest.fixture(scope="module")
def faulty(cluster, tmp_path_factory):
    with FaultyApi(cluster, tmp_path_factory.mktemp("faulty")) as api:
        yield api


@pytest.fixture(scope="module")
def server(faulty, serve_for_module):
    return serve_for_module(
        KUBECONFIG=faulty.kubeconfig,
        QUARTERDECK_CONTROLLERS="installations",
        QUARTERDECK_CLICKHOUSE_SQL="off",
        QUARTERDECK_HOST_CHECK_INTERVAL="3s",
    )


@pytest.fixture
def site(server, faulty, cluster, namespace):
    """On simulated pods, where no SQL is spoken."""
    yield Site(server, cluster, namespace)
    faulty.fails = lambda method, path: False
    assert "Traceback" not in server.output
