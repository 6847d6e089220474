"""A form that reaches the server twice acts once."""

import pytest

from project.accounts.models import AuditEntry, User
from project.controls.models import Freeze
from project.notifications.models import Endpoint
from project.web.idempotency.models import KeyedRequest
from project.web.idempotency.once import Attempt
from tests.support.forms import form_with

pytestmark = pytest.mark.django_db(transaction=True)

ENDPOINT = {"name": "chat", "url": "http://127.0.0.1:1/hook"}


@pytest.fixture
def admin(logged_in):
    return logged_in("admin")


def freeze_form(admin):
    return form_with(admin.get("/change-control"), "ends") | {"reason": "Sale"}


def test_both_clicks_lead_to_one_freeze_and_a_new_page_can_make_another(admin):
    form = freeze_form(admin)

    first, second = (admin.post("/change-control/freezes", form) for _ in range(2))

    assert first["Location"] == second["Location"] == "/change-control"
    assert Freeze.objects.count() == 1
    admin.post("/change-control/freezes", freeze_form(admin))
    assert Freeze.objects.count() == 2


def test_a_click_that_runs_beside_the_first_is_rolled_back(admin, monkeypatch):
    form, other = freeze_form(admin), Attempt.other
    admin.post("/change-control/freezes", form)
    looks = iter([lambda attempt: None, other])  # it first looked before the other had made its change
    monkeypatch.setattr(Attempt, "other", lambda attempt: next(looks)(attempt))

    assert admin.post("/change-control/freezes", form)["Location"] == "/change-control"
    assert Freeze.objects.count() == 1


def test_the_second_click_gets_the_first_answer_and_no_error(admin):
    admin.post("/notifications", {**ENDPOINT, "events": "failure"})
    form = form_with(admin.get("/notifications/chat"), "csrfmiddlewaretoken", action="/notifications/chat/delete")

    admin.post("/notifications/chat/delete", form)
    del admin.cookies["messages"]  # a browser drops the first answer
    second = admin.post("/notifications/chat/delete", form, follow=True)

    assert "Deleted chat." in second.text
    assert list(AuditEntry.objects.values_list("action", flat=True)) == ["notification.delete", "notification.create"]


def test_a_refused_form_can_be_sent_again(admin):
    form = form_with(admin.get("/notifications"), "url") | ENDPOINT
    Endpoint.objects.create(name="chat")
    assert admin.post("/notifications", form).status_code == 409

    Endpoint.objects.all().delete()

    assert "qdn_" in admin.post("/notifications", form).text


def test_a_secret_that_is_shown_once_is_not_kept_for_the_second_click(admin):
    form = form_with(admin.get("/people"), "name") | {"name": "zoe"}

    first, second = (admin.post("/people", form, follow=True) for _ in range(2))

    assert 'id="secret"' in first.text
    assert "sent already" in second.text
    assert User.objects.filter(username="zoe").count() == 1
    assert KeyedRequest.objects.get().answer == {"to": None, "said": []}
