"""The `Idempotency-Key` header, on every route that changes something."""

import hashlib
import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI
from ninja.responses import NinjaJSONEncoder

from project.accounts.roles import Actor
from project.common.errors import Invalid, Problem
from project.common.trees import digest
from project.operations import limits
from project.operations import queries as operations
from project.operations.schemas import OperationOut
from project.web import errors
from project.web.idempotency.models import KeyedRequest
from project.web.idempotency.once import AnswerMissing, Attempt, Overtaken

HEADER = "Idempotency-Key"
REPLAYED = "Idempotency-Replayed"
CHANGING_METHODS = ("POST", "PUT", "PATCH", "DELETE")
_KEY = r"^[ -~]{1,255}$"

PARAMETER = {
    "in": "header",
    "name": HEADER,
    "required": False,
    "schema": {"type": "string", "pattern": _KEY},
    "description": (
        f"For 24 hours, the same request with the same key starts nothing and gets the first answer, with `{REPLAYED}: "
        "true`. Another request with that key gets 422. Previews and refusals do not use a key up."
    ),
}

View = Callable[..., Any]


def accept_keys(api: NinjaAPI) -> None:
    """In two parts: the caller is known only inside ninja's checks, and the finished answer only outside them."""
    api.add_decorator(_beginning)
    api.add_decorator(_finishing, mode="view")


def _beginning(view: View) -> View:
    @wraps(view)
    def begun(request: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_keyed(request) or kwargs.get("dry_run"):
            return view(request, *args, **kwargs)
        attempt = Attempt(digest(_caller(request), _key(request)), _fingerprint(request))
        if earlier := attempt.earlier():
            return _replay(request.auth, earlier)
        request.attempt = attempt
        with attempt.running():
            return view(request, *args, **kwargs)

    return begun


def _finishing(run: View) -> View:
    @wraps(run)
    def finished(request: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_keyed(request):
            return run(request, *args, **kwargs)
        response = None
        with suppress(Overtaken):
            try:
                response = run(request, *args, **kwargs)
            except Problem as problem:
                response = errors.document(request, problem)
        if not (attempt := getattr(request, "attempt", None)):
            return response
        if response is not None:
            answer = {"type": response.get("Content-Type"), "body": response.content.decode()}
            if attempt.finish(response.status_code, answer):
                return response
        return _replay(request.auth, KeyedRequest.objects.get(id=attempt.key))

    return finished


def _is_keyed(request: HttpRequest) -> bool:
    return request.method in CHANGING_METHODS and HEADER in request.headers


def _key(request: HttpRequest) -> str:
    """The IETF draft puts it in quotes, and most clients do not."""
    key = request.headers[HEADER].strip().removeprefix('"').removesuffix('"')
    if not re.fullmatch(_KEY, key):
        raise Invalid(f"{HEADER} must be 1 to 255 printable ASCII characters. Nothing was done.")
    return key


def _caller(request: HttpRequest) -> str:
    """Not the actor's name, which a new token or person can have again."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return f"token {secret.strip()}" if scheme.lower() == "bearer" else f"person {request.user.pk}"


def _fingerprint(request: Any) -> str:
    if hasattr(request, "_body"):
        content = request.body
        with suppress(ValueError, RecursionError):
            content = json.dumps(json.loads(content), sort_keys=True).encode()
    elif request.content_type == "multipart/form-data":  # its boundary differs each time
        files = [file for name in request.FILES for file in request.FILES.getlist(name)]
        content = b"".join(hashlib.sha256(file.read()).digest() for file in files)
        for file in files:
            file.seek(0)
    else:  # an upload may be larger than `request.body` allows
        content = request._body = request.read()
        request._stream = io.BytesIO(content)
    return digest(request.method, request.path_info, sorted(request.GET.lists()), hashlib.sha256(content).hexdigest())


def _replay(actor: Actor, record: KeyedRequest) -> HttpResponse:
    headers = {REPLAYED: "true"}
    if record.status:
        return HttpResponse(record.answer["body"], record.answer["type"], record.status, headers=headers)
    if record.operation_id:
        operation = limits.shown_to(actor, operations.get_for(actor, record.operation_id))
        shown = OperationOut.from_orm(operation).model_dump()
        return JsonResponse(shown, NinjaJSONEncoder, status=202, headers=headers)
    raise AnswerMissing
