"""The proxy that kubectl would take to an API server."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from kubernetes.client.rest import should_bypass_proxies

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Proxy:
    scheme: str
    address: str
    username: str = ""
    password: str = field(default="", repr=False)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.address}"

    @property
    def url_with_login(self) -> str:
        login = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}@" if self.username else ""
        return f"{self.scheme}://{login}{self.address}"


def choose(server: str, proxy_url: str, environment: Mapping[str, str]) -> Proxy | None:
    """The kubeconfig's `proxy-url` holds whatever the environment says. Raises `ValueError`."""
    if proxy_url:
        return _parse(proxy_url, "`proxy-url`")
    url = urlsplit(server)
    name = f"{url.scheme.upper()}_PROXY"
    if not (given := _variable(environment, name)) or _is_loopback(url.hostname or ""):
        return None
    # For Go, `.example.com` and `*.example.com` both mean only the names below example.com.
    entries = [each.strip().lower().replace("*.", ".") for each in _variable(environment, "NO_PROXY").split(",")]
    with_port = f"{url.scheme}://{url.netloc}{'' if url.port else f':{_PORTS[url.scheme]}'}"
    if should_bypass_proxies(with_port, ",".join(each for each in entries if each != f".{url.hostname}")):
        return None
    return _parse(given if "://" in given else f"http://{given}", name)


def _variable(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name) or environment.get(name.lower(), "")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse(text: str, source: str) -> Proxy:
    """The message never quotes the text, which may hold a password."""
    refusal = ValueError(f"{source} must be an address that starts with http://, https:// or socks5://")
    try:
        url = urlsplit(text)
        port = url.port or _PORTS[url.scheme]
    except (ValueError, KeyError):
        raise refusal from None
    if url.scheme not in _PORTS or not url.hostname:
        raise refusal
    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    # Go always lets a SOCKS proxy look the name up. Python's libraries do that only for `socks5h`.
    scheme = "socks5h" if url.scheme == "socks5" else url.scheme
    return Proxy(scheme, f"{host}:{port}", unquote(url.username or ""), unquote(url.password or ""))
