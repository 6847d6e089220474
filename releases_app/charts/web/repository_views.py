"""The pages on which admins manage repositories."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from project.accounts.roles import Role
from project.common.errors import NotFound, Problem
from project.storage.transactions import writing
from project.web import authorship, newer_edits
from project.web.filters import filtered_by, matching
from project.web.form_fields import Checkbox, Credential, Text
from project.web.pages import PageRequest, go_to, page_of
from releases_app.charts import repositories
from releases_app.charts.models import Repository


@require_safe
@filtered_by("q", statuses=("ready", "stale", "failing", "listing"))
def repository_list(request: PageRequest) -> HttpResponse:
    found = matching(request, repositories.listed(request.user.actor), lambda each: f"{each.name} {each.url}")
    page = page_of(request, found)
    return render(request, "charts/repositories.html", {"page": page})


@require_http_methods(["GET", "HEAD", "POST"])
def add_repository(request: PageRequest) -> HttpResponse:
    request.user.actor.require(Role.ADMIN, "manage repositories")
    if request.method != "POST":
        return render(request, "charts/repository.html")
    added = repositories.create(request.user.actor, request.POST.get("name", ""), _settings(request.POST))
    return _after_saving(request, added)


@require_http_methods(["GET", "HEAD", "POST"])
def repository_page(request: PageRequest, name: str) -> HttpResponse:
    actor = request.user.actor
    if request.method != "POST":
        repository = repositories.get(actor, name)
        return render(request, "charts/repository.html", {"repository": repository, "state": _state(repository)})
    with writing():
        newer_edits.refuse(request, _state(repositories.get(actor, name)))
        repositories.save(actor, name, _settings(request.POST))
    return _after_saving(request, repositories.after_reading(actor, name))


def _state(repository: Repository) -> newer_edits.State:
    fields = {
        "url": Text("Address", repository.url),
        "query": Credential("Query of the address", repository.query),
        "username": Text("User name", repository.username),
        "password": Credential("Password or token", repository.password),
        "pass_credentials": Checkbox("Send the credentials to other hosts", repository.pass_credentials),
        "ca": Text("CA certificate", repository.ca),
        "charts": Text("Charts", ", ".join(repository.chart_names)),
        "plain_http": Checkbox("Use plain HTTP", repository.plain_http),
    }
    return newer_edits.State(fields, authorship.audited(repository.name, "repository.change", "repository.create"))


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
    has_news = repository.error or repository.warning
    return go_to(request, repository.get_absolute_url() if has_news else reverse("repositories"))


def _settings(form: QueryDict) -> dict[str, Any]:
    """The password is never shown, so an empty field keeps it."""
    return {
        **{field: form.get(field, "") for field in ("url", "username", "ca")},
        **({"password": form["password"]} if form.get("password") else {}),
        **{field: field in form for field in ("plain_http", "pass_credentials")},
        "chart_names": form.get("charts", "").replace(",", " ").split(),
    }
