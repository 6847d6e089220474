"""The one WebSocket of a page.

The browser sends `{"topics": [...]}` on connecting and then as a heartbeat, and gets `{"alive": true}` back. It is sent
`{"changed": [...]}` whenever some of those topics change, as far as its person may know of them.
"""

import json
from typing import Any
from urllib.parse import urlsplit

from channels.consumer import get_handler_name
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http.request import split_domain_port, validate_host

from project.accounts.roles import Actor
from project.live import feed
from project.site.live import listeners, relay, visibility

MAX_TOPICS = 50
LOGGED_OUT = 4401
BAD_MESSAGE = 4400


class PageConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    topics: frozenset[str] = frozenset()

    async def dispatch(self, message: dict[str, Any]) -> None:
        """Channels would first close old connections, for one socket after another. Our queries see to that."""
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        if not self._is_same_origin() or not await self._actor():
            await self.close()
            return
        relay.ensure_running()
        await self.accept()

    async def disconnect(self, code: int) -> None:
        await self.channel_layer.group_discard(relay.GROUP, self.channel_name)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            self.topics = frozenset(json.loads(text_data or "")["topics"][:MAX_TOPICS])
        except (ValueError, LookupError, TypeError, RecursionError):
            await self.close(BAD_MESSAGE)
            return
        if not await self._actor():
            await self.close(LOGGED_OUT)
            return
        # On every heartbeat, because membership lapses after a day.
        await self.channel_layer.group_add(relay.GROUP, self.channel_name)
        await self.send(json.dumps({"alive": True}))

    async def changed(self, message: dict[str, Any]) -> None:
        changed = self.topics if feed.EVERYTHING in message["topics"] else message["topics"]
        if not (topics := self.topics.intersection(changed)):
            return
        if not (actor := await self._actor()):
            self.topics = frozenset()
            await self.close(LOGGED_OUT)
            return
        if actor.is_limited:
            topics &= await database_sync_to_async(visibility.visible)(actor, changed)
        if topics:
            await self.send(json.dumps({"changed": list(topics)}))

    def _is_same_origin(self) -> bool:
        """Channels' own validator ignores the port, and lets every origin in when any host is allowed."""
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        host = headers.get(b"host", "")
        if not validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS):
            return False
        # Browsers always send an origin; other clients have no one else's cookies to misuse.
        return b"origin" not in headers or urlsplit(headers[b"origin"]).netloc == host

    async def _actor(self) -> Actor | None:
        """Reads the session afresh, so that logging out, being deactivated or a new limit holds for the socket too."""
        return await listeners.actor_of(self.scope["cookies"].get(settings.SESSION_COOKIE_NAME, ""))
