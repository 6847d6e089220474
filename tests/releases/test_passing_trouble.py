"""Which of Helm's failures are tried again. tests/chaos causes them for real."""

from unittest.mock import Mock

import pytest

from project.common.errors import Problem
from project.processes.children import Finished
from releases_app.helm.commands import HelmFailed
from releases_app.plans import applier
from releases_app.releases import changes, chart_tests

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


@pytest.fixture
def helm(monkeypatch):
    """In place of Helm, on a release that is as its plan found it."""
    for name in ("access", "release_of"):
        monkeypatch.setattr(changes, name, Mock())
    for name in ("ensure_pull_secrets", "helm_for"):
        monkeypatch.setattr(applier, name, Mock())
    monkeypatch.setattr(changes, "as_planned", lambda run: [])
    return applier.helm_for()


def test_a_test_that_the_api_server_did_not_take_has_not_failed(helm, monkeypatch):
    for name in ("tested_revision", "plans", "_report"):
        monkeypatch.setattr(chart_tests, name, Mock(return_value=["smoke"]))
    helm.test.side_effect = failure(SERVER_ERROR)

    with pytest.raises(Problem) as raised:
        chart_tests._test_step(Mock())

    assert raised.value.transient


def test_a_success_that_helm_could_not_record_is_tried_again(helm):
    with pytest.raises(Problem, match="not recorded as deployed") as raised:
        changes.applied(Mock(), made=lambda history: None, change=lambda history: None)

    assert raised.value.transient
