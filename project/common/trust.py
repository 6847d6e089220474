"""Which authorities vouch for a server that is not a cluster. They are those that Helm would trust on this machine."""

import os
import ssl
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import select_proxy

from project.common import environment as env
from project.common import go_tls, proxy_addresses, same_name_authorities
from project.common.go_tls import CERTIFICATE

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
    made = go_tls.context()
    certificates = [*CERTIFICATE.findall(besides), *(each for path, *_ in sorted(files) for each in _read(path))]
    for certificate in dict.fromkeys(certificates):
        with suppress(ssl.SSLError):  # a damaged one must not cost the others
            made.load_verify_locations(cadata=certificate)
    return made


def _read(path: str) -> list[str]:
    with suppress(OSError):
        return CERTIFICATE.findall(Path(path).read_text("ascii", "replace"))
    return []


def _idle_variables() -> list[str]:
    """A mistyped path or a DER file adds nothing, and the server's certificate would get the blame."""
    given = {name: env.text(name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")}
    return [
        name
        for name, places in given.items()
        if places and not any(_read(path) for path, *_ in _files(places.split(":")))
    ]


class _Adapter(HTTPAdapter):
    def __init__(self, besides: str, instead: str) -> None:
        super().__init__()
        self._given = self._trusted = besides, instead

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        proxy, send = None, super().send
        if given := select_proxy(request.url, options.get("proxies")):  # requests would quote a malformed one
            proxy = proxy_addresses.of_variable(given, f"{request.url.partition(':')[0].upper()}_PROXY")
            options["proxies"] = {"all": proxy.url_with_login}

        def connect(first: str) -> requests.Response:
            if first:
                self._trusted = first + self._given[0], self._given[1]
            return send(request, *arguments, **options)

        try:
            return same_name_authorities.trying_each(connect, lambda: context(*self._given))
        except requests.RequestException as error:
            if proxy:
                error.add_note(f"through the proxy {proxy.address}")
            for name in _idle_variables() if same_name_authorities.refusal_in(error) else ():
                error.add_note(f"no PEM certificate can be read where {name} points")
            raise

    def proxy_headers(self, proxy: str) -> dict[str, str]:
        return urllib3.make_headers(proxy_basic_auth=proxy_addresses.parse(proxy, "The proxy").basic_login)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, True, cert)
        return host, {**pool, "ssl_context": context(*self._trusted)} if host["scheme"] == "https" else pool

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """requests would load its own list of authorities into the context."""

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https://"):
            options["proxy_ssl_context"] = context(*self._trusted)
        return super().proxy_manager_for(proxy, **options)
