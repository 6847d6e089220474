import hashlib
import hmac
import socket

import pytest
from django.db import connection
from django.utils import timezone

from project.accounts.models import AuditEntry
from project.accounts.roles import COMMAND_LINE as ADMIN
from project.common.errors import Invalid, Unavailable
from project.notifications import delivery, endpoints
from project.notifications.models import Delivery, Endpoint, Event
from project.operations import service as operations
from project.operations import steering
from project.storage.transactions import writing
from tests.project.controls.support import submit
from tests.project.operations.test_family import children, rollout
from tests.support.engine import ADA, done, scripted, sure

pytestmark = pytest.mark.django_db(transaction=True)

KEY = "a key of some length"


@pytest.fixture
def sent(receiver):
    """Delivers what is due, and returns the events that have arrived so far."""
    endpoint, _ = endpoints.create(ADMIN, "chat", f"\ufeff {receiver.url}\r\n", KEY, Event.values)

    def sent():
        delivery.send_due(endpoint.id)
        return [message["event"] for message in receiver.messages]

    return sent


def fail(engine, error="No."):
    return engine.run(engine.kind(scripted(Invalid(error))), actor=ADA)


def test_a_failure_is_signed_masked_escaped_and_linked(engine, receiver, sent, settings):
    settings.PUBLIC_URL = "https://ops.example/deck"
    failed = fail(engine, "<!channel> & postgres://app:hunter2x@db exited with code 1: what the hook printed")
    assert sent() == ["failure"]
    (got,), (message,) = receiver.got, receiver.messages
    signed = got.headers["Quarterdeck-Timestamp"].encode() + b"." + got.body
    assert got.headers["Quarterdeck-Signature"] == "v1=" + hmac.new(KEY.encode(), signed, hashlib.sha256).hexdigest()
    assert "&lt;!channel&gt; &amp; postgres://app:" in message["text"]
    assert f"<https://ops.example/deck/operations/{failed.id}|Operation {failed.id}>" in message["text"]
    assert b"hunter2x" not in got.body and b"printed" not in got.body
    assert (message["operation"]["state"], message["operation"]["requested_by"]) == ("failed", "ada")


def test_success_and_passing_trouble_are_not_news(engine, sent):
    retried = engine.run(engine.kind(scripted(Unavailable("Away."), done)), actor=ADA)
    assert engine.after_timers(retried).state == "succeeded"
    assert sent() == []


def test_lasting_trouble_is_told_once_until_it_has_ended(engine, sent):
    broken = Invalid("Broken.")
    kind = engine.kind(scripted(broken, broken, broken, done, broken), converges=True)
    assert engine.after_timers(engine.run(kind, supersede_key="run")).failures == 2
    newer = engine.run(kind, supersede_key="run")
    assert (newer.failures, sent()) == (1, ["failure"])
    assert engine.after_timers(newer).state == "succeeded"
    engine.run(kind)
    assert sent() == ["failure", "recovery", "failure"]


def test_each_question_is_told_once(engine, sent):
    first, second = (sure(name, 30) for name in "ab")
    waiting = engine.after_timers(engine.run(engine.kind(scripted(first, first, second))))
    assert (engine.calls, sent()) == (["a", "a"], ["approval"])
    engine.settled(steering.approve(ADA, waiting.id))
    assert sent() == ["approval", "approval"]


def test_each_question_of_a_child_is_told_once_and_by_its_parent(engine, receiver, sent):
    blog, bank = (engine.kind(scripted(sure(), done)) for _ in range(2))
    parent = engine.settled(submit(rollout(engine, blog=blog, bank=bank), ADA))
    assert sent() == ["approval"]
    engine.settled(steering.approve(ADA, parent.id))
    assert sent() == ["approval", "approval"]
    told = [(each["operation"]["id"], each["operation"]["detail"]) for each in receiver.messages]
    assert told == [(parent.id, f"Operation {child.id} (Part) asks: Sure?") for child in children(parent)]


def test_a_childs_failure_is_told_once_with_what_became_of_the_rest(engine, receiver, sent):
    kind = rollout(engine, cleanup=done, blog=engine.kind(scripted(Invalid("No disk."))))
    parent = engine.settled(submit(kind, ADA))
    assert (sent(), receiver.messages[0]["operation"]["id"]) == (["failure"], parent.id)
    assert "(Part) did not succeed. No disk.\n“a” failed. “cleanup” succeeded.\n" in receiver.messages[0]["text"]


