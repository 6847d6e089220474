import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.utils import timezone

from project.accounts.models import AuditEntry
from project.common.errors import Invalid
from project.notifications import endpoints
from project.notifications.models import Endpoint
from project.operations import steering
from project.site.api import api
from project.web.idempotency import once
from project.web.idempotency.models import KeyedRequest
from tests.releases_app.releases.support import SHOP, archive_of
from tests.support.engine import fresh, scripted, sure

pytestmark = pytest.mark.django_db(transaction=True)

NEW = {"name": "chat", "url": "http://127.0.0.1:9/hook"}


class Killed(BaseException):
    """Like SIGKILL, nothing handles it."""


def send(client, path="/notifications", body=NEW, key="k1", method="post"):
    return getattr(client, method)(f"/api/v1{path}", body, "application/json", headers={"Idempotency-Key": key})


def send_and_die(monkeypatch, owner, name, *arguments):
    def die(*_, **__):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, name, die)
        send(*arguments)


@pytest.fixture
def admin(with_token):
    return with_token("admin")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(once, "PATIENCE", timedelta(0))


def test_a_repeat_gets_the_first_answer_which_is_stored_encrypted(admin):
    first = send(admin)
    again = send(admin, body=dict(reversed(NEW.items())), key='"k1"')
    assert (first.status_code, again.status_code, again.content) == (201, 201, first.content)
    assert (first.get("Idempotency-Replayed"), again["Idempotency-Replayed"]) == (None, "true")
    assert AuditEntry.objects.filter(action="notification.create").count() == 1
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM automation_keyedrequest")
        assert first.json()["key"] not in str(cursor.fetchall())
    assert [send(admin, "/notifications/chat", "", "k2", "delete").status_code for _ in "12"] == [204, 204]


@pytest.mark.parametrize("other", [{"body": {**NEW, "name": "other"}}, {"path": "/notifications/chat/test"}])
def test_a_key_belongs_to_one_request(admin, other):
    send(admin)
    refused = send(admin, **other)
    assert (refused.status_code, refused.json()["type"]) == (422, "urn:quarterdeck:problem:idempotency-key-reused")
    assert send(admin).status_code == 201


def test_each_caller_has_keys_of_its_own_even_under_the_same_name(admin, with_token, logged_in):
    send(admin)
    assert [send(each).status_code for each in (with_token("admin"), logged_in("admin"))] == [409, 409]


def test_a_refusal_leaves_the_key_free(admin):
    assert send(admin, body={**NEW, "url": "nowhere"}).status_code == 422
    assert send(admin).status_code == 201


@pytest.mark.parametrize("key", ["", "x" * 256, "schlüssel"])
def test_a_bad_key_is_refused(admin, key):
    assert send(admin, key=key).status_code == 422
    assert not Endpoint.objects.exists()


def test_keys_expire(admin):
    send(admin)
    send(admin, body={**NEW, "name": "second"}, key="k2")
    KeyedRequest.objects.update(created_at=timezone.now() - once.LIFETIME)
    assert send(admin, body={**NEW, "name": "third"}).status_code == 201
    once.prune()
    assert KeyedRequest.objects.count() == 1


def test_an_attempt_that_died_before_its_change_is_made_again(admin, monkeypatch, impatient):
    send_and_die(monkeypatch, endpoints.feed, "publish", admin)  # in the transaction, after the key was taken
    assert not Endpoint.objects.exists()
    assert send(admin).status_code == 201


def test_an_attempt_that_died_after_its_change_is_not(admin, engine, monkeypatch, impatient):
    failed = engine.run(engine.kind(scripted(Invalid("No."))))
    retry = (admin, f"/operations/{failed.id}/retry", "")
    send_and_die(monkeypatch, once.Attempt, "finish", *retry)
    assert engine.settled(failed).state == "failed"
    again = send(*retry)
    assert (again.status_code, again.json()["id"], fresh(failed).retries) == (202, failed.id, 1)

    send_and_die(monkeypatch, once.Attempt, "finish", admin, "/notifications", NEW, "k2")
    assert send(admin, key="k2").json()["type"] == "urn:quarterdeck:problem:idempotency-answer-missing"


def test_a_slow_attempt_that_is_overtaken_changes_nothing(admin, engine, monkeypatch, impatient):
    waiting = engine.run(engine.kind(scripted(sure())))
    entered, overtaken, steer = threading.Event(), threading.Event(), steering.steer

    def slow_at_first(*arguments):
        if not entered.is_set():
            entered.set()
            assert overtaken.wait(60)
        return steer(*arguments)

    def approve():
        try:
            return send(admin, f"/operations/{waiting.id}/approve", "")
        finally:
            connection.close()

    monkeypatch.setattr(steering, "steer", slow_at_first)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(approve)
        assert entered.wait(60)
        quick = approve()
        assert engine.settled(waiting).needs_approval  # so a second approval would go through
        overtaken.set()
        assert (slow.result().status_code, slow.result().content) == (202, quick.content)
    assert fresh(waiting).needs_approval
    assert AuditEntry.objects.filter(action="operation.approve").count() == 1


@pytest.mark.parametrize("as_form", [False, True])
def test_uploads_are_compared_by_their_content(admin, as_form):
    def upload(archive):
        body = ({"chart": SimpleUploadedFile("a.tgz", archive)},) if as_form else (archive, "application/gzip")
        return admin.post("/api/v1/charts/uploads", *body, headers={"Idempotency-Key": "k"})

    archive = archive_of(SHOP)
    assert upload(archive).status_code == 201
    assert upload(archive)["Idempotency-Replayed"] == "true"
    assert upload(archive_of({**SHOP, "README.md": "More."})).json()["type"].endswith("key-reused")


def test_every_changing_route_documents_the_key():
    routes = [each for methods in api.get_openapi_schema()["paths"].values() for each in methods.items()]
    for method, route in routes:
        assert (method != "get") == any(each["name"] == "Idempotency-Key" for each in route["parameters"])
