"""A way to the real API server that notes every write, and fails the requests that a test picks."""

import json
import ssl
import threading
from contextlib import closing, suppress
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.proxy import write_kubeconfig


class FaultyApi:
    def __init__(self, cluster, folder):
        self.writes = []  # method and path, without dry runs
        self.fails = lambda method, path: False
        self._upstream = urlsplit(cluster.api.server).netloc
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.kubeconfig = write_kubeconfig(folder / "faulty", cluster, f"http://127.0.0.1:{self._server.server_port}")
        # No client sends credentials without TLS, so they are added here, as `kubectl proxy` does.
        token = json.loads(self.kubeconfig.read_text())["users"][0]["user"]["token"]
        self._login = {"Authorization": f"Bearer {token}"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _handler(api):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def setup(self):
                super().setup()
                self.upstream = HTTPSConnection(api._upstream, context=tls)

            def handle(self):
                with closing(self.upstream), suppress(OSError, HTTPException):
                    super().handle()

            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                if api.fails(self.command, self.path):
                    return self.answer(500, [json.dumps({"message": "injected failure"}).encode()])
                if self.command != "GET" and "dryRun" not in self.path:
                    api.writes.append((self.command, self.path))
                self.upstream.request(self.command, self.path, body, dict(self.headers) | api._login)
                response = self.upstream.getresponse()
                self.answer(response.status, iter(response.read1, b""))
                return response.close()

            def answer(self, status, chunks):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                for chunk in chunks:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                self.wfile.write(b"0\r\n\r\n")

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

            def log_message(self, *_):
                pass

        return Handler
