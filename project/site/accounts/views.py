from functools import partial
from typing import Any

from django.contrib import messages
from django.contrib.auth import views as auth
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse, reverse_lazy
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from project.accounts import audit, resubmission, scopes
from project.accounts.models import Token, User
from project.accounts.roles import Role
from project.administration import api_tokens, people
from project.clusters import typed_scopes
from project.common import moments
from project.common.errors import Conflict, Invalid, Problem
from project.site import target_links
from project.storage.transactions import writing
from project.web import authorship, newer_edits
from project.web.filters import filtered_by, matching
from project.web.form_fields import Checkbox, Text
from project.web.idempotency.forms import SENT_ALREADY
from project.web.pages import PageRequest, go_to, page_of, posted


@scopes.aware
class Logout(auth.LogoutView):
    pass


@scopes.aware
class PasswordChange(auth.PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("overview")

    def form_valid(self, form: Any) -> HttpResponse:
        audit.record(form.user.actor, "user.change-password", form.user.username)
        messages.success(self.request, "Your password is changed, and your other sessions are logged out.")
        return super().form_valid(form)


def _shown_once(request: PageRequest, title: str, secret: str, back: str) -> HttpResponse:
    return render(request, "accounts/secret.html", {"title": title, "secret": secret, "back": reverse(back)})


def _is_repeat(request: PageRequest) -> bool:
    request.user.actor.require(Role.ADMIN, "manage access")
    if repeated := resubmission.is_repeat(request.POST.get(resubmission.FIELD, "")):
        messages.error(request, SENT_ALREADY)
    return repeated


def _list_page(request: PageRequest, template: str, rows: Any, problem: Problem | None = None) -> HttpResponse:
    """With a `problem`, it shows the refused form as it was typed."""
    context = {"page": page_of(request, rows), "roles": Role.values, "form_id": resubmission.new_id}
    context |= {"problem": problem, "typed": request.POST}
    return render(request, f"accounts/{template}.html", context, status=problem.status if problem else 200)


def _state_of_person(person: User) -> newer_edits.State:
    access = {"role": Text("Role", person.role), "scopes": Text("Scopes", ", ".join(person.scopes))}
    fields = {**({} if person.issuer else access), "active": Checkbox("May log in", person.is_active)}
    return newer_edits.State(fields, authorship.audited(person.username, "user.change"))


def _state_of_token(token: Token) -> newer_edits.State:
    fields = {"scopes": Text("Scopes", ", ".join(token.scopes))}
    return newer_edits.State(fields, authorship.audited(token.label, "token.change"))


@require_http_methods(["GET", "HEAD", "POST"])
@filtered_by("q")
def people_page(request: PageRequest) -> HttpResponse:
    found = matching(request, people.every(request.user.actor), lambda it: f"{it.username} {it.role} {it.scopes}")
    rows = [(person, partial(_state_of_person, person)) for person in found]
    if request.method != "POST":
        return _list_page(request, "people", rows)
    if _is_repeat(request):
        return redirect("people")
    name, role, limits = posted(request, "name", "role", "scopes")
    try:
        password = people.create(request.user.actor, name, role, limits)
    except (Invalid, Conflict) as problem:
        return _list_page(request, "people", rows, problem)
    typed_scopes.point_out(request, scopes.parse(limits))
    return _shown_once(request, f"The first password of {name.strip()}", password, "people")


@require_POST
def change_person(request: PageRequest, user_id: int) -> HttpResponse:
    if "reset" in request.POST:
        if _is_repeat(request):
            return redirect("people")
        user, password = people.reset_password(request.user.actor, user_id)
        return _shown_once(request, f"The new password of {user.username}", password, "people")
    role, limits = request.POST.get("role"), request.POST.get("scopes")
    everyone = people.every(request.user.actor)
    with writing():
        if person := everyone.filter(id=user_id).first():
            newer_edits.refuse(request, _state_of_person(person))
        people.change(request.user.actor, user_id, role=role, is_active="active" in request.POST, scopes=limits)
    messages.success(request, "Saved.")
    typed_scopes.point_out(request, scopes.parse(limits or ""))
    request.user.refresh_from_db()
    return go_to(request, reverse("people" if request.user.actor.is_admin else "overview"))


@require_http_methods(["GET", "HEAD", "POST"])
@filtered_by("q")
def tokens_page(request: PageRequest) -> HttpResponse:
    found = matching(
        request, api_tokens.every(request.user.actor), lambda it: f"{it.name} {it.role} {it.scopes} {it.holder}"
    )
    rows = [(token, api_tokens.restriction(token), partial(_state_of_token, token)) for token in found]
    if request.method != "POST":
        return _list_page(request, "tokens", rows)
    if _is_repeat(request):
        return redirect("tokens")
    name, role, limits, expires, holder = posted(request, "name", "role", "scopes", "expires", "holder")
    try:
        secret = api_tokens.create(request.user.actor, name, role, limits, moments.ahead(expires, "The expiry"), holder)
    except Invalid as problem:
        return _list_page(request, "tokens", rows, problem)
    typed_scopes.point_out(request, scopes.parse(limits))
    return _shown_once(request, f"The token {name.strip()}", secret, "tokens")


@require_POST
def change_token(request: PageRequest, token_id: int) -> HttpResponse:
    every = api_tokens.every(request.user.actor)
    with writing():
        if token := every.filter(id=token_id).first():
            newer_edits.refuse(request, _state_of_token(token))
        token = api_tokens.limit(request.user.actor, token_id, request.POST.get("scopes", ""))
    messages.success(request, "Saved.")
    typed_scopes.point_out(request, token.scopes)
    return go_to(request, reverse("tokens"))


@require_POST
def revoke_token(request: PageRequest, token_id: int) -> HttpResponse:
    api_tokens.revoke(request.user.actor, token_id)
    messages.success(request, "The token is revoked.")
    return redirect("tokens")


@require_safe
@filtered_by("q", "person", "action", "target", "since", "until")
def audit_page(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("q", "person", "action", "target", "since", "until")}
    context: dict[str, Any] = {"filters": filters, "actions": audit.actions}
    try:
        context["page"] = page = page_of(request, audit.search(request.user.actor, **filters))
        links = target_links.of(entry.target for entry in page)
        context["rows"] = [(entry, audit.cluster_of(entry), links.get(entry.target)) for entry in page]
    except Invalid as problem:  # as while a time is being typed
        context["problem"] = problem
    return render(request, "accounts/audit.html", context)
