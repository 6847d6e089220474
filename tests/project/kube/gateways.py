"""What stands between a client and the real API server: a TLS front that notes who asks, and proxies with a login."""

import base64
import json
import socket
import ssl
import struct
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from select import select
from socketserver import StreamRequestHandler
from urllib.parse import urlsplit

from websockets.utils import accept_key

from tests.project.kube.authorities import ROOT

PROXY_USER, PROXY_PASSWORD = "corp\\ann", "p@ss:w/rd"


class Server(ThreadingHTTPServer):
    def __init__(self, handler, folder=None, pair=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.seen = []
        if pair:
            (path := folder / f"{self.server_port}.pem").write_text(pair.pem + pair.key_pem)
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(path)
            tls.load_verify_locations(cadata=ROOT.pem)
            tls.verify_mode = ssl.CERT_OPTIONAL
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(OSError, HTTPException):
            super().handle()

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Front(Server):
    """`seen` holds who each request said that it is. `interfere` may answer with a status and headers."""

    def __init__(self, cluster, admin_token, folder, pair):
        super().__init__(_Relay, folder, pair)
        self.upstream, self.admin_token = urlsplit(cluster.api.server).netloc, admin_token
        self.url = f"{'https' if pair else 'http'}://127.0.0.1:{self.server_port}"
        self.paths, self.interfere = [], lambda path: None
        self.trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.trusting.check_hostname, self.trusting.verify_mode = False, ssl.CERT_NONE


class _Relay(Handler):
    def do_GET(self):
        front, body = self.server, self.rfile.read(int(self.headers.get("Content-Length") or 0))
        certificate = isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert()
        claims = [(name.lower(), value) for name, value in self.headers.items()]
        who = {each for each in claims if each[0] == "authorization" or each[0].startswith("impersonate-")}
        front.seen.append(frozenset(who | ({("certificate", certificate["subject"])} if certificate else set())))
        front.paths.append(self.path)
        if refusal := front.interfere(self.path):
            status = {
                "kind": "Status",
                "apiVersion": "v1",
                "code": refusal[0],
                "message": HTTPStatus(refusal[0]).phrase,
            }
            return self.answer(refusal[0], json.dumps(status).encode(), refusal[1])
        with closing(HTTPSConnection(front.upstream, context=front.trusting)) as upstream:
            upstream.putrequest(self.command, self.path)
            for name, value in claims:
                if name not in ("host", "upgrade", "connection", "accept-encoding"):
                    upstream.putheader(name, value)
            if certificate:  # the sandbox takes only tokens
                upstream.putheader("Authorization", f"Bearer {front.admin_token}")
            upstream.endheaders(body)
            with closing(upstream.getresponse()) as response:
                return self.pass_on(response)

    do_POST = do_GET

    def pass_on(self, response):
        if self.headers["Upgrade"] and response.status == 404:  # allowed, and only the pod is missing
            self.close_connection = True
            self.send_response(101)
            self.send_header("Upgrade", "websocket")
            self.send_header("Connection", "Upgrade")
            self.send_header("Sec-WebSocket-Accept", accept_key(self.headers["Sec-WebSocket-Key"]))
            self.end_headers()
            report = b'\x03{"status": "Success"}'
            self.wfile.write(bytes([0x82, len(report)]) + report + b"\x88\x00")
        elif "watch=true" in self.path and response.status == 200:
            self.close_connection = True
            self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            for line in response:
                self.wfile.write(line)
        else:
            self.answer(response.status, response.read(), {"Content-Type": response.headers["Content-Type"]})


def _splice(near, port):
    """Whatever name was asked for, it leads to that port on loopback."""
    with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
        while True:
            for source in select([near, far], [], [])[0]:
                if not (data := source.recv(1 << 16)):
                    return
                (far if source is near else near).sendall(data)


class _Tunnel(Handler):
    def do_CONNECT(self):
        self.close_connection = True
        login = base64.b64encode(f"{PROXY_USER}:{PROXY_PASSWORD}".encode()).decode()
        if self.headers["Proxy-Authorization"] != f"Basic {login}":
            return self.answer(407)
        host, _, port = self.path.rpartition(":")
        self.server.seen.append(host)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return _splice(self.connection, int(port))


class _Socks(StreamRequestHandler):
    """RFC 1928, with the login of RFC 1929."""

    def handle(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        self.rfile.read(1)
        if 2 not in counted():
            return self.wfile.write(b"\x05\xff")
        self.wfile.write(b"\x05\x02")
        self.rfile.read(1)
        if (counted().decode(), counted().decode()) != (PROXY_USER, PROXY_PASSWORD):
            return self.wfile.write(b"\x01\x01")
        self.wfile.write(b"\x01\x00")
        kind = self.rfile.read(4)[3]
        self.server.seen.append(counted().decode() if kind == 3 else repr(self.rfile.read(4 if kind == 1 else 16)))
        (port,) = struct.unpack("!H", self.rfile.read(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return _splice(self.connection, port)


def proxy(scheme, folder, pair):
    """`seen` holds the hosts that were asked for after a good login."""
    return Server(_Socks if scheme == "socks5" else _Tunnel, folder, pair if scheme == "https" else None)
