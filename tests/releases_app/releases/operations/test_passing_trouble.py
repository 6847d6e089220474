"""Steps that are tried again after Helm has had trouble. tests/chaos causes that for real."""

from unittest.mock import Mock

import pytest

from project.common.errors import Problem
from releases_app.plans import applier
from releases_app.releases.operations import steps, test
from tests.releases_app.helm.test_failures import SERVER_ERROR, failure


@pytest.fixture
def helm(monkeypatch):
    """In place of Helm, on a release that is as its plan found it."""
    monkeypatch.setattr(steps, "access", Mock())
    for name in ("ensure_pull_secrets", "helm_for"):
        monkeypatch.setattr(applier, name, Mock())
    monkeypatch.setattr(steps, "as_planned", lambda *_: [])
    return applier.helm_for()


def test_a_test_that_the_api_server_did_not_take_has_not_failed(helm, monkeypatch):
    for name in ("remedies", "archives", "_report"):
        monkeypatch.setattr(test, name, Mock(return_value=["smoke"]))
    helm.test.side_effect = failure(SERVER_ERROR)

    with pytest.raises(Problem) as raised:
        test._test_step(Mock())

    assert raised.value.transient


def test_a_success_that_helm_could_not_record_is_tried_again(helm):
    with pytest.raises(Problem, match="not recorded as deployed") as raised:
        steps.applied(Mock(), made=lambda history: None, change=lambda history: None)

    assert raised.value.transient
