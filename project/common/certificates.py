"""A private authority, and the one server certificate that it signs."""

from collections.abc import Iterable
from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Party = tuple[str, EllipticCurvePrivateKey]  # a common name, and its key


def issue(authority: Party, server: Party, hosts: Iterable[str], *, is_client_too: bool = False) -> tuple[bytes, bytes]:
    """The authority's certificate and the server's, in PEM. The same keys always give the same bytes."""
    issuer, signing_key = authority
    usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)  # signs, also certificates
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, *([ExtendedKeyUsageOID.CLIENT_AUTH] if is_client_too else [])]
    root = (
        _draft(issuer, *authority)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    leaf = (
        _draft(issuer, *server)
        .add_extension(x509.SubjectAlternativeName(map(_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        # Python 3.13 refuses a chain without key identifiers.
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()), critical=False)
    )

    def signed(draft: x509.CertificateBuilder) -> bytes:
        # A random signature would give each host and each start another `caBundle`.
        return draft.sign(signing_key, hashes.SHA256(), ecdsa_deterministic=True).public_bytes(Encoding.PEM)

    return signed(root), signed(leaf)


def key_in_pem(key: EllipticCurvePrivateKey) -> bytes:
    # The API server can read a public key out of this format, but not out of PKCS #8.
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(issuer: str, subject: str, key: EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    return x509.CertificateBuilder(
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, issuer)]),
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        public_key=key.public_key(),
        serial_number=int.from_bytes(identifier.digest[:16]),
        not_valid_before=datetime(2020, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(2120, 1, 1, tzinfo=UTC),  # it lasts as long as its key
    ).add_extension(identifier, critical=False)
