"""Refuses an oversized request before it is read. Django would first spool all of it to disk, even from a stranger."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from django.conf import settings
from django.template.loader import render_to_string

from project.common.errors import Problem, TooLarge
from project.web import errors

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[..., Awaitable[None]]

UPLOAD_PAGE = "/charts/uploads"
UPLOAD_ROUTES = (UPLOAD_PAGE, "/api/v1/charts/uploads")
MAX_UPLOAD_BYTES = 20 << 20
STACKS_ROUTE = "/api/v1/stacks"
MAX_STACK_BYTES = 32 << 20  # with its local charts, in base64
_FORM_BYTES = 64 << 10  # what a multipart form adds to its file


def with_body_limit(application: Application) -> Application:
    async def limited(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        received = 0
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        limit, too_large = _limit_of(path if scope["method"] == "POST" else "")

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
            kind, body = _refusal(too_large, path)
            headers = [(b"content-type", kind.encode()), (b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": 413, "headers": headers})
            await send({"type": "http.response.body", "body": body})
            return {"type": "http.disconnect"}

        await application(scope, counting, send)

    return limited


def _limit_of(posted_to: str) -> tuple[int, Problem]:
    if posted_to in UPLOAD_ROUTES:
        too_large = TooLarge(f"The chart archive is over the limit of {MAX_UPLOAD_BYTES >> 20} MiB.")
        return MAX_UPLOAD_BYTES + _FORM_BYTES, too_large
    if posted_to == STACKS_ROUTE:
        return MAX_STACK_BYTES, TooLarge(f"The stack and its charts are over the limit of {MAX_STACK_BYTES >> 20} MiB.")
    return settings.DATA_UPLOAD_MAX_MEMORY_SIZE, errors.body_too_large()


def _refusal(problem: Problem, path: str) -> tuple[str, bytes]:
    """A person can pick a file that is too large, and should get a page."""
    if path == UPLOAD_PAGE:
        return "text/html; charset=utf-8", render_to_string("problem_alone.html", {"problem": problem}).encode()
    return errors.PROBLEM_JSON, json.dumps(errors.fields(problem, path)).encode()
