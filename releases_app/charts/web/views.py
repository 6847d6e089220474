"""The pages of charts and uploads."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from project.accounts import scopes
from project.accounts.roles import Role
from project.common.errors import Problem
from project.web.filters import filtered_by
from project.web.pages import PageRequest, page_of
from releases_app.charts import browsing, uploads
from releases_app.charts.models import UPLOADS

RECENT_VERSIONS = 8


@require_safe
@filtered_by("q", "repository")
@scopes.aware
def chart_list(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("q", "repository")}
    repositories = list(browsing.repositories())
    context = {
        "page": page_of(request, browsing.search(filters["q"], filters["repository"])),
        "filters": filters,
        "names": [each.name for each in repositories],
        "failing": [each for each in repositories if each.error],
    }
    return render(request, "charts/charts.html", context)


@require_safe
@scopes.aware
def chart_page(request: PageRequest, repository: str, name: str) -> HttpResponse:
    version, reveal = request.GET.get("version", ""), "reveal" in request.GET
    opened = browsing.open_chart(request.user.actor, repository, name, version, reveal=reveal)
    context: dict[str, Any] = {"opened": opened, "listing": opened.listing, "revealed": reveal}
    context |= {"recent": opened.versions[:RECENT_VERSIONS], "is_upload": repository == UPLOADS}
    try:
        context["shown"] = opened.shown
    except Problem as problem:  # its other versions may well be there
        context["problem"] = problem
    return render(request, "charts/chart.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def upload_page(request: PageRequest) -> HttpResponse:
    request.user.actor.require(Role.ADMIN, "upload a chart")
    if request.method != "POST":
        return render(request, "charts/upload.html")
    try:
        chart = uploads.add(request.user.actor, b"".join(file.read() for file in request.FILES.getlist("archive")[:1]))
    except Problem as problem:
        return render(request, "charts/upload.html", {"problem": problem}, status=problem.status)
    messages.success(request, f"{chart.label} is uploaded.")
    return redirect(reverse("chart", args=[UPLOADS, chart.name], query={"version": chart.version}))


@require_POST
def delete_upload(request: PageRequest, name: str) -> HttpResponse:
    uploads.delete(request.user.actor, name, version := request.POST.get("version", ""))
    messages.success(request, f"{name} {version} is deleted.")
    return redirect("charts")
