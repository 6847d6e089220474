"""An operation is shown, whatever became of its plan."""

import pytest

from modules_app.models import Module
from project.accounts.models import Token
from project.operations.limits import WITHHELD
from project.operations.models import Operation

pytestmark = pytest.mark.django_db(transaction=True)

UNREADABLE = {"premises": [{"state": "failed", "detail": "bank/ledger is down."}], "beyond": ["bank"]}


@pytest.fixture
def operation(engine):
    submitted = engine.submit(engine.kind())
    Operation.objects.update(cluster="default", namespace="shop", plan=UNREADABLE, error="bank/ledger is down.")
    return submitted


def test_the_page_says_that_a_plan_cannot_be_read(operation, logged_in):
    page = logged_in("viewer").get(operation.get_absolute_url())

    assert (page.status_code, "Its plan cannot be read" in page.text) == (200, True)


def test_so_does_the_page_of_an_observed_module(operation, logged_in, settings):
    settings.MODULES_NAMESPACE = "modules"
    module = Module.objects.create(name="shop", path="shop", order=1, would_change={"update": 1}, operation=operation)

    page = logged_in("viewer").get(module.get_absolute_url())

    assert (page.status_code, "Its plan cannot be read" in page.text) == (200, True)


def test_the_api_shows_an_unreadable_plan_within_each_readers_limit(operation, with_token):
    client, path = with_token("viewer"), f"/api/v1/operations/{operation.id}"
    assert client.get(path).json()["plan"] == UNREADABLE
    assert client.get(f"{path}/logs").status_code == 200

    Token.objects.update(scopes=["default/shop"])

    for answer in (client.get(path), client.get("/api/v1/operations")):
        assert (answer.status_code, WITHHELD in answer.text, "ledger" in answer.text) == (200, True, False)
