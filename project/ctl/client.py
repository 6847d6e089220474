"""Requests that outlast a restart of the server."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
import urllib3

from project.common import same_name_authorities, trust
from project.common.errors import root_cause
from project.common.trees import Tree, mapping_in
from project.ctl import terminal
from project.ctl.access import Access
from project.ctl.exits import Exit, Stop

TIMEOUT_SECONDS = (10, 180)  # to connect, and to answer: a preview runs Helm
PATIENT_SECONDS = (60, 7200)  # sending counts as connecting, and a stack may have 5,000 releases to plan
LONGEST_PAUSE_SECONDS = 3.0
PAGE = 1000
_PASSING = (429, 502, 503, 504)


class _NoAnswer(Exception):
    pass


class Client:
    def __init__(self, access: Access, retry_for: float) -> None:
        self.url, self._retry_for, self._timeout = access.url, retry_for, TIMEOUT_SECONDS
        self._session = requests.Session()
        trust.apply(self._session, instead=access.ca_file)
        self._session.auth = lambda request: request  # or ~/.netrc would replace the token
        self._session.headers.update({"Authorization": f"Bearer {access.token}", "User-Agent": "quarterdeck-ctl"})

    @contextmanager
    def patience(self) -> Iterator[None]:
        """For a request about many releases."""
        self._timeout = PATIENT_SECONDS
        try:
            yield
        finally:
            self._timeout = TIMEOUT_SECONDS

    def get(self, path: str, **query: Any) -> Tree:
        return self._ask("GET", path, params=query)

    def items(self, path: str, limit: int | None, **query: Any) -> Tree:
        items: list[Tree] = []
        while True:
            page = self.get(path, **query, offset=len(items), limit=min(PAGE, limit - len(items)) if limit else PAGE)
            items += page["items"]
            if not page["items"] or len(items) >= min(page["count"], limit or page["count"]):
                return {"items": items, "count": page["count"]}

    def preview(self, path: str, body: Tree) -> Tree:
        return self._ask("POST", path, json=body, params={"dry_run": "true"})

    def change(self, path: str, body: Tree | None, key: str) -> Tree:
        """Every attempt has the same key, so a change whose answer was lost is not made twice."""
        key = key or str(uuid.uuid4())
        try:
            return self._ask("POST", path, json=body, headers={"Idempotency-Key": key})
        except Stop as stop:
            if stop.code != Exit.UNREACHABLE:
                raise
            advice = f"The request may have arrived. To repeat it safely, add --idempotency-key {key}"
            raise Stop(stop.code, f"{stop} {advice}", stop.document) from None

    def _ask(self, method: str, path: str, **options: Any) -> Tree:
        until, pause = None, 0.2
        while True:
            try:
                return self._ask_once(method, path, **options)
            except _NoAnswer as trouble:
                if until is None:
                    until = time.monotonic() + self._retry_for
                    if self._retry_for:
                        terminal.note(f"{trouble} Trying again for up to {self._retry_for:g} s.")
                if (left := until - time.monotonic()) <= 0:
                    raise Stop(Exit.UNREACHABLE, str(trouble)) from None
            time.sleep(min(pause := min(pause * 1.5, LONGEST_PAUSE_SECONDS), left))

    def _ask_once(self, method: str, path: str, **options: Any) -> Tree:
        try:
            response = self._session.request(
                method,
                f"{self.url}/api/v1{path}",
                timeout=self._timeout,
                allow_redirects=False,
                **options,
            )
        except (OSError, urllib3.exceptions.HTTPError, ValueError) as error:
            message = f"Cannot reach {self.url}: {root_cause(error).rstrip('.')}."
            if same_name_authorities.refusal_in(error):
                raise Stop(Exit.UNREACHABLE, f"{message} Name a private CA with --ca-file.") from None
            raise _NoAnswer(message) from None
        status, document = response.status_code, mapping_in(response.content)
        if 200 <= status < 300 and document:
            return document
        is_problem = str(document.get("type")).startswith("urn:quarterdeck:")
        message = str(document.get("detail")) if is_problem else f"{self.url} answered {status}."
        # Quarterdeck's own 502 says that another server refused it, such as a chart repository.
        if is_problem and (status == 502 or status not in _PASSING):
            raise Stop(Exit.FAILED if status == 500 else Exit.REFUSED, message, document)
        if status >= 500 or status in _PASSING:
            raise _NoAnswer(message)
        moved = f" It redirects to {response.headers['Location']}." if response.is_redirect else ""
        raise Stop(Exit.UNREACHABLE, f"{message}{moved} That is not Quarterdeck's API. Check the URL and its prefix.")
