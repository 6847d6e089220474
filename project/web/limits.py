"""Refuses an oversized request before it is read. Django would first spool all of it to disk, even from a stranger."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from django.conf import settings

from project.web import errors

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[..., Awaitable[None]]


def with_body_limit(application: Application) -> Application:
    async def limited(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
                return message
            body = json.dumps(errors.fields(errors.body_too_large(), scope["path"])).encode()
            headers = [(b"content-type", errors.PROBLEM_JSON.encode()), (b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": 413, "headers": headers})
            await send({"type": "http.response.body", "body": body})
            return {"type": "http.disconnect"}

        await application(scope, counting, send)

    return limited
