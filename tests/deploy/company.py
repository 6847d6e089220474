"""A company's network in a pod: a proxy that wants a login, and opens TLS with an authority of its own."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.deploy import image
from tests.deploy.installation import new_namespace, run_pod
from tests.support.chart_servers import LOGIN, basic
from tests.support.files import write_files

HOST = "charts.company.test"  # no resolver knows it
CHARTS = f"https://{HOST}"
_ENTRY = {"apiVersion": "v2", "name": "shop", "version": "1.0.0", "urls": ["shop-1.0.0.tgz"]}
_PROXY = f"""
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/proxy/tls.crt", "/proxy/tls.key")
index = {json.dumps({"apiVersion": "v1", "entries": {"shop": [_ENTRY]}}).encode()!r}

class Repository(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", len(index))
        self.end_headers()
        self.wfile.write(index)

class Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if (self.path, self.headers["Proxy-Authorization"]) != ("{HOST}:443", "{basic(LOGIN)}"):
            return self.send_error(407)
        self.send_response(200)
        self.end_headers()
        with tls.wrap_socket(self.connection, server_side=True) as opened:
            Repository(opened, self.client_address, self.server)

ThreadingHTTPServer(("", 3128), Proxy).serve_forever()
"""


def authority():
    """A certificate that signs itself, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Company")
    serial, day = x509.random_serial_number(), timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), serial, now - day, now + day)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
    return draft.sign(key, hashes.SHA256()), key


@contextmanager
def network(cluster, namespace, folder):
    """Yields the values with which the chart works in this network."""
    certificate, key = authority()
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    files = {"tls.crt": certificate.public_bytes(pem).decode(), "tls.key": private.decode(), "proxy.py": _PROXY}
    with new_namespace(cluster, "company", "baseline") as outside:
        cluster.kubectl(
            "-n", outside, "create", "secret", "generic", "proxy", f"--from-file={write_files(folder / 'proxy', files)}"
        )
        container = {
            "name": "proxy",
            "image": image.NAME,
            "command": ["/opt/quarterdeck/bin/python", "/proxy/proxy.py"],
            "volumeMounts": [{"name": "proxy", "mountPath": "/proxy"}],
            "readinessProbe": {"tcpSocket": {"port": 3128}, "periodSeconds": 1},
        }
        volumes = [{"name": "proxy", "secret": {"secretName": "proxy"}}]
        address = run_pod(cluster, outside, container, volumes)

        url = {"url": f"http://{':'.join(LOGIN)}@{address}:3128"}
        cluster.api.create(
            f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": "proxy"}, "stringData": url}
        )
        from_windows = {"company.crt": "\ufeff" + files["tls.crt"].replace("\n", "\r\n")}
        cluster.api.create(
            f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": {"name": "ca"}, "data": from_windows}
        )
        yield {"proxy": {"existingSecret": "proxy"}, "authorities": {"volume": {"configMap": {"name": "ca"}}}}
