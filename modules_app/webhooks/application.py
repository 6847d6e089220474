"""The HTTP side of a port, with its limits. It is not Django's, whose routes must not be reachable here."""

import asyncio
import hmac
import json
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from django.conf import settings
from django.db import connection

from modules_app.webhooks import reviews
from modules_app.webhooks.calls import Deadline, NoAnswer
from project.common.errors import BadRequest, Forbidden, Internal, Problem, TooLarge, WrongMethod
from project.common.trees import Tree

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 8 << 20  # an update carries the object twice, each of up to 3 MiB
MAX_REQUESTS = 256
# Before the API server gives up, so that its message can name the cause.
HOOK_MARGIN_SECONDS = 0.4
ANSWER_MARGIN_SECONDS = 0.1

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]
_Result = TypeVar("_Result")


class Application:
    def __init__(self, port: str, secret_path: str) -> None:
        self._port, self._secret_path, self._requests = port, secret_path, 0
        self._lookups = ThreadPoolExecutor(2)
        # One webhook gets only a share, so that one that hangs leaves room for the others.
        self._runs = ThreadPoolExecutor(4 * settings.WEBHOOK_CONCURRENCY)
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(settings.WEBHOOK_CONCURRENCY))

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        self._requests += 1
        try:
            status, document = 200, await self._answer(scope, receive)
        except Problem as problem:
            status, document = _refusal(problem)
        except Exception:
            log.exception("A request to the %s webhooks failed", self._port)
            status, document = _refusal(Internal("Quarterdeck ran into an unexpected error. Its log has the details."))
        finally:
            self._requests -= 1
        body = json.dumps(document).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Mapping[str, Any], receive: Receive) -> Tree:
        arrived = time.monotonic()
        if (scope["method"], scope["path"]) == ("GET", "/healthz"):
            return {"status": "ok"}
        secret, path = scope["path"][: len(self._secret_path)], scope["path"][len(self._secret_path) :]
        if not hmac.compare_digest(secret.encode(errors="replace"), self._secret_path.encode()):
            raise Forbidden("A webhook answers only at the address that is registered with the API server.")
        if scope["method"] != "POST":
            raise WrongMethod("A webhook takes only POST.")
        # This also keeps web pages out, which cannot send that type to another origin unasked.
        if dict(scope["headers"]).get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
            raise BadRequest("The Content-Type must be application/json.")
        if self._requests > MAX_REQUESTS:
            raise NoAnswer(f"Quarterdeck has over {MAX_REQUESTS} webhook requests waiting.")
        route = await _in_thread(self._lookups, partial(reviews.route, self._port, path))
        ends_at = arrived + route.seconds
        try:
            async with asyncio.timeout(ends_at - ANSWER_MARGIN_SECONDS - time.monotonic()):
                body = await _body(receive)
                async with self._turns[path]:
                    deadline = Deadline(ends_at - HOOK_MARGIN_SECONDS)
                    return await _in_thread(self._runs, partial(route.answer, body, deadline))
        except TimeoutError:
            raise NoAnswer(f"The hook for {route.name} did not finish within {route.seconds:g} s.") from None


async def _body(receive: Receive) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge(f"The request is over {MAX_BODY_BYTES >> 20} MiB.")
        if not message.get("more_body"):
            return bytes(body)


async def _in_thread(threads: ThreadPoolExecutor, work: Callable[[], _Result]) -> _Result:
    def closing() -> _Result:
        try:
            return work()
        finally:
            connection.close()

    return await asyncio.wrap_future(threads.submit(closing))


def _refusal(problem: Problem) -> tuple[int, Tree]:
    """The API server passes on the message of a Status, and of no other body."""
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
    return problem.status, {**status, "code": problem.status, "message": str(problem)}
