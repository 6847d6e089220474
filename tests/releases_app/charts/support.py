import hashlib
import ipaddress
import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from project.accounts.roles import Actor
from releases_app.charts import repositories, sources
from releases_app.helm import archives
from tests.releases_app.releases.support import archive_of

ADMIN, OPERATOR, VIEWER = (Actor(role, role) for role in ("admin", "operator", "viewer"))
SHOP = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0, appVersion: '7.10', description: Sells things}",
    "values.yaml": "greeting: hello",
}


def chart(name="shop", version="1.0.0", files=(), **metadata):
    described = json.dumps({"apiVersion": "v2", "name": name, "version": version, **metadata})
    return archive_of({"Chart.yaml": described, **dict(files)}, f"{name}/")


def offer(site, archive, name="shop", version="1.0.0", **entry):
    """Makes this the only chart in the site's index, whatever it holds."""
    (site.folder / "chart.tgz").write_bytes(archive)
    entry = {
        "name": name,
        "version": version,
        "urls": ["chart.tgz"],
        "digest": hashlib.sha256(archive).hexdigest(),
        **entry,
    }
    (site.folder / "index.yaml").write_text(json.dumps({"apiVersion": "v1", "entries": {name: [entry]}}))


def register(server, name="main", **settings):
    return repositories.create(ADMIN, name, {**server.settings, **settings})


def fetched(name, version="", actor=OPERATOR):
    return archives.find(sources.fetch(actor, name, version).digest)


def certificate(folder):
    """Writes cert.pem and key.pem, self-signed for 127.0.0.1, and returns the key and the certificate."""
    key, name, now = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .sign(key, hashes.SHA256())
    )
    (folder / "cert.pem").write_bytes(signed.public_bytes(Encoding.PEM))
    (folder / "key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return key, signed
