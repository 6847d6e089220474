"""Quarterdeck's only way to the API server. Unlike `FaultyApi` it speaks TLS, which Helm needs, and carries `exec`."""

import json
import select
import socket
import ssl
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from urllib.parse import urlsplit

from project.sandbox import credentials
from tests.support.proxy import write_kubeconfig

SPOILT_SHARE = 0.25
LONGEST_DELAY_SECONDS = 2
_STATUSES = {
    410: ("Expired", "too old resource version"),
    429: ("TooManyRequests", "Too many requests, please try again later."),
    500: ("InternalError", "Internal error occurred: the storage did not answer"),
}


class ApiProxy:
    def __init__(self, cluster, kubeconfig, on_write):
        self.spoilt = 0
        self._on_write = on_write
        self._trouble = self._seed = None
        self._counts, self._watches = Counter(), set()
        self._upstream = urlsplit(cluster.api.server).netloc
        folder = cluster.sandbox.directory
        self._trusting = ssl.create_default_context(cafile=folder / credentials.AUTHORITY)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / credentials.SERVER_CERTIFICATE, folder / credentials.SERVER_KEY)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._server.socket.listen(256)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.kubeconfig = write_kubeconfig(kubeconfig, cluster, f"https://127.0.0.1:{self._server.server_port}")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._end_watches()

    @contextmanager
    def troubled(self, trouble, seed):
        """`trouble` is `delay` or a status. Watches are ended, so that they meet it too."""
        self._counts.clear()
        self._trouble, self._seed = trouble, seed
        self._end_watches()
        try:
            yield
        finally:
            self._trouble = None

    def _end_watches(self):
        for watch in list(self._watches):
            with suppress(OSError):
                socket.socket.shutdown(watch, socket.SHUT_RDWR)  # beneath TLS, which another thread is using

    def _fate(self, method, path):
        """The trouble for this request, if any, and a number from 0 to 1. Neither depends on other paths' requests."""
        if not (trouble := self._trouble):
            return None, 0
        self._counts[key := (method, path.partition("?")[0])] += 1
        random = Random(f"{self._seed}/{key}/{self._counts[key]}")
        is_resumed = "watch=true" in path or "continue=" in path
        if not (is_resumed if trouble == 410 else random.random() < SPOILT_SHARE):
            return None, 0
        self.spoilt += 1
        return trouble, random.random()

    def _handler(proxy):
        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def handle(self):
                self.upstream = HTTPSConnection(proxy._upstream, context=proxy._trusting)
                with closing(self.upstream), suppress(OSError, HTTPException):
                    super().handle()

            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                trouble, chance = proxy._fate(self.command, self.path)
                is_write = self.command != "GET" and "dryRun" not in self.path
                if trouble == "delay":
                    time.sleep(chance * LONGEST_DELAY_SECONDS)
                elif trouble and not (trouble == 500 and is_write and chance < 0.5):
                    return self.refuse(trouble)
                # A restart has closed it. Without this proxy the client would have noticed, and connected anew.
                if self.upstream.sock and select.select([self.upstream.sock], [], [], 0)[0]:
                    self.upstream.close()
                self.upstream.request(self.command, self.path, body, dict(self.headers))
                if self.headers.get("Upgrade"):
                    return self.tunnel()
                with closing(self.upstream.getresponse()) as response:
                    if "watch=true" in self.path:
                        return self.stream(response)
                    content = response.read()
                if is_write and "/events" not in self.path:
                    proxy._on_write(f"{self.path} {body.decode(errors='replace')}")
                if trouble == 500:  # although the write has happened
                    return self.refuse(trouble)
                return self.answer(response.status, response.getheaders(), content)

            def refuse(self, code):
                reason, message = _STATUSES[code]
                status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code}
                headers = [("Content-Type", "application/json"), *[("Retry-After", "1")] * (code == 429)]
                self.answer(code, headers, json.dumps({**status, "reason": reason, "message": message}).encode())

            def answer(self, status, headers, content):
                self.begin(status, headers, "Content-Length", len(content))
                self.wfile.write(content)

            def stream(self, response):
                self.begin(response.status, response.getheaders(), "Transfer-Encoding", "chunked")
                proxy._watches.add(watch := self.upstream.sock)
                try:
                    for chunk in iter(response.read1, b""):
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                    self.wfile.write(b"0\r\n\r\n")
                finally:
                    proxy._watches.discard(watch)

            def begin(self, status, headers, *framing):
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.send_header(*framing)
                self.end_headers()

            def tunnel(self):
                self.close_connection = True
                other = {self.connection: self.upstream.sock, self.upstream.sock: self.connection}
                for end in other:
                    end.settimeout(0.05)  # a readable socket may hold only a TLS ticket
                while True:
                    for end in select.select(other, [], [])[0]:
                        with suppress(TimeoutError):
                            if not (data := end.recv(1 << 16)):
                                return
                            other[end].sendall(data)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

            def log_message(self, *_):
                pass

        return Handler
