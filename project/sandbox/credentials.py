"""The cluster's certificates, keys and admin token: made once, then kept."""

import base64
import secrets
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from project.sandbox import layout
from project.sandbox.directory import write_private

AUTHORITY = layout.CREDENTIALS / "ca.crt"
SERVER_CERTIFICATE = layout.CREDENTIALS / "server.crt"
SERVER_KEY = layout.CREDENTIALS / "server.key"
SERVICE_ACCOUNT_KEY = layout.CREDENTIALS / "service-accounts.key"
TOKENS = layout.CREDENTIALS / "tokens.csv"

CONTEXT = "quarterdeck-sandbox"
LIFETIME = timedelta(days=3650)
AUTHORITY_NAME = "Quarterdeck sandbox authority"


def ensure() -> None:
    if all(path.exists() for path in (AUTHORITY, SERVER_CERTIFICATE, SERVER_KEY, SERVICE_ACCOUNT_KEY, TOKENS)):
        return
    TOKENS.unlink(missing_ok=True)  # written last, so that a half-made set is never taken for a whole one
    authority_key, server_key, account_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    write_private(AUTHORITY, _signed(_authority(authority_key), authority_key))
    write_private(SERVER_CERTIFICATE, _signed(_server(server_key), authority_key))
    write_private(SERVER_KEY, _key_text(server_key))
    write_private(SERVICE_ACCOUNT_KEY, _key_text(account_key))
    write_private(TOKENS, f"{secrets.token_hex(32)},sandbox-admin,sandbox-admin,system:masters\n")


def kubeconfig(port: int) -> str:

    cluster = {
        "server": server_url(port),
        "certificate-authority-data": base64.b64encode(AUTHORITY.read_bytes()).decode(),
    }
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": {"token": TOKENS.read_text().partition(",")[0]}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
            "current-context": CONTEXT,
        }
    )


def server_url(port: int) -> str:
    return f"https://127.0.0.1:{port}"


def _authority(key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=True,
        crl_sign=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        _draft(AUTHORITY_NAME, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )


def _server(key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    addresses = [IPv4Address("127.0.0.1"), IPv4Address(layout.NODE_ADDRESS), layout.SERVICE_NETWORK[1]]
    hosts = ["localhost", "kubernetes", *(f"kubernetes.default{rest}" for rest in ("", ".svc", ".svc.cluster.local"))]
    names: list[x509.GeneralName] = [*map(x509.IPAddress, addresses), *map(x509.DNSName, hosts)]
    # The API server also shows this certificate to the kubelet, as a client.
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    return (
        _draft("kube-apiserver", key)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
    )


def _draft(subject: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, AUTHORITY_NAME)]),
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + LIFETIME,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _signed(draft: x509.CertificateBuilder, authority_key: ec.EllipticCurvePrivateKey) -> str:
    # Python 3.13 refuses a chain without key identifiers.
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    certificate = draft.add_extension(issuer, critical=False).sign(authority_key, hashes.SHA256())
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _key_text(key: ec.EllipticCurvePrivateKey) -> str:
    # The API server can read a public key out of this format, but not out of PKCS #8.
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
