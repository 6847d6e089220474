"""Carries the change feed to this web process's sockets."""

import asyncio
import logging
import threading

from channels.layers import get_channel_layer
from django.db import Error, connection

from project.live import feed
from project.storage import bells

log = logging.getLogger(__name__)

GROUP = "browsers"
RECHECK_SECONDS = 5.0
GATHER_SECONDS = 0.02  # a burst of changes becomes a few messages
GATHERINGS_UNHEARD = 10  # while nobody listens, the feed is read less often

_started = threading.Lock()


def ensure_running() -> None:
    if _started.acquire(blocking=False):
        threading.Thread(target=_tail, args=[asyncio.get_running_loop()], name="relay", daemon=True).start()


def _tail(loop: asyncio.AbstractEventLoop) -> None:
    bell = bells.listen(feed.BELL)
    cursor = -feed.KEPT_CHANGES  # so the first round refreshes everything, covering what came before it
    try:
        while not loop.is_closed():
            try:
                cursor, topics = feed.since(cursor)
            except Error as error:
                log.warning("Cannot read the change feed: %s", error)
                connection.close()
            else:
                if topics and not loop.is_closed():
                    # The in-memory layer is not thread-safe, so the send runs on the loop.
                    asyncio.run_coroutine_threadsafe(_send(topics), loop).result()
            bell.wait(RECHECK_SECONDS)
    finally:
        bell.close()
        _started.release()


async def _send(topics: set[str]) -> None:
    await (layer := get_channel_layer()).group_send(GROUP, {"type": "changed", "topics": sorted(topics)})
    for _ in range(GATHERINGS_UNHEARD):
        await asyncio.sleep(GATHER_SECONDS)
        if layer.groups.get(GROUP):
            return
