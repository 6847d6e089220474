import errno
import socket
import threading

import uvicorn
from django.conf import settings

from project.clusters import access
from project.common.errors import Invalid, Unavailable
from project.processes.watchdogs import keep_watchdogs
from project.storage import lending

_EVERY_ADDRESS = ("0.0.0.0", "::")
MAX_SOCKET_MESSAGE_BYTES = 64 << 10


def listen(bind: str, option: str = "--bind") -> socket.socket:
    """The supervisor owns the socket, so connections wait rather than fail while the web process restarts."""
    host, _, port = bind.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not port.isdecimal() or int(port) > 65535 or not host.isascii():
        raise Invalid(f"{option} takes HOST:PORT, such as 127.0.0.1:8000, not {bind!r}.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, int(port)), family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Unavailable(
                f"Port {port} on {host} is already in use. Stop what listens there, or choose another with {option}."
            ) from None
        raise Unavailable(f"Cannot listen on {bind}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if host not in _EVERY_ADDRESS:
        settings.ALLOWED_HOSTS.append(f"[{host}]" if ":" in host else host)
    return listener


def address(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = "localhost" if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}{settings.URL_PREFIX}/"


def serve(listener: socket.socket) -> None:
    lending.begin()
    keep_watchdogs()
    threading.Thread(target=access.keep_forgetting, name="forgetting", daemon=True).start()
    config = uvicorn.Config(
        "project.asgi:application",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
        ws_max_size=MAX_SOCKET_MESSAGE_BYTES,
    )
    uvicorn.Server(config).run([listener])
