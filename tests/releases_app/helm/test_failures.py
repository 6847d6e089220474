"""Which of Helm's failures are tried again. tests/chaos causes them for real."""

import pytest

from project.processes.children import Finished
from releases_app.helm.failures import HelmFailed

APPLYING = "server-side apply failed for object a/shop /v1, Kind=ConfigMap: "
SERVER_ERROR = f"{APPLYING}Internal error occurred: the storage did not answer"


def failure(message):
    return HelmFailed(Finished(1, b"", f"Error: {message}\n".encode(), 0, 0, 0))


@pytest.mark.parametrize(
    ("message", "is_passing"),
    [
        (SERVER_ERROR, True),
        (f'{APPLYING}Patch "https://127.0.0.1:6443/api/v1/namespaces/a/configmaps/shop?force=false": EOF', True),
        ("failed to delete release: shop", True),
        (f'{APPLYING}configmaps "shop" is forbidden: exceeded quota', False),
        ("execution error at (shop/templates/a.yaml:1:4): Internal error occurred", False),
    ],
)
def test_the_api_servers_trouble_passes_and_the_charts_does_not(message, is_passing):
    assert failure(message).transient == is_passing
