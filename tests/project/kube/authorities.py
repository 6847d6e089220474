"""Certificates of the shapes that clusters have."""

import base64
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import IPv4Address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

LOOPBACK = (x509.IPAddress(IPv4Address("127.0.0.1")), x509.DNSName("localhost"), x509.DNSName("api.localhost"))


@dataclass(frozen=True)
class Pair:
    certificate: x509.Certificate
    key: object

    @property
    def pem(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def key_pem(self):
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return self.key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def inline(pem):
    return base64.b64encode(pem.encode()).decode()


def issue(name, issuer=None, *, is_authority=False, names=(), is_old=False, days=1, key=None):
    """An old one has no key identifiers and no key usage, like those of older EKS and GKE clusters."""
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, signer = x509.Name.from_rfc4514_string(f"CN={name}"), issuer.key if issuer else key
    draft = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=2),
        not_valid_after=now + timedelta(days=days),
    ).add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
    if names:
        draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
    if not is_old:
        usage = x509.KeyUsage(True, False, False, False, False, is_authority, is_authority, False, False)
        draft = (
            draft.add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        )
    return Pair(draft.sign(signer, hashes.SHA256()), key)


ROOT = issue("root", is_authority=True)
CLIENT = issue("ann", ROOT)


@cache
def shapes():
    """By name: the authority in the kubeconfig, and the server's certificate."""
    old = issue("kubernetes", is_authority=True, is_old=True)
    weak = issue("weak", is_authority=True, is_old=True, key=rsa.generate_private_key(65537, 1024))
    intermediate = issue("intermediate", ROOT, is_authority=True)
    own = issue("server", names=LOOPBACK)
    return {
        "usual": (ROOT, issue("server", ROOT, names=LOOPBACK)),
        "old": (old, issue("server", old, names=LOOPBACK, is_old=True)),
        "1024 bits": (weak, issue("server", weak, names=LOOPBACK, is_old=True)),
        "intermediate": (intermediate, issue("server", intermediate, names=LOOPBACK)),
        "self-signed": (own, own),
        "foreign": (old, issue("server", ROOT, names=LOOPBACK)),
        "expired": (ROOT, issue("server", ROOT, names=LOOPBACK, days=-1)),
        "other name": (ROOT, issue("server", ROOT, names=[x509.DNSName("inner.localhost")])),
        "common name only": (ROOT, issue("localhost", ROOT)),
    }
