"""Every page and every answer of the API passes here, and loses the secrets that its request has met."""

import html
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse, RawPostDataException
from django.http.multipartparser import MultiPartParserError

from project.common import trees
from project.common.masking import boundary
from project.common.masking.boundary import Guard
from project.storage import keys

_MARKUP = re.compile(r"(<textarea\b[^<>]*>)([^<]*)|(<[^<>]*>)|([^<]+)")
_SHOWN_ATTRIBUTE = re.compile(r'( (?:value|title|placeholder|aria-label|data-[\w-]+)=")([^"]+)')
_ESCAPES = (("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&#x27;", "'"), ("&amp;", "&"))


def hide_secrets(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def respond(request: HttpRequest) -> HttpResponse:
        with boundary.guarded(keys.new_masker(), lambda: _sent(request)) as guard:
            response = get_response(request)
        if not (guard.is_open or response.streaming) and (hide := _hider(response.get("Content-Type", ""))):
            (guard := guard.for_the_answer).catch_up()
            text = response.content.decode(errors="surrogateescape")
            if text and (hidden := hide(guard, text)) != text:
                response.content = hidden.encode(errors="surrogateescape")
                del response["Content-Length"]
        return response

    return respond


def _hider(content_type: str) -> Callable[[Guard, str], str] | None:
    if "json" in content_type:
        return in_json
    if content_type.startswith("text/html"):
        return in_html
    return Guard.hide if content_type.startswith("text/") or "yaml" in content_type else None


def in_json(guard: Guard, text: str) -> str:
    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hidden(item) for key, item in value.items()}
        if isinstance(value, list):
            return [hidden(item) for item in value]
        return guard.hide(value) if isinstance(value, str) else value

    document = json.loads(text)
    return json.dumps(hidden(document)) if guard.spans("\n".join(set(trees.texts(document)))) else text


def in_html(guard: Guard, text: str) -> str:
    """A field is sent back, so it loses only what `Masker.restore` can put back: known secrets, not mere shapes."""

    def hidden(escaped: str, *, by_shape: bool) -> str:
        shown = guard.hide(plain := _unescaped(escaped), by_shape=by_shape)
        return escaped if shown == plain else html.escape(shown)

    def tag(markup: str) -> str:
        return _SHOWN_ATTRIBUTE.sub(lambda found: found[1] + hidden(found[2], by_shape="title" in found[1]), markup)

    def part(found: re.Match[str]) -> str:
        if found[1]:
            return tag(found[1]) + hidden(found[2], by_shape=False)
        return tag(found[3]) if found[3] else hidden(found[4], by_shape=True)

    return _MARKUP.sub(part, text) if guard.spans(_unescaped(text)) else text


def _unescaped(text: str) -> str:
    for escape, character in _ESCAPES:
        text = text.replace(escape, character)
    return text


def _sent(request: HttpRequest) -> str:
    texts = [request.path]
    with suppress(SuspiciousOperation, MultiPartParserError, RawPostDataException):
        texts += [value for fields in (request.GET, request.POST) for _, values in fields.lists() for value in values]
        texts += [request.body.decode(errors="replace"), *trees.texts(trees.mapping_in(request.body))]
    return "\n".join(texts)
