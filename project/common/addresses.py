"""Network addresses and DNS names, as settings give them."""

import ipaddress
import re
import socket
import time
from functools import lru_cache

REMEMBER_SECONDS = 5

_NAME = re.compile(r"([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.)*[a-z]([-a-z0-9]{0,61}[a-z0-9])?\.?", re.IGNORECASE)


def is_network(text: str) -> bool:
    """One address counts too."""
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_name(text: str) -> bool:
    return len(text) <= 253 and _NAME.fullmatch(text) is not None


def of(name: str) -> tuple[str, ...]:
    """Empty while the name does not resolve."""
    return _resolved(name, int(time.monotonic() // REMEMBER_SECONDS))


@lru_cache(maxsize=16)
def _resolved(name: str, _period: int) -> tuple[str, ...]:
    try:
        return tuple(sorted({str(found[4][0]) for found in socket.getaddrinfo(name, None)}))
    except OSError:
        return ()
