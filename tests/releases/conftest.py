import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.releases.support import Release
from tests.support.server import Server


@pytest.fixture
def major():
    """Of the Helm that both the server and the CLI use."""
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


@pytest.fixture
def publish(tmp_path):
    """Serves these bytes on loopback, and returns their URL."""
    folder = tmp_path / "published"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=[0.05], daemon=True).start()

        def publish(content):
            (folder / "chart.tgz").write_bytes(content)
            return f"http://127.0.0.1:{http.server_port}/chart.tgz"

        yield publish
        http.shutdown()
