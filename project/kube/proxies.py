"""The proxy that kubectl would take to an API server."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from kubernetes.client.rest import should_bypass_proxies

from project.common import addresses
from project.common.proxy_addresses import PORTS, Proxy, of_variable, parse


def choose(server: str, proxy_url: str, environment: Mapping[str, str]) -> Proxy | None:
    """The kubeconfig's `proxy-url` holds whatever the environment says. Raises `ValueError`."""
    if proxy_url:
        return parse(proxy_url, "`proxy-url`")
    url = urlsplit(server)
    name = f"{url.scheme.upper()}_PROXY"
    if not (given := _variable(environment, name)) or addresses.is_loopback(url.hostname or ""):
        return None
    # For Go, `.example.com` and `*.example.com` both mean only the names below example.com.
    entries = [each.strip().lower().replace("*.", ".") for each in _variable(environment, "NO_PROXY").split(",")]
    with_port = f"{url.scheme}://{url.netloc}{'' if url.port else f':{PORTS[url.scheme]}'}"
    if should_bypass_proxies(with_port, ",".join(each for each in entries if each != f".{url.hostname}")):
        return None
    return of_variable(given, name)


def _variable(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name) or environment.get(name.lower(), "")
