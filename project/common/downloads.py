"""Requests to the servers that an admin has named: chart repositories, registries and token services."""

import base64
import io
import re
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote, urlsplit

import requests
import urllib3

from project.common import http_refusals, trust
from project.common.errors import Invalid, Problem, TooLarge, Unavailable, root_cause

CONNECT_SECONDS = 5
SILENCE_SECONDS = 20
DEADLINE_SECONDS = 60
MAX_CA_CHARACTERS = 512 << 10

_CERTIFICATE = re.compile(r"-BEGINCERTIFICATE-+([A-Za-z0-9+/=]+)-+ENDCERTIFICATE-")


class Refused(Problem):
    """The server answered with a failure."""

    status = 502
    code = "server-refused"
    title = "A server refused a request"

    def __init__(self, url: str, answer: "Answer", cause: str = "") -> None:
        hint = " Check the credentials." if answer.status == 401 or (answer.status == 403 and not cause) else ""
        super().__init__(f"{shown(url)} answered {answer.status}{f': {cause}' if cause else ''}.{hint}")
        self.answer = answer
        self.transient = answer.status == 429 or answer.status >= 500


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: bytes
    url: str = ""  # after any redirects


def shown(url: str) -> str:
    """Without its query, which may be a signature."""
    return url.partition("?")[0]


def require_address(url: str, field: str, schemes: tuple[str, ...] = ("https", "http")) -> None:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError as error:
        raise Invalid(f"{field} is not a valid address: {error}.") from None
    if not is_whole or not url.isprintable() or " " in url or len(url) > 2000:
        raise Invalid(f"{field} must be an address that starts with {' or '.join(f'{each}://' for each in schemes)}.")
    if parts.username is not None:
        raise Invalid(f"{field} must not hold a user name or password.")


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (80 if parts.scheme == "http" else 443)


def certificates(text: str, field: str) -> str:
    """The certificates in pasted text, as clean PEM. Indentation, lost line breaks and text around them do no harm."""
    from cryptography import x509  # here, since `ctl` needs none of it and must start fast
    from cryptography.hazmat.primitives.serialization import Encoding

    if "PRIVATE KEY" in text:
        raise Invalid(f"{field} holds a private key. Give only the certificate.")
    if len(text) > MAX_CA_CHARACTERS:
        raise TooLarge(f"{field} is larger than the limit of {MAX_CA_CHARACTERS >> 10} KiB.")
    bodies = _CERTIFICATE.findall(words := "".join(text.replace("\ufeff", "").split()))
    try:
        found = [x509.load_der_x509_certificate(base64.b64decode(body)) for body in bodies]
    except (ValueError, x509.InvalidVersion):
        found = []
    if words and (not found or len(found) != words.count("BEGINCERTIFICATE")):
        raise Invalid(f"{field} must be whole PEM certificates, each from `-----BEGIN CERTIFICATE-----` to its end.")
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in found)


class _Session(requests.Session):
    """Sends only the credentials that it was given, where requests would add those in ~/.netrc."""

    def __init__(self, ca: str) -> None:
        super().__init__()
        trust.apply(self, besides=ca)
        self.auth = lambda request: request
        self.max_redirects = 10
        # requests would read the body of a redirect, however long.
        self.hooks["response"].append(lambda response, **_: response.close() if response.is_redirect else None)

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if self.should_strip_auth(response.url, prepared_request.url):  # type: ignore[no-untyped-call]
            prepared_request.headers.pop("Authorization", None)


def fetch(
    url: str,
    *,
    limit: int,
    login: tuple[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    form: Mapping[str, str] | None = None,
    ca: str = "",
    verbatim: bool = False,
    head: bool = False,
    into: IO[bytes] | None = None,
    seconds: float | None = None,
) -> Answer:
    """A GET, a HEAD, or with `form` a POST. Credentials do not follow a redirect to another host.

    `ca` is PEM text, trusted besides the system's authorities. `verbatim` is for an archive, which some servers label
    as compressed in transit. With `into`, the body goes there instead of into the answer.
    """
    seconds = seconds or DEADLINE_SECONDS
    deadline, body, size = time.monotonic() + seconds, io.BytesIO(), 0
    sent = _credentials(url, login, {**(headers or {}), **(form or {})})
    with ExitStack() as stack:
        try:
            response = stack.enter_context(_Session(ca)).request(
                "HEAD" if head else "GET" if form is None else "POST",
                url,
                data=form,
                headers={**({"Accept-Encoding": "identity"} if verbatim else {}), **(headers or {})},
                auth=(login[0].encode(), login[1].encode()) if login else None,  # type: ignore[arg-type]
                timeout=(CONNECT_SECONDS, SILENCE_SECONDS),
                allow_redirects=form is None,
                stream=True,
            )
            stack.enter_context(response)
            sink = into if into is not None and response.status_code < 300 else body
            while chunk := response.raw.read1(1 << 16, decode_content=not verbatim):
                if (size := size + len(chunk)) > limit:
                    raise TooLarge(f"{shown(url)} is larger than the limit of {limit / (1 << 20):g} MiB.")
                if time.monotonic() > deadline:
                    raise Unavailable(f"{shown(url)} did not finish answering within {seconds:g} s.")
                sink.write(chunk)
        # A malformed redirect is a ValueError.
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            raise Unavailable(f"Cannot reach {shown(url)}: {http_refusals.without(root_cause(error), sent)}.") from None
    answer = Answer(response.status_code, response.headers, body.getvalue(), response.url)
    if answer.status >= 300:
        raise Refused(url, answer, http_refusals.cause(answer.body, [*sent, *_credentials(answer.url, None, {})]))
    return answer


def _credentials(url: str, login: tuple[str, str] | None, fields: Mapping[str, str]) -> list[str]:
    """In each spelling in which an answer or an error may quote them."""
    query = url.partition("?")[2]
    found = [query, *(pair.partition("=")[2] or pair for pair in query.split("&"))]
    found += [value.removeprefix("Bearer ") for name, value in fields.items() if name not in ("Accept", "grant_type")]
    if login:
        found += [login[1], base64.b64encode(":".join(login).encode()).decode()]
    return [*found, *map(unquote, found)]
