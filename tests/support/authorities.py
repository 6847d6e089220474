"""A company's certificates as `openssl` made them for years: no key identifiers, and no key usage."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

TRUST_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Company:
    """A root, an intermediate, and a server's certificate for `address`. Each is a file in `folder`."""

    def __init__(self, folder, address="127.0.0.1", days=1):
        folder.mkdir(parents=True, exist_ok=True)
        authority = x509.BasicConstraints(ca=True, path_length=None)
        root = _issued("root", None, authority, 1)
        intermediate = _issued("intermediate", root, authority, 1)
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        key, server = _issued("server", intermediate, names, days)
        self.root, self.intermediate = folder / "root.crt", folder / "intermediate.crt"
        self.tls = (folder / "chain.pem", folder / "key.pem")
        self.root.write_bytes(root[1].public_bytes(Encoding.PEM))
        self.intermediate.write_bytes(intermediate[1].public_bytes(Encoding.PEM))
        self.tls[0].write_bytes(server.public_bytes(Encoding.PEM) + self.intermediate.read_bytes())
        self.tls[1].write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))

    def secure(self, server):
        """Gives a `socketserver` TLS."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)


def _issued(common_name, issuer, extension, days):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={common_name}")
    signer, signer_name = (issuer[0], issuer[1].subject) if issuer else (key, name)
    period = (now - timedelta(days=2), now + timedelta(days=days))
    draft = x509.CertificateBuilder(signer_name, name, key.public_key(), x509.random_serial_number(), *period)
    return key, draft.add_extension(extension, critical=False).sign(signer, hashes.SHA256())
