"""Filters in the address."""

from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import Any, TypeVar

from django.http import HttpRequest

from project.common.errors import Invalid, require_choice

Row = TypeVar("Row")
View = TypeVar("View")

MAX_WORDS = 10


def require_known(request: HttpRequest, declared: Collection[str]) -> None:
    """An empty filter is none, as a form sends it. In a change, an empty value is more likely an unset variable."""
    is_change = request.method not in ("GET", "HEAD")
    ending = " Nothing was done." * is_change
    for name, values in request.GET.lists():
        if name not in declared:
            takes = ", ".join(f"`{each}`" for each in sorted(declared)) or "none"
            raise Invalid(f"Unknown query parameter `{name[:100]}`: this route takes {takes}.{ending}")
        if len(values) > 1 or (is_change and not values[0]):
            raise Invalid(f"The query parameter `{name}` needs exactly one value.{ending}")


def filtered_by(*names: str, statuses: Collection[str] = ()) -> Callable[[View], View]:
    """For the page of a list, which takes these filters and no others. With `statuses`, `status` is one of them."""
    known = {*names, "page", "status"} if statuses else {*names, "page"}

    def decorate(view: Any) -> Any:
        @wraps(view)
        def checked(request: Any, *args: Any, **kwargs: Any) -> Any:
            require_known(request, known)
            if statuses:
                require_choice("status", request.GET.get("status", "").strip(), statuses)
                request.statuses = statuses
            return view(request, *args, **kwargs)

        return checked

    return decorate


def matching(request: HttpRequest, rows: Iterable[Row], text_of: Callable[[Row], str]) -> list[Row]:
    """For a list that is read whole: those whose text holds every word of `?q=`, and that have the `?status=`."""
    words, status = request.GET.get("q", "").lower().split()[:MAX_WORDS], request.GET.get("status", "").strip()
    return [
        row
        for row in rows
        if (not status or getattr(row, "status", "") == status) and all(word in text_of(row).lower() for word in words)
    ]
