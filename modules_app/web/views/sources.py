from collections.abc import Callable

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from modules_app.operations import steps
from modules_app.service import sources
from project.accounts.roles import Role
from project.common.errors import Problem
from project.controls.changes import Change
from project.operations import queries as operations
from project.web.pages import PageRequest, go_to, plan_id

RECENT_OPERATIONS = 8


@require_safe
def source_list(request: PageRequest) -> HttpResponse:
    recent = operations.search().filter(kind__in=steps.VERSION_CHANGES)[:RECENT_OPERATIONS]
    return render(request, "modules/sources.html", {"sources": sources.listed(), "operations": recent})


@require_safe
def source_page(request: PageRequest, name: str) -> HttpResponse:
    return render(request, "modules/source.html", {"overview": sources.with_available([sources.get(name)])[0]})


@require_http_methods(["GET", "HEAD", "POST"])
def upgrade(request: PageRequest, name: str) -> HttpResponse:
    return _change(request, name, sources.upgrading, "Upgrade")


@require_http_methods(["GET", "HEAD", "POST"])
def rollback(request: PageRequest, name: str) -> HttpResponse:
    return _change(request, name, sources.rolling_back, "Roll back")


def _change(request: PageRequest, name: str, changing: Callable[..., Change], verb: str) -> HttpResponse:
    (actor := request.user.actor).require(Role.ADMIN, "choose a version of a module source")
    overview = sources.get(name)
    if request.method == "POST":
        change = changing(actor, name, plan=plan_id(request), accept_refusals=request.POST.getlist("accept"))
        return go_to(request, change.submit().get_absolute_url())
    context: dict[str, object] = {"overview": overview, "verb": verb if overview.installed else "Install"}
    try:
        context["plan"] = changing(actor, name, request.GET.get("version")).preview()
    except Problem as problem:
        return render(request, "modules/source_change.html", {**context, "problem": problem}, status=problem.status)
    return render(request, "modules/source_change.html", context)
