"""The settings that say where people reach Quarterdeck."""

import re
from urllib.parse import urlsplit

from project.common import environment as env
from project.common.errors import Invalid

_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)
_URL = re.compile(r"(https?://(?:[a-z0-9.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?)(/.*)?", re.ASCII | re.IGNORECASE)


def url_and_prefix() -> tuple[str, str]:
    """Both without a trailing slash. Either may name the prefix, and the URL is returned with it."""
    url, named = env.text("QUARTERDECK_PUBLIC_URL"), env.text("QUARTERDECK_URL_PREFIX")
    prefix = f"/{named.strip('/')}".rstrip("/")
    if not _PREFIX.fullmatch(prefix):
        raise Invalid(f"QUARTERDECK_URL_PREFIX must be a path such as /quarterdeck, not {named!r}.")
    if not url:
        return "", prefix
    parts = _URL.fullmatch(url.rstrip("/"))
    if not parts or not _PREFIX.fullmatch(path := parts[2] or ""):
        raise Invalid("QUARTERDECK_PUBLIC_URL must be an address such as https://ops.example.com/quarterdeck.")
    if path and prefix and path != prefix:
        raise Invalid(f"QUARTERDECK_PUBLIC_URL ends in {path}, but QUARTERDECK_URL_PREFIX is {prefix}.")
    return parts[1].lower() + (path or prefix), path or prefix


def host_of(url: str) -> str:
    """As ALLOWED_HOSTS spells it."""
    return re.sub(r":\d+$", "", urlsplit(url).netloc)
