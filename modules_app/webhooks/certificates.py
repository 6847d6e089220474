"""A port's TLS material: read from files, or derived from the secret key so that it is the same on every host."""

import os
import ssl
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from modules_app.webhooks.endpoints import Endpoint
from project.common.certificates import issue, key_in_pem
from project.common.errors import Invalid
from project.storage import keys

_AUTHORITY = "Quarterdeck webhook authority"
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Material:
    certificate: bytes
    key: bytes = field(repr=False)
    authority: bytes
    client_authorities: bytes


def read(endpoint: Endpoint) -> Material:
    prefix = endpoint.prefix
    clients = b"\n".join(_certificates(path, f"{prefix}_CLIENT_CA") for path in endpoint.client_authorities)
    if not (files := endpoint.files):
        return Material(*_derived(endpoint.host), clients)
    return Material(
        _certificates(files["SERVER_CERT"], f"{prefix}_SERVER_CERT"),
        _content(files["SERVER_KEY"], f"{prefix}_SERVER_KEY"),
        _certificates(files["CA"], f"{prefix}_CA"),
        clients,
    )


def context(material: Material, prefix: str) -> ssl.SSLContext:
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with os.fdopen(os.memfd_create("webhook-key"), "wb", 0) as file:  # `ssl` takes only paths
        file.write(material.certificate + material.key)
        try:
            made.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
        except ssl.SSLError as error:
            reason = f" ({error.reason})" if error.reason else ""
            raise Invalid(f"{prefix}_SERVER_KEY is not the unencrypted key of {prefix}_SERVER_CERT{reason}.") from None
    if material.client_authorities:
        made.verify_mode = ssl.CERT_REQUIRED
        made.load_verify_locations(cadata=material.client_authorities.decode())
    return made


def _content(path: Path, variable: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Invalid(f"{variable}: {path} cannot be read: {error.strerror}.") from None


def _certificates(path: Path, variable: str) -> bytes:
    """Without whatever else the file holds, since a key must not end up in a `caBundle`."""
    try:
        return b"".join(each.public_bytes(_PEM) for each in x509.load_pem_x509_certificates(_content(path, variable)))
    except ValueError:
        raise Invalid(f"{variable}: {path} holds no certificate in PEM form.") from None


@cache
def _derived(host: str) -> tuple[bytes, bytes, bytes]:
    key = _key(f"server.{host}")
    bundle, certificate = issue((_AUTHORITY, _key("authority")), ("Quarterdeck webhooks", key), [host])
    return certificate, key_in_pem(key), bundle


def _key(purpose: str) -> ec.EllipticCurvePrivateKey:
    below_the_order = int.from_bytes(keys.derive(f"webhooks.{purpose}")) >> 1
    return ec.derive_private_key(below_the_order + 1, ec.SECP256R1())
