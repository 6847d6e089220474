"""What `pattern` and `format` ask of a value."""

import base64
import ipaddress
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import re2  # type: ignore[import-untyped,unused-ignore]


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    """RE2 has Go's syntax, and takes linear time on any input. Raises ValueError."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        raise ValueError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from None


def matches(pattern: str, text: str) -> bool:
    return compiled(pattern).search(text.encode(errors="replace")) is not None


def _shaped(pattern: str) -> Callable[[str], bool]:
    return lambda text: matches(f"^(?:{pattern})$", text)


_DAY = r"\d{4}-\d\d-\d\d"
_LABEL = r"[\pL\pN\pS]([\pL\pN\pS-]{0,61}[\pL\pN\pS])?"
_is_day = _shaped(_DAY)
_is_moment = _shaped(rf"(?i){_DAY}T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")

# A test refuses by returning False or by raising ValueError.
_TEXT_FORMATS: dict[str, tuple[str, Callable[[str], object]]] = {
    "byte": ("base64 text", lambda text: base64.b64decode(text, altchars=b"-_", validate=True)),
    "cidr": ("a network such as 10.0.0.0/8", lambda text: "/" in text and ipaddress.ip_network(text, strict=False)),
    "date": ("a date such as 2030-01-31", lambda text: _is_day(text) and date.fromisoformat(text)),
    "date-time": (
        "a time such as 2030-01-31T12:00:00Z",
        lambda text: _is_moment(text) and datetime.fromisoformat(text.upper()),
    ),
    "duration": ("a duration such as 1h30m", _shaped(r"[-+]?0|[-+]?([\d.]+\s*\pL+\s*)+")),
    "email": ("an email address", _shaped(r".+@[^@\s]+")),
    "hostname": ("a host name", _shaped(rf"{_LABEL}(\.{_LABEL})*\.?")),
    "ipv4": ("an IPv4 address", ipaddress.IPv4Address),
    "ipv6": ("an IPv6 address", ipaddress.IPv6Address),
    "mac": (
        "a MAC address",
        _shaped(r"[[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5,19}|[[:xdigit:]]{4}(\.[[:xdigit:]]{4})+"),
    ),
    "uri": ("an absolute URI or path", _shaped(r"([a-zA-Z][a-zA-Z0-9+.-]*:|/).*")),
    "uuid": ("a UUID", _shaped(r"[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}")),
}
_BITS = {"int32": 32, "int64": 64}


def unmet(name: str, value: Any) -> str | None:
    """What the value should have been. A format that is not known asks nothing."""
    if name in _BITS and isinstance(value, int | float):
        limit = 2 ** (_BITS[name] - 1)
        return None if -limit <= value < limit else f"a {_BITS[name]}-bit integer"
    if name not in _TEXT_FORMATS or not isinstance(value, str):
        return None
    wanted, test = _TEXT_FORMATS[name]
    try:
        return wanted if test(value) is False else None
    except ValueError:
        return wanted
