"""Requests to the servers that an admin has named: chart repositories, registries and token services."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from urllib.parse import urlsplit

import requests
import urllib3

from project.common.errors import Invalid, Problem, TooLarge, Unavailable, root_cause

CONNECT_SECONDS = 5
SILENCE_SECONDS = 20
DEADLINE_SECONDS = 60


class Refused(Problem):
    """The server answered with a failure."""

    status = 502
    code = "server-refused"
    title = "A server refused a request"

    def __init__(self, url: str, answer: "Answer") -> None:
        hint = " Check the credentials." if answer.status in (401, 403) else ""
        super().__init__(f"{shown(url)} answered {answer.status}.{hint}")
        self.answer = answer
        self.transient = answer.status == 429 or answer.status >= 500


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: bytes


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


def fetch(
    url: str,
    *,
    limit: int,
    login: tuple[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    form: Mapping[str, str] | None = None,
    ca: str = "",
) -> Answer:
    """A GET, or with `form` a POST. Credentials do not follow a redirect to another host. `ca` is PEM text."""
    deadline, body = time.monotonic() + DEADLINE_SECONDS, bytearray()
    with ExitStack() as stack:
        if ca:
            trusted = stack.enter_context(tempfile.NamedTemporaryFile("w", buffering=1))
            print(ca, file=trusted)
        try:
            response = requests.request(
                "GET" if form is None else "POST",
                url,
                data=form,
                headers=headers,
                auth=(login[0].encode(), login[1].encode()) if login else None,  # type: ignore[arg-type]
                verify=trusted.name if ca else True,
                timeout=(CONNECT_SECONDS, SILENCE_SECONDS),
                allow_redirects=form is None,
                stream=True,
            )
            stack.enter_context(response)
            while chunk := response.raw.read1(1 << 16, decode_content=True):
                body += chunk
                if len(body) > limit:
                    raise TooLarge(f"{shown(url)} is larger than the limit of {limit / (1 << 20):g} MiB.")
                if time.monotonic() > deadline:
                    raise Unavailable(f"{shown(url)} did not finish answering within {DEADLINE_SECONDS} s.")
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise Unavailable(f"Cannot reach {shown(url)}: {root_cause(error)}.") from None
    answer = Answer(response.status_code, response.headers, bytes(body))
    if answer.status >= 300:
        raise Refused(url, answer)
    return answer
