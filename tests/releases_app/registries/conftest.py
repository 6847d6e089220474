import itertools

import pytest

from tests.releases_app.registries.support import Registry, TokenService

_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def server(cluster, new_server):
    with new_server(environment={"KUBECONFIG": cluster.kubeconfig}) as running:
        yield running


@pytest.fixture
def new_registry(server, cluster, namespace):
    """Makes ones that are not created yet."""
    made = []

    def new():
        made.append(Registry(server.api, cluster, namespace, f"images-{next(_numbers)}"))
        return made[-1]

    yield new
    for registry in made:
        server.api.http.delete(registry.path)


@pytest.fixture
def registry(new_registry):
    return new_registry()


@pytest.fixture
def tokens():
    with TokenService() as service:
        yield service
