"""Answers that a healthy server does not give, from a stand-in on loopback."""

import datetime
import ssl
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from releases_app.installations.clickhouse import connection
from releases_app.installations.clickhouse.server import Server
from tests.releases_app.installations.clickhouse.support import PASSWORD, client, pod_at, refusal

LATE_ERROR = b"Code: 241. DB::Exception: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED) (version 25.8.1)\n"


@pytest.fixture
def answering():
    """Makes a `Server` whose pod sends these bytes after its status line, or calls this to send them."""
    with ExitStack() as stack:

        def serve(answer, tls=None):
            class Handler(BaseHTTPRequestHandler):
                def do_GET(self):
                    server.requests.append(self)
                    self.rfile.read(int(self.headers.get("Content-Length", 0)))
                    self.wfile.write(b"HTTP/1.1 200 OK\r\n")
                    with suppress(OSError):
                        answer(self.wfile) if callable(answer) else self.wfile.write(answer)

                do_POST = do_GET

            listener = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            if tls:
                listener.socket = tls.wrap_socket(listener.socket, server_side=True)
            threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(listener.shutdown)
            pod = pod_at("host", listener.server_port, "https" if tls else "http")
            server = Server(client(), pod, PASSWORD, direct=True)
            server.requests = []
            return server

        yield serve


@pytest.mark.parametrize(
    "answer",
    [
        b'\r\n{"data": [{"a": "hunter2"},\n' + LATE_ERROR,
        b'\r\n{"data": [{"a": "hunter2"}], "exception": "' + LATE_ERROR.strip() + b'"}',
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(LATE_ERROR), LATE_ERROR),
    ],
)
def test_an_error_in_the_middle_of_a_200_answer_is_an_error(answering, answer):
    expected = "host answered with error 241: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED)"
    assert refusal(answering(answer).rows, "SELECT 1") == expected
    assert refusal(answering(answer).run, "SYSTEM RELOAD CONFIG") == expected


@pytest.mark.parametrize("body", [b'{"data": [{"a": "hunter2"}', b"", b"Ok.", b"[]", b'{"data": []}'])
def test_an_incomplete_or_foreign_answer_is_not_read_as_zero(answering, body):
    server = answering(b"\r\n" + body)
    assert "hunter2" not in refusal(server.vitals) + refusal(server.running_queries)


def test_an_answer_that_never_ends_meets_the_deadline(answering, monkeypatch):
    def trickle(stream):
        stream.write(b"\r\n")
        for _ in range(10_000_000):
            stream.write(b" ")

    monkeypatch.setattr(connection, "READ_SECONDS", 0.2)
    assert "host gave no answer" in refusal(answering(trickle).vitals)


def test_a_definition_stays_out_of_the_address_and_is_sent_again_if_the_answer_is_cut_off(answering):
    answers = iter([b"Transfer-Encoding: chunked\r\n\r\n", b"\r\n"])
    server = answering(lambda stream: stream.write(next(answers)))
    server.define("CREATE TABLE IF NOT EXISTS t ENGINE = URL('hunter2')")
    assert ["hunter2" in request.path for request in server.requests] == [False, False]


def test_a_pod_without_an_address_is_an_error():
    pod = {**pod_at("host", 8123), "status": {}}
    assert refusal(Server(client(), pod, PASSWORD, direct=True).vitals) == "host has no address yet."


@pytest.mark.filterwarnings("error")
def test_https_is_used_where_there_is_no_http_and_credentials_stay_in_headers(answering, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=clickhouse.test")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1))
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "pod.pem").write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pod.pem")

    server = answering(b'\r\n{"data": [{"count()": "3"}]}', tls)
    assert server.rows("SELECT count()") == [{"count()": "3"}]
    (request,) = server.requests
    assert (request.headers["X-ClickHouse-Key"], "secret" in request.path) == (PASSWORD, False)
