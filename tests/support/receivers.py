"""Servers on loopback: a receiver of notifications, and a TLS proxy with a private CA."""

import datetime
import ipaddress
import json
import ssl
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.respond(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))

    do_GET = do_HEAD = do_POST

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Receiver(_Server):
    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.server_port}/services/T0/s3cr3t-path"
        self.got, self.status = [], 200

    @property
    def messages(self):
        return [json.loads(each.body) for each in self.got]

    def respond(self, request, body):
        self.got.append(SimpleNamespace(path=request.path, headers=request.headers, body=body))
        request.answer(self.status, Location="/elsewhere")


class TlsProxy(_Server):
    """`after_post` is called once, when the server has answered a POST. That answer is then lost."""

    def __init__(self, url, folder):
        super().__init__()
        self._port, self.after_post = urlsplit(url).port, None
        self.url, self.ca_file = f"https://127.0.0.1:{self.server_port}", folder / "ca.pem"
        _certify(self.ca_file, folder / "key.pem")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.ca_file, folder / "key.pem")
        self.socket = tls.wrap_socket(self.socket, server_side=True)

    def respond(self, request, body):
        try:
            with closing(HTTPConnection("127.0.0.1", self._port)) as upstream:
                upstream.request(request.command, request.path, body, dict(request.headers))
                answer = upstream.getresponse()
                content = answer.read()
        except OSError:
            request.answer(502, b"<h1>Bad Gateway</h1>")
            return
        if request.command == "POST" and (action := self.after_post):
            self.after_post = None
            action()
        else:
            request.answer(answer.status, content)


def _certify(certificate_file, key_file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=private"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    certificate_file.write_bytes(signed.public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running
