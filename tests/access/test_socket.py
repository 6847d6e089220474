import asyncio
import json

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from asgiref.testing import ApplicationCommunicator
from django.conf import settings
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from project.accounts.models import User
from project.site.live import listeners, relay
from project.site.live.consumers import LOGGED_OUT, PageConsumer
from tests.access.conftest import HIDDEN

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def without_relay(monkeypatch):
    """Its thread would outlive the test. The tests hand the consumer its messages."""
    monkeypatch.setattr(relay, "ensure_running", lambda: None)


@pytest.fixture
def topics(mirror):
    def of(namespace):
        rows = (f"release:default/{namespace}/shop", f"dogu:{namespace}/shop", f"installation:{namespace}/shop")
        return {*rows, f"operation:{mirror[namespace].id}", "releases", "dogus", "installations", "operations"}

    return {"mine": of("mine"), HIDDEN: of(HIDDEN), "unplaced": {"modules", "hooks", "module:shop", "registries"}}


def told(user, *rounds):
    """What a socket that asks for everything hears of each set of changed topics. A round may also be a function."""
    client, asked = Client(), sorted({topic for each in rounds if not callable(each) for topic in each})
    if user:
        client.force_login(user)
    cookies = {settings.SESSION_COOKIE_NAME: client.session.session_key}
    scope = {"type": "websocket", "path": "/ws/live", "headers": [(b"host", b"testserver")], "cookies": cookies}

    async def until_alive(socket):
        await socket.send_input({"type": "websocket.receive", "text": json.dumps({"topics": asked})})
        heard = set()
        while "text" in (message := await socket.receive_output(30)):
            if "alive" in (content := json.loads(message["text"])):
                return heard
            heard |= set(content["changed"])
        return heard or message["code"]

    async def listen():
        socket, heard = ApplicationCommunicator(PageConsumer.as_asgi(), scope), []
        await socket.send_input({"type": "websocket.connect"})
        if is_accepted := (await socket.receive_output(30))["type"] == "websocket.accept":
            await until_alive(socket)
            for each in rounds:
                if callable(each):
                    await sync_to_async(each)()
                else:
                    await socket.send_input({"type": "changed", "topics": sorted(each)})
                    heard.append(await until_alive(socket))
        await socket.send_input({"type": "websocket.disconnect", "code": 1000})
        await socket.wait(30)
        return heard if is_accepted else "refused"

    return async_to_sync(listen)()


def test_the_socket_tells_each_role_what_it_may_know(topics):
    rounds = list(topics.values())
    assert told(None, *rounds) == "refused"
    for role in ("viewer", "operator", "admin"):
        assert told(User.objects.create(username=role, role=role), *rounds) == rounds
    limited = User.objects.create(username="limited", role="operator", scopes=["default/mine"])
    assert told(limited, *rounds, set().union(*rounds)) == [topics["mine"], set(), set(), topics["mine"]]


def test_a_changed_account_holds_for_an_open_socket(topics):
    user, theirs = User.objects.create(username="ada", role="viewer"), topics[HIDDEN]

    def change(**fields):
        return lambda: User.objects.update(**fields)

    heard = told(user, theirs, change(scopes=["default/mine"]), theirs, change(is_active=False), topics["mine"])
    assert heard == [theirs, set(), LOGGED_OUT]


def test_sessions_that_are_read_together_are_each_judged_alone(django_assert_num_queries):
    keys = {"odd": "no\0key", "none": "", "anonymous": Client().session.session_key}
    for name in ("ada", "bob", "expired", "logged-out", "deactivated", "deleted", "new-password"):
        (client := Client()).force_login(User.objects.create(username=name))
        keys[name] = client.session.session_key
    Session.objects.filter(pk=keys["expired"]).update(expire_date=timezone.now())
    Session.objects.filter(pk=keys["logged-out"]).delete()
    User.objects.filter(username="deactivated").update(is_active=False)
    User.objects.filter(username="deleted").delete()
    User.objects.filter(username="new-password").update(password="another")

    async def ask():
        return await asyncio.gather(*map(listeners.actor_of, keys.values()))

    with django_assert_num_queries(2):
        actors = dict(zip(keys, async_to_sync(ask)(), strict=True))
    assert {name: actor.name for name, actor in actors.items() if actor} == {"ada": "ada", "bob": "bob"}
