import shutil

import pytest

from tests.releases.support import Release
from tests.support.server import Server


@pytest.fixture
def major():
    """Of the Helm that the CLI uses."""
    return 4


@pytest.fixture(scope="package")
def server(cluster, tmp_path_factory, migrated_data):
    folder = tmp_path_factory.mktemp("server")
    shutil.copytree(migrated_data, folder / "data")
    with Server(folder, environment={"KUBECONFIG": cluster.kubeconfig}) as running:
        yield running


@pytest.fixture
def shop(cluster, server, namespace, tmp_path, major):
    """Not installed yet."""
    return Release(cluster, server.api, namespace, tmp_path, major=major)
