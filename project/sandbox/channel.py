"""JSON messages between a sandbox's owner and its keeper."""

import json
import socket
from typing import Any

Message = dict[str, Any]
LARGEST_MESSAGE_BYTES = 1 << 16


def pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def send(channel: socket.socket, message: Message) -> None:
    channel.send(json.dumps(message).encode(), socket.MSG_NOSIGNAL)


def receive(channel: socket.socket) -> Message | None:
    """The next message, or None once the other side is gone."""
    try:
        data = channel.recv(LARGEST_MESSAGE_BYTES)
    except ConnectionError:
        return None
    message: Message | None = json.loads(data) if data else None
    return message
