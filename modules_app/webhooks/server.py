"""The web role's `webhooks` process. It holds a port only while a hook needs it."""

import base64
import errno
import logging
import signal
import socket
import ssl
import sys
import threading
from contextlib import closing

import uvicorn
from django.db import Error, connection

from modules_app.operations import start_shell_hooks
from modules_app.webhooks import catalog, certificates, endpoints
from modules_app.webhooks.application import Application
from modules_app.webhooks.certificates import Material
from modules_app.webhooks.endpoints import Endpoint
from modules_app.webhooks.models import Announcement
from project.clusters import observing
from project.common.errors import Problem, Unavailable
from project.common.trees import Tree
from project.live import notices
from project.storage import bells, lending
from project.storage.transactions import writing

log = logging.getLogger(__name__)

CHECK_SECONDS = 1.0
STOPPING_SECONDS = 3
# Longer than the API server keeps an idle connection, or a request could meet one that is just being closed.
KEEP_ALIVE_SECONDS = 120


def serve() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    lending.begin()
    ports = [_Port(catalog.ADMISSION_PORT), _Port(catalog.CONVERSION_PORT)]
    try:
        with closing(bells.listen(start_shell_hooks.LOADED_BELL)) as bell:
            while True:
                try:
                    known = catalog.load()
                    for port in ports:
                        port.follow(is_needed=known.needs(port.name) and not observing.is_on())
                except Error as error:
                    log.warning("The webhooks cannot reach the database: %s", error)
                    connection.close()
                bell.wait(CHECK_SECONDS)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for port in ports:
            port.close()


class _Port:
    def __init__(self, name: str) -> None:
        self.name = name
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None
        self._material: Material | None = None
        self._context: ssl.SSLContext
        self._announced: Tree | None = None
        self._reported: list[notices.Condition] | None = None

    def follow(self, *, is_needed: bool) -> None:
        conditions = []
        try:
            if is_needed:
                self._keep_open()
            else:
                self.close()
        except Problem as problem:
            state = "keep their last good certificate" if self._running else "are not served"
            conditions.append(notices.Condition(f"The {self.name} webhooks {state}", str(problem)))
        if conditions != self._reported:
            notices.replace(f"webhooks-{self.name}", conditions)
            self._reported = conditions

    def close(self) -> None:
        if self._running:
            (server, thread), self._running = self._running, None
            server.should_exit = True
            thread.join(STOPPING_SECONDS + 1)

    def _keep_open(self) -> None:
        endpoint = endpoints.of(self.name)
        if (material := certificates.read(endpoint)) != self._material:
            self._context, self._material = certificates.context(material, endpoint.prefix), material
        if not self._running or not self._running[1].is_alive():
            self._open(endpoint)
        client_config = {**endpoint.target, "caBundle": base64.b64encode(material.authority).decode()}
        if client_config != self._announced:
            with writing():
                Announcement(self.name, client_config).save()
                bells.ring(start_shell_hooks.LOADED_BELL)
            self._announced = client_config

    def _open(self, endpoint: Endpoint) -> None:
        self._running, listener = None, _listen(endpoint)
        config = uvicorn.Config(
            Application(self.name, endpoint.secret_path),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=STOPPING_SECONDS,
        )
        config.load()
        config.ssl = self._context
        config.ssl.sni_callback = self._use_newest_certificate  # called for every handshake, with a name or without
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], name=self.name, daemon=True)
        thread.start()
        self._running = server, thread

    def _use_newest_certificate(self, handshake: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        handshake.context = self._context


def _listen(endpoint: Endpoint) -> socket.socket:
    address, port = endpoint.address, endpoint.port
    if port > 65535:
        raise Unavailable(f"{endpoint.prefix}_LISTEN_PORT must be at most 65535, not {port}.")
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Unavailable(
                f"Port {port} on {address} is already in use. Stop what listens there, "
                f"or choose another with {endpoint.prefix}_LISTEN_PORT."
            ) from None
        raise Unavailable(f"Cannot listen on port {port} of {address}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
