"""What all page views share."""

import uuid
from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from project.accounts.models import User
from project.common.errors import Invalid

ROWS_PER_PAGE = 50


class PageRequest(HttpRequest):
    user: User


def page_of(request: HttpRequest, rows: Any) -> Page[Any]:
    return Paginator(rows, ROWS_PER_PAGE).get_page(request.GET.get("page"))


def go_to(request: HttpRequest, url: str) -> HttpResponse:
    return HttpResponse(headers={"HX-Redirect": url}) if "HX-Request" in request.headers else redirect(url)


def posted(request: HttpRequest, *names: str) -> list[str]:
    """These fields of a form, each empty if it is missing. The services check them, as they do for the API."""
    return [request.POST.get(name, "") for name in names]


def way_back(request: HttpRequest) -> str:
    """The page that a form names as `next`. Empty unless it is one of ours."""
    return wanted if is_ours(wanted := request.POST.get("next", "")) else ""


def is_ours(address: str) -> bool:
    return address.startswith("/") and url_has_allowed_host_and_scheme(address, None)


def number(text: str | None, name: str) -> int | None:
    if not text:
        return None
    if not text.isdecimal() or len(text) > 9:
        raise Invalid(f"`{name}` must be a whole number.")
    return int(text)


def plan_id(request: HttpRequest) -> uuid.UUID:
    try:
        return uuid.UUID(request.POST.get("plan", ""))
    except ValueError:
        raise Invalid("Preview the change first.") from None
