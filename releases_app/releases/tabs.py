"""The tabs of a release that read the cluster."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from project.common.errors import Forbidden, Problem
from project.common.trees import Tree
from project.web.pages import PageRequest
from releases_app.releases.models import Release


def render_tab(
    request: PageRequest, template: str, release: Release, read: Callable[[], Tree], **more: Any
) -> HttpResponse:
    """A failure is shown inside the page, whose tabs and choices lead on, and which recovers as it refreshes."""
    context, status = {"release": release, **more}, 200
    try:
        context |= read()
    except Forbidden:
        raise
    except Problem as problem:
        context["problem"], status = problem, problem.status if problem.status < 500 else 200
    return render(request, template, context, status=status)
