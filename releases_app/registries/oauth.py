"""The refresh token grant of OAuth 2.0 (RFC 6749, section 6)."""

import math
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus

from project.common import downloads
from project.common.errors import Problem
from project.common.trees import Tree, mapping_in

MAX_ANSWER_BYTES = 1 << 18
# For a service that does not say, and for one that promises more.
ASSUMED_LIFETIME_SECONDS = 600
MAX_LIFETIME_SECONDS = 86_400

# Nothing else of a refusal is shown, since a service may quote the token that it was sent.
_ADVICE = {
    "invalid_grant": "The refresh token has expired or was revoked; enter a new one.",
    "invalid_client": "Check the client id and the client secret.",
    "unauthorized_client": "This client may not use refresh tokens.",
    "unsupported_grant_type": "It takes no refresh tokens; check the token URL.",
    "invalid_request": "Check the token URL and the client id.",
    "invalid_scope": "The refresh token's scope is no longer allowed; enter a new one.",
}


class TokenRefused(Problem):
    status = 502
    code = "token-refused"
    title = "The token service gave no token"


@dataclass(frozen=True)
class Grant:
    access_token: str = field(repr=False)  # empty if the answer had none
    refresh_token: str = field(repr=False)  # empty unless it was rotated
    lifetime: float


def refresh(url: str, client_id: str, client_secret: str, refresh_token: str) -> Grant:
    form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
    client = {key: value for key, value in (("client_id", client_id), ("client_secret", client_secret)) if value}
    try:
        try:
            answer = _post(url, form | client)
        except downloads.Refused as refusal:
            # Services take the client's secret in the form or in a header, and may refuse both at once.
            if not client_secret or (refusal.answer.status != 401 and _code(refusal) != "invalid_client"):
                raise
            answer = _post(url, form, (quote_plus(client_id), quote_plus(client_secret)))
    except downloads.Refused as refusal:
        if (code := _code(refusal)) in _ADVICE:
            raise TokenRefused(f"{downloads.shown(url)} answered {code}. {_ADVICE[code]}") from None
        raise
    return Grant(_token(answer.get("access_token")), _token(answer.get("refresh_token")), _lifetime(answer))


def _post(url: str, form: dict[str, str], login: tuple[str, str] | None = None) -> Tree:
    headers = {"Accept": "application/json"}
    return mapping_in(downloads.fetch(url, limit=MAX_ANSWER_BYTES, form=form, login=login, headers=headers).body)


def _code(refusal: downloads.Refused) -> str:
    return str(mapping_in(refusal.answer.body).get("error"))


def _token(value: Any) -> str:
    return value if isinstance(value, str) and value.isprintable() else ""


def _lifetime(answer: Tree) -> float:
    try:
        seconds = float(answer["expires_in"])  # some send it as text
    except (KeyError, TypeError, ValueError, OverflowError):
        return ASSUMED_LIFETIME_SECONDS
    return min(seconds, MAX_LIFETIME_SECONDS) if math.isfinite(seconds) and seconds > 0 else ASSUMED_LIFETIME_SECONDS
