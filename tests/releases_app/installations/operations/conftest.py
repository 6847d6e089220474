import pytest

from tests.releases_app.installations.site import Site
from tests.support.faulty_api import FaultyApi


@pytest.fixture(scope="package")
def faulty(cluster, tmp_path_factory):
    with FaultyApi(cluster, tmp_path_factory.mktemp("faulty")) as api:
        yield api


@pytest.fixture(scope="package")
def server(faulty, new_server):
    environment = {
        "KUBECONFIG": faulty.kubeconfig,
        "QUARTERDECK_CONTROLLERS": "installations",
        "QUARTERDECK_CLICKHOUSE_SQL": "off",
        "QUARTERDECK_HOST_CHECK_INTERVAL": "3s",
    }
    with new_server(environment=environment) as server:
        yield server


@pytest.fixture
def site(server, faulty, cluster, namespace):
    """On simulated pods, where no SQL is spoken."""
    earlier = len(server.output)
    yield Site(server, cluster, namespace)
    faulty.fails = lambda method, path: False
    assert "Traceback" not in server.output[earlier:]
