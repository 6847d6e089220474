"""Holds a request for `/operations/{id}/wait` on the event loop, where it needs no thread and no database connection.

The route itself answers at once, and says in a header if that answer is worth waiting on. It is then asked again
whenever the operation changes, so that every look checks the caller's rights anew.
"""

import asyncio
import re
import time
from contextlib import suppress
from typing import Any

from channels.layers import get_channel_layer

from project.live import feed
from project.site.live import relay
from project.site.operations.api import HOLD_HEADER
from project.web.limits import Application, Message, Receive, Send

MAX_WAITERS = 256
LOOKS_AT_ONCE = 4
RECHECK_SECONDS = 10.0

_PATH = re.compile(r"/api/v1/operations/0*(\d+)/wait$")
_HOLD = HOLD_HEADER.lower().encode()


class LongPolls:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._looking = asyncio.Semaphore(LOOKS_AT_ONCE)
        self._waiters = 0

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        if scope["method"] != "GET" or not (match := _PATH.search(scope["path"])):
            await self._application(scope, receive, send)
            return
        answer = await self._look(scope)
        if (seconds := _hold(answer)) and self._waiters < MAX_WAITERS:
            self._waiters += 1
            holding = asyncio.create_task(self._held(scope, f"operation:{match[1]}", seconds))
            leaving = asyncio.create_task(_disconnection(receive))
            try:
                # A server that stops cancels this. Its caller then gets the first look, and asks again.
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([holding, leaving], return_when=asyncio.FIRST_COMPLETED)
                answer = holding.result() if holding.done() else answer
            finally:
                self._waiters -= 1
                holding.cancel()
                leaving.cancel()
        start, *body = answer
        headers = [(name, value) for name, value in start["headers"] if name.lower() != _HOLD]
        if _hold(answer):
            headers.append((b"retry-after", b"1"))
        for message in ({**start, "headers": headers}, *body):
            await send(message)

    async def _held(self, scope: dict[str, Any], topic: str, seconds: float) -> list[Message]:
        until, layer = time.monotonic() + seconds, get_channel_layer()
        channel = await layer.new_channel()
        await layer.group_add(relay.GROUP, channel)
        relay.ensure_running()
        try:
            # Shielded, since Django closes a request's database connection only if the request runs to its end.
            while _hold(answer := await asyncio.shield(self._look(scope))) and (left := until - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, RECHECK_SECONDS)):
                        while {topic, feed.EVERYTHING}.isdisjoint((await layer.receive(channel)).get("topics", ())):
                            pass
            return answer
        finally:
            await layer.group_discard(relay.GROUP, channel)

    async def _look(self, scope: dict[str, Any]) -> list[Message]:
        asked: asyncio.Queue[Message] = asyncio.Queue()
        asked.put_nowait({"type": "http.request"})
        answer: list[Message] = []

        async def keep(message: Message) -> None:
            answer.append(message)

        async with self._looking:
            await self._application(dict(scope), asked.get, keep)
        return answer


def _hold(answer: list[Message]) -> float:
    return next((float(value) for name, value in answer[0]["headers"] if name.lower() == _HOLD), 0)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
