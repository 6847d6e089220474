"""A WebSocket for code that blocks.

The library's own blocking client reads in one thread while it writes in another. OpenSSL does not allow that on one
connection, and now and then a handshake is lost. This one runs the asynchronous client in the caller's thread.
"""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed


class Socket:
    def __init__(self, runner: asyncio.Runner, connection: ClientConnection) -> None:
        self._runner, self._connection = runner, connection
        self._senders: list[asyncio.Task[None]] = []
        self.protocol = connection.subprotocol

    def send(self, frames: Iterable[bytes]) -> None:
        """They go out during `receive`, so a peer that does not read blocks nothing."""
        self._senders.append(self._runner.get_loop().create_task(self._send(frames)))

    def receive(self, timeout: float) -> bytes:
        """Raises `TimeoutError` or `ConnectionClosed`."""
        return self._runner.run(self._receive(timeout))

    async def _receive(self, timeout: float) -> bytes:
        async with asyncio.timeout(timeout):
            return await self._connection.recv(decode=False)

    async def _send(self, frames: Iterable[bytes]) -> None:
        with suppress(ConnectionClosed):
            for frame in frames:
                await self._connection.send(frame)


@contextmanager
def opened(url: str, **options: Any) -> Iterator[Socket]:
    async def connecting() -> ClientConnection:
        return await connect(url, **options)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        connection = runner.run(connecting())
        try:
            yield Socket(runner, connection)
        finally:
            connection.transport.abort()  # a closing handshake would wait for a peer that may be gone
            runner.run(connection.wait_closed())
