"""Who is behind each socket. A change reaches all sockets at once, so their sessions are read together."""

import asyncio
from collections.abc import Collection
from itertools import islice
from weakref import WeakKeyDictionary

from channels.db import database_sync_to_async
from django.contrib.auth import HASH_SESSION_KEY, SESSION_KEY
from django.contrib.sessions.models import Session
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from project.accounts.models import User
from project.accounts.roles import Actor

PER_QUERY = 500

# For each event loop, the reading that has not begun yet, and the session keys that it is to cover.
_upcoming: WeakKeyDictionary[asyncio.AbstractEventLoop, tuple[asyncio.Task[dict[str, Actor]], set[str]]]
_upcoming = WeakKeyDictionary()


async def actor_of(session_key: str) -> Actor | None:
    """None for someone who is not logged in. The answer is always read after the question was asked."""
    loop = asyncio.get_running_loop()
    if loop not in _upcoming:
        _upcoming[loop] = loop.create_task(_read_upcoming(loop)), set()
    reading, keys = _upcoming[loop]
    keys.add(session_key)
    return (await asyncio.shield(reading)).get(session_key)  # a socket that closes must not cancel it for the others


async def _read_upcoming(loop: asyncio.AbstractEventLoop) -> dict[str, Actor]:
    _, keys = _upcoming.pop(loop)
    actors: dict[str, Actor] = await database_sync_to_async(_actors)(keys)
    return actors


def _actors(keys: Collection[str]) -> dict[str, Actor]:
    """What `django.contrib.auth.get_user` checks, for many sessions."""
    actors, remaining = {}, (key for key in keys if key.isalnum())  # one odd cookie must not fail everyone's query
    while some := list(islice(remaining, PER_QUERY)):
        current = Session.objects.filter(session_key__in=some, expire_date__gt=timezone.now())
        logins = {session.session_key: data for session in current if SESSION_KEY in (data := session.get_decoded())}
        users = User.objects.filter(is_active=True).in_bulk({int(data[SESSION_KEY]) for data in logins.values()})
        for key, data in logins.items():
            user = users.get(int(data[SESSION_KEY]))
            if user and constant_time_compare(data.get(HASH_SESSION_KEY, ""), user.get_session_auth_hash()):
                actors[key] = user.actor
    return actors