def test_a_childs_failure_is_not_lost_if_its_parent_is_cancelled_first(engine, receiver, sent):
    parent = engine.deliver(submit(rollout(engine, blog=engine.kind(scripted(Invalid("No disk.")))), ADA))
    child = engine.deliver(*children(parent))
    assert (child.state, sent()) == ("failed", [])
    assert engine.settled(steering.cancel(ADA, parent.id)).state == "cancelled"
    assert (sent(), receiver.messages[0]["operation"]["id"]) == (["failure"], child.id)
    assert f"Part of operation {parent.id}" in receiver.messages[0]["text"]


def test_a_message_commits_with_its_operation(engine, sent):
    with pytest.raises(ZeroDivisionError), writing():
        operation = engine.submit(engine.kind(), actor=ADA)
        operations.transitions.end(operation, "failed", timezone.now())
        assert Delivery.objects.count() == 1
        raise ZeroDivisionError
    assert sent() == []


@pytest.mark.parametrize("change", [{"enabled": False}, {"events": ["approval"]}])
def test_an_endpoint_gets_only_what_it_asked_for(engine, sent, change):
    endpoints.change(ADMIN, "chat", **change)
    fail(engine)
    assert sent() == []


def test_delivery_backs_off_and_keeps_the_order(engine, receiver, sent, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_DELAY_SECONDS", 300)
    receiver.status = 503
    first, second = fail(engine), fail(engine)
    assert (sent(), sent()) == (["failure"], ["failure"])
    receiver.status = 200
    Delivery.objects.update(next_at=timezone.now())
    sent()
    assert [each["operation"]["id"] for each in receiver.messages] == [first.id, first.id, second.id]
    assert receiver.got[0].body == receiver.got[1].body
    assert set(Delivery.objects.values_list("state", "error")) == {("delivered", "")}


def test_delivery_gives_up_at_its_deadline(engine, sent):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoints.change(ADMIN, "chat", url=f"http://127.0.0.1:{deaf.getsockname()[1]}/s3cr3t")
        fail(engine)
        sent()
    assert Delivery.objects.get().status == "retrying"
    Delivery.objects.update(created_at=timezone.now() - delivery.DEADLINE)
    sent()
    assert Delivery.objects.values_list("state", "error").get() == (
        "failed",
        "It cannot be reached: Connection refused.",
    )


@pytest.mark.parametrize("status", [307, 404])
def test_a_redirect_or_a_refusal_ends_it(engine, receiver, sent, status):
    receiver.status = status
    fail(engine)
    assert (sent(), Delivery.objects.get().state) == (["failure"], "failed")


def test_old_deliveries_are_dropped_but_not_pending_ones(engine, sent, monkeypatch):
    monkeypatch.setattr(delivery, "KEPT_DELIVERIES", 1)
    fail(engine), fail(engine), sent(), fail(engine)
    delivery.tidy()
    assert [each.state for each in Delivery.objects.all()] == ["pending", "delivered"]


def test_url_and_key_are_never_shown_again(logged_in, with_token, receiver):
    page, api = logged_in("admin"), with_token("admin")
    added = page.post("/notifications", {"name": "chat", "url": receiver.url, "events": ["failure"]})
    endpoint = Endpoint.objects.get()
    assert endpoint.key in added.text
    page.post("/notifications/chat", {"url": " ", "events": ["approval"], "enabled": "on"})
    page.post("/notifications/chat/test")
    delivery.send_due(endpoint.id)
    assert [each["event"] for each in receiver.messages] == ["test"]
    shown = [page.get(f"/notifications{path}").text for path in ("", "/chat")]
    shown += [api.get(f"/api/v1/notifications{path}").text for path in ("", "/chat", "/chat/deliveries")]
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM automation_endpoint")
        everything = str([shown, cursor.fetchall(), list(AuditEntry.objects.values())])
    assert "A test by admin" in shown[1] and "delivered" in shown[4]
    assert "s3cr3t" not in everything and endpoint.key not in everything
    assert with_token("operator").get("/api/v1/notifications/chat/deliveries").status_code == 403
    assert logged_in("operator").post("/notifications/chat/delete").status_code == 403


@pytest.mark.parametrize(
    "bad", [{"url": "ftp://127.0.0.1/"}, {"url": "http://[/"}, {"key": "short"}, {"events": []}, {"name": "On call"}]
)
def test_bad_endpoints_are_refused(with_token, receiver, bad):
    body = {"name": "chat", "url": receiver.url, **bad}
    assert with_token("admin").post("/api/v1/notifications", body, "application/json").status_code == 422
