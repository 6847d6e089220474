"""What an admin enters about a registry: cleaned, checked, and put into its row."""

import re
from collections.abc import Mapping
from typing import Any

from django.utils import timezone

from project.common import downloads
from project.common.errors import Invalid, TooLarge
from releases_app.helm.postrender import images
from releases_app.registries.models import Registry

MAX_TEXT = 255
MAX_CREDENTIAL = 16_384
MAX_SCOPE = 500

OAUTH = ("token_url", "client_id", "client_secret", "refresh_token")
CREDENTIALS = ("password", "client_secret", "refresh_token")
SCOPES = ("clusters", "namespaces")
EDITABLE = ("address", *SCOPES, "username", "password", *OAUTH)

_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_HOST = re.compile(rf"({_LABEL.pattern}(\.{_LABEL.pattern})*|\[[0-9a-f:]+\])(:(?P<port>[1-9][0-9]{{0,4}}))?")
_SEGMENT = re.compile(r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*")


def name(typed: str) -> str:
    return _label(_text(typed, "name"), "name")


def assign(registry: Registry, typed: Mapping[str, Any]) -> list[str]:
    """A field that is absent keeps its value. Returns the names of those that changed."""
    given = {field: _cleaned(field, typed[field]) for field in EDITABLE if field in typed}
    before = _entered(registry)
    entered = before | _displaced(before, given) | given
    _require_complete(entered)
    changed = [field for field in EDITABLE if entered[field] != before[field]]
    for field in changed:
        setattr(registry, field, entered[field])
    if set(changed) & set(OAUTH):
        registry.failures, registry.error = 0, ""
        registry.renew_at = timezone.now() if registry.uses_oauth else None
        if not registry.uses_oauth:
            registry.renewed_at = registry.expires_at = None
    if set(changed) & {"address", "username", "password"} and registry.password:
        registry.edition += 1
    return changed


def _entered(registry: Registry) -> dict[str, Any]:
    """An access token is kept where a password would be, but nobody entered it."""
    return {field: getattr(registry, field) for field in EDITABLE} | ({"password": ""} if registry.uses_oauth else {})


def _displaced(before: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, str]:
    if given.get("password"):
        return dict.fromkeys(OAUTH, "")
    if given.get("token_url", before["token_url"]) != before["token_url"]:
        return dict.fromkeys(CREDENTIALS, "")  # what was stored for one service is never sent to another
    return {}


def _require_complete(entered: Mapping[str, Any]) -> None:
    if not entered["address"]:
        raise Invalid("`address` is needed, such as registry.example.com or ghcr.io/acme.")
    if not entered["username"] or ":" in entered["username"]:
        raise Invalid("`username` is needed, also with OAuth, and cannot hold a colon.")
    if not any(entered[field] for field in OAUTH):
        if not entered["password"]:
            raise Invalid("Give a `password`, or for OAuth a `token_url` and a `refresh_token`.")
    elif entered["password"]:
        raise Invalid("Give either a `password` or the OAuth fields, not both.")
    elif not (entered["token_url"] and entered["refresh_token"]):
        raise Invalid("OAuth needs a `token_url` and a `refresh_token`. A new URL needs the secrets entered again.")
    elif entered["client_secret"] and not entered["client_id"]:
        raise Invalid("A `client_secret` needs its `client_id`.")


def _cleaned(field: str, value: Any) -> Any:
    if field in SCOPES:
        if len(value) > MAX_SCOPE:
            raise TooLarge(f"`{field}` takes at most {MAX_SCOPE} names.")
        return sorted({_label(_text(each, field), field) for each in value})
    text = _text(value, field)
    if text and field == "token_url":
        downloads.require_address(text, "`token_url`")
    return _address(text) if text and field == "address" else text


def _text(typed: str, field: str) -> str:
    limit = MAX_CREDENTIAL if field in (*CREDENTIALS, "token_url") else MAX_TEXT
    if len(typed) > limit:
        raise TooLarge(f"`{field}` is longer than the limit of {limit:,} characters.")
    text = typed.removeprefix("\ufeff").strip()
    # A password may be a whole JSON key file.
    if not (re.sub(r"[\r\n\t]", "", text) if field == "password" else text).isprintable():
        raise Invalid(f"`{field}` holds a line break or an invisible character.")
    return text


def _label(text: str, field: str) -> str:
    if not _LABEL.fullmatch(text):
        raise Invalid(f"`{field}`: {text!r} must be 1 to 63 lower-case letters and digits, with hyphens between them.")
    return text


def _address(text: str) -> str:
    """Messages do not quote it, since it may have been pasted with a password inside."""
    address = images.prefix(text)
    host, *segments = address.split("/")
    found = _HOST.fullmatch(host)
    if not found or int(found["port"] or 0) > 65535 or not images.is_host(host):
        raise Invalid(
            "`address` must start with a registry's host, such as registry.example.com:5000. Docker Hub's is docker.io."
        )
    if not all(map(_SEGMENT.fullmatch, segments)):
        raise Invalid("The path in `address` must be the start of an image's name: lower case, with no tag or digest.")
    return address
