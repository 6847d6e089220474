"""The limits of a long poll. Its ordinary use is in tests/project/ctl."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from asgiref.testing import ApplicationCommunicator
from django.core.handlers.asgi import ASGIHandler

from project.accounts.models import Token
from project.accounts.roles import COMMAND_LINE
from project.administration import api_tokens
from project.operations.models import Operation
from project.site.operations import waiting

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def queued(engine):
    return engine.submit(engine.kind())


def test_past_the_limit_a_waiter_is_answered_at_once(queued, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITERS", 0)
    headers = [
        (b"host", b"localhost"),
        (b"authorization", f"Bearer {api_tokens.create(COMMAND_LINE, 'ci', 'viewer')}".encode()),
    ]
    path = f"/api/v1/operations/{queued.id}/wait"
    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"timeout=9999", "headers": headers}

    async def ask():
        request = ApplicationCommunicator(waiting.LongPolls(ASGIHandler()), scope)
        return await request.receive_output(40), await request.receive_output(40)

    with ThreadPoolExecutor() as pool:  # a browser test may have left a loop running in this thread
        start, body = pool.submit(asyncio.run, ask()).result()
    assert (start["status"], dict(start["headers"])[b"retry-after"]) == (200, b"1")
    assert json.loads(body["body"])["settled"] is False


def test_a_limited_token_waits_only_within_its_reach(queued, with_token):
    client, path = with_token("viewer"), f"/api/v1/operations/{queued.id}/wait?timeout=0"
    Token.objects.update(scopes=["default/shop"])
    assert client.get(path).status_code == 404
    Operation.objects.update(cluster="default", namespace="shop")
    assert client.get(path).json()["state"] == "queued"


@pytest.mark.parametrize("timeout", ["-1", "nan", "soon"])
def test_a_bad_timeout_is_refused(queued, with_token, timeout):
    assert with_token("viewer").get(f"/api/v1/operations/{queued.id}/wait?timeout={timeout}").status_code == 422
