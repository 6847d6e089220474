"""Which authorities vouch for a server that is not a cluster. They are those that Helm would trust on this machine."""

import os
import re
import ssl
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from project.common import environment as env

# Where distributions keep the store. OpenSSL knows only the place that it was built with, which for a Python from
# conda-forge or a wheel is not the system's.
BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
FOLDERS = ("/etc/ssl/certs", "/etc/pki/tls/certs")

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", re.ASCII)

_File = tuple[str, int, int]  # its path, and what tells that it has changed


def apply(session: requests.Session, *, besides: str = "", instead: str = "") -> None:
    """`besides` is PEM text to trust as well. `instead` names a file that takes the place of the system's store."""
    for scheme in ("https://", "http://"):  # the proxy of a plain request may have TLS
        session.mount(scheme, _Adapter(besides, instead))


def context(besides: str = "", instead: str = "") -> ssl.SSLContext:
    """A file that was added or renewed counts from the next connection on."""
    return _context(_files([instead] if instead else _places()), besides)


def _places() -> list[str]:
    bundle = env.text("SSL_CERT_FILE") or next((each for each in BUNDLES if os.access(each, os.R_OK)), "")
    folders = env.text("SSL_CERT_DIR", default=":".join(FOLDERS)).split(":")
    return [bundle, *folders, env.text("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")]


def _files(places: list[str]) -> frozenset[_File]:
    """Any file in a folder counts, as in a mounted ConfigMap. OpenSSL would find only those named after a hash."""
    found = set()
    for place in map(Path, filter(None, places)):
        with suppress(OSError):
            for path in place.iterdir() if place.is_dir() else [place]:
                with suppress(OSError):
                    if path.is_file():
                        found.add((str(path), (status := path.stat()).st_ino, status.st_ctime_ns))
    return frozenset(found)


@lru_cache(maxsize=16)
def _context(files: frozenset[_File], besides: str) -> ssl.SSLContext:
    # Not the default context: since Python 3.13 that refuses an authority without key identifiers, and Go does not.
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate may be what is trusted
    made.hostname_checks_common_name = False
    certificates = set(_CERTIFICATE.findall(besides))
    for path, *_ in files:
        with suppress(OSError):
            certificates.update(_CERTIFICATE.findall(Path(path).read_text("ascii", "replace")))
    for certificate in certificates:
        with suppress(ssl.SSLError):  # a damaged one must not cost the others
            made.load_verify_locations(cadata=certificate)
    return made


class _Adapter(HTTPAdapter):
    def __init__(self, besides: str, instead: str) -> None:
        super().__init__()
        self._trusted = besides, instead

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, True, cert)
        return host, {**pool, "ssl_context": context(*self._trusted)} if host["scheme"] == "https" else pool

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """requests would load its own list of authorities into the context."""

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https://"):
            options["proxy_ssl_context"] = context(*self._trusted)
        return super().proxy_manager_for(proxy, **options)
