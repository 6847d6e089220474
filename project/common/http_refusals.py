"""The cause of a refusal, as a registry, a bucket or a web server words it."""

import html
import json
import re
from collections.abc import Iterable
from typing import Any

MAX_CHARACTERS = 300

_READ_BYTES = 16 << 10
_SHORTEST_HIDDEN = 6
_XML_MESSAGE = re.compile(r"<Message>([^<]*)</Message>")  # S3, Azure and Google Cloud Storage


def cause(body: bytes, sent: Iterable[str]) -> str:
    """Empty for a page of HTML. Servers quote what they were `sent`, and viewers may read this."""
    text = body[:_READ_BYTES].decode(errors="replace").lstrip("\ufeff").strip()
    if text.startswith("<"):
        text = html.unescape(found[1]) if (found := _XML_MESSAGE.search(text)) else ""
    elif text.startswith(("{", "[")):
        try:
            text = _message(json.loads(text))
        except (ValueError, RecursionError):
            return ""
    line = without(text, sent).strip().partition("\n")[0].strip()
    return line[:MAX_CHARACTERS].rstrip(".") if line.isprintable() and "\ufffd" not in line else ""


def without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted((each for each in secrets if len(each) >= _SHORTEST_HIDDEN), key=len, reverse=True):
        text = text.replace(secret, "…")
    return text


def _message(document: Any) -> str:
    if isinstance(document, list):
        return _message(document[0]) if document else ""
    if isinstance(document, dict):
        fields = ("errors", "message", "details", "error_description", "error")
        return next((found for field in fields if (found := _message(document.get(field)))), "")
    return document if isinstance(document, str) else ""
