"""The pages on which admins manage repositories."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from project.accounts.roles import Role
from project.common.errors import NotFound, Problem
from project.web.filters import filtered_by, matching
from project.web.pages import PageRequest, page_of
from releases_app.catalog import repositories
from releases_app.catalog.models import Repository


@require_safe
@filtered_by("q", "status")
def repository_list(request: PageRequest) -> HttpResponse:
    found = matching(request, repositories.listed(request.user.actor), lambda each: f"{each.name} {each.url}")
    page = page_of(request, found)
    return render(request, "catalog/repositories.html", {"page": page})


@require_http_methods(["GET", "HEAD", "POST"])
def add_repository(request: PageRequest) -> HttpResponse:
    request.user.actor.require(Role.ADMIN, "manage repositories")
    if request.method != "POST":
        return render(request, "catalog/repository.html")
    name, settings = request.POST.get("name", ""), _settings(request.POST)
    try:
        return _after_saving(request, repositories.create(request.user.actor, name, settings))
    except Problem as problem:
        context = {"form": {**settings, "name": name}, "problem": problem}
        return render(request, "catalog/repository.html", context, status=problem.status)


@require_http_methods(["GET", "HEAD", "POST"])
def repository_page(request: PageRequest, name: str) -> HttpResponse:
    repository = repositories.get(request.user.actor, name)
    if request.method != "POST":
        return render(request, "catalog/repository.html", {"repository": repository, "form": repository})
    settings = _settings(request.POST)
    try:
        return _after_saving(request, repositories.change(request.user.actor, name, settings))
    except Problem as problem:
        context = {"repository": repository, "form": settings, "problem": problem}
        return render(request, "catalog/repository.html", context, status=problem.status)


@require_POST
def refresh_repository(request: PageRequest, name: str) -> HttpResponse:
    request.user.actor.require(Role.ADMIN, "manage repositories")
    try:
        repository = repositories.refresh(request.user.actor, name)
    except NotFound:
        raise
    except Problem:
        return redirect("repository", name)  # which shows the cause
    messages.success(request, f"{name} is refreshed.")
    return redirect(repository if repository.warning else "repositories")


@require_POST
def delete_repository(request: PageRequest, name: str) -> HttpResponse:
    repositories.delete(request.user.actor, name)
    messages.success(request, f"{name} is removed.")
    return redirect("repositories")


def _after_saving(request: PageRequest, repository: Repository) -> HttpResponse:
    messages.success(request, f"{repository.name} is saved.")
    return redirect(repository if repository.error or repository.warning else "repositories")


def _settings(form: QueryDict) -> dict[str, Any]:
    """The password is never shown, so an empty field keeps it."""
    return {
        **{field: form.get(field, "") for field in ("url", "username", "ca")},
        **({"password": form["password"]} if form.get("password") else {}),
        **{field: field in form for field in ("plain_http", "pass_credentials")},
        "chart_names": form.get("charts", "").replace(",", " ").split(),
    }
