import threading
from contextlib import ExitStack
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.releases_app.releases.support import Release
from tests.support.cluster import helm_binary
from tests.support.stateful import Widgets


@pytest.fixture
def major():
    """Of the Helm that both the server and the CLI use. A test for both is parametrized with it."""
    return 4


@pytest.fixture(scope="package")
def server_with(cluster, new_server):
    with ExitStack() as stack:

        @cache
        def start(major):
            environment = {"KUBECONFIG": cluster.kubeconfig, "QUARTERDECK_HELM": helm_binary(major)}
            environment["QUARTERDECK_GATE_STABLE_FOR"] = "0s"
            return stack.enter_context(new_server(environment=environment))

        yield start


@pytest.fixture
def server(server_with, major):
    return server_with(major)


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


@pytest.fixture
def widgets(cluster, namespace):
    yield (widgets := Widgets(cluster, namespace))
    widgets.remove()
