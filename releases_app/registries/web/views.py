from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from project.accounts.models import AuditEntry
from project.clusters import typed_scopes
from project.common.errors import Forbidden, NotFound, Problem
from project.storage.transactions import writing
from project.web import authorship, newer_edits
from project.web.filters import filtered_by, matching
from project.web.form_fields import Credential, Text
from project.web.pages import PageRequest, go_to, page_of
from releases_app.registries import fields, service
from releases_app.registries.models import Registry


@require_http_methods(["GET", "HEAD", "POST"])
@filtered_by("q")
def registry_list(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        registry = service.create(request.user.actor, request.POST.get("name", ""), _typed(request.POST))
        messages.success(request, "Added. Releases get its pull secret with their next install or upgrade.")
        typed_scopes.point_out(request, registry.scopes)
        return go_to(request, reverse("registry", args=[registry.name]))
    found = matching(request, service.listed(request.user.actor), lambda each: f"{each.name} {each.address}")
    return render(request, "registries/list.html", {"page": page_of(request, found)})


@require_http_methods(["GET", "HEAD", "POST"])
def registry_page(request: PageRequest, name: str) -> HttpResponse:
    if request.method == "POST":
        with writing():
            newer_edits.refuse(request, _state(service.get(request.user.actor, name)))
            registry = service.change(request.user.actor, name, _typed(request.POST))
        messages.success(request, "Saved.")
        typed_scopes.point_out(request, registry.scopes)
        return go_to(request, reverse("registry", args=[name]))
    registry = service.get(request.user.actor, name)
    context = {"registry": registry, "page": page_of(request, registry.placements.all()), "state": _state(registry)}
    context["why_not"] = service.why_unchangeable(request.user.actor, registry)
    return render(request, "registries/detail.html", context)


def _state(registry: Registry) -> newer_edits.State:
    """Renewals replace the access token and the refresh token, and are no edits."""
    changes = AuditEntry.objects.filter(action="registry.change", target=registry.name)
    last_refresh_token = changes.filter(detail__contains="refresh_token").values_list("id", flat=True).first()
    inputs = {
        "address": Text("Address", registry.address),
        "clusters": Text("Clusters", ", ".join(registry.clusters)),
        "namespaces": Text("Namespaces", ", ".join(registry.namespaces)),
        "login": Text("Login", "oauth" if registry.uses_oauth else "password"),
        "username": Text("User name", registry.username),
        "password": Credential("Password", not registry.uses_oauth and registry.password),
        "token_url": Text("Token URL", registry.token_url),
        "refresh_token": Credential("Refresh token", registry.uses_oauth and [last_refresh_token]),
        "client_id": Text("Client id", registry.client_id),
        "client_secret": Credential("Client secret", registry.client_secret),
    }
    return newer_edits.State(inputs, authorship.audited(registry.name, "registry.change", "registry.create"))


@require_POST
def renew(request: PageRequest, name: str) -> HttpResponse:
    try:
        registry = service.renew_now(request.user.actor, name)
    except (Forbidden, NotFound):
        raise
    except Problem as problem:
        messages.error(request, str(problem))
    else:
        messages.success(request, "The token is renewed." if registry.uses_oauth else "The Secrets are being checked.")
    return redirect("registry", name)


@require_POST
def delete(request: PageRequest, name: str) -> HttpResponse:
    messages.success(request, service.delete(request.user.actor, name).detail)
    return redirect("registries")


def _typed(form: QueryDict) -> dict[str, Any]:
    """The form also sends the fields of the login that is not chosen. A blank credential keeps the stored one."""
    hidden = ("password",) if form.get("login") == "oauth" else fields.OAUTH
    typed: dict[str, Any] = {field: "" if field in hidden else form.get(field, "") for field in fields.EDITABLE}
    for field in fields.SCOPES:
        typed[field] = typed[field].replace(",", " ").split()
    kept = [field for field in fields.CREDENTIALS if field not in hidden and not typed[field].strip()]
    return {field: value for field, value in typed.items() if field not in kept}
