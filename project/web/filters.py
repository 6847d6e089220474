"""Filters in the address, for lists that are short enough to be read whole."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from django.http import HttpRequest

Row = TypeVar("Row")

MAX_WORDS = 10


def matching(request: HttpRequest, rows: Iterable[Row], text_of: Callable[[Row], str]) -> list[Row]:
    """Those whose text holds every word of `?q=`, and that have the `?status=`."""
    words, status = request.GET.get("q", "").lower().split()[:MAX_WORDS], request.GET.get("status", "").strip()
    return [
        row
        for row in rows
        if (not status or getattr(row, "status", "") == status) and all(word in text_of(row).lower() for word in words)
    ]
