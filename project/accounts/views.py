from typing import Any

from django.contrib import messages
from django.contrib.auth import views as auth
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse, reverse_lazy
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from project.accounts import audit, people, resubmission, scopes, tokens
from project.accounts.models import AuditEntry, Token, User
from project.accounts.roles import Role
from project.common.errors import Conflict
from project.web.pages import PageRequest, page_of


class LoginForm(AuthenticationForm):
    def clean_username(self) -> str:
        """Phones capitalise the first letter. Names that differ only in case cannot both exist."""
        typed: str = self.cleaned_data["username"]
        return User.objects.filter(username__iexact=typed).values_list("username", flat=True).first() or typed


class Login(auth.LoginView):
    template_name = "accounts/login.html"
    form_class = LoginForm

    def form_valid(self, form: Any) -> HttpResponse:
        audit.record(form.get_user().actor, "user.login", form.get_user().username)
        return super().form_valid(form)

    def form_invalid(self, form: Any) -> HttpResponse:
        audit.record_failed_login(self.request.POST.get("username", ""))
        return super().form_invalid(form)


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
        messages.error(request, "That form was sent already, so nothing more was done. A secret is shown only once.")
    return repeated


def _list_page(request: PageRequest, template: str, rows: Any) -> HttpResponse:
    context = {"page": page_of(request, rows), "roles": Role.values, "form_id": resubmission.new_id}
    return render(request, f"accounts/{template}.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def people_page(request: PageRequest) -> HttpResponse:
    request.user.actor.require(Role.ADMIN, "manage people")
    if request.method == "POST":
        if _is_repeat(request):
            return redirect("people")
        name = request.POST.get("name", "").strip()
        password = people.create(request.user.actor, name, request.POST.get("role", ""))
        return _shown_once(request, f"The first password of {name}", password, "people")
    return _list_page(request, "people", User.objects.all())


@require_POST
def change_person(request: PageRequest, user_id: int) -> HttpResponse:
    if "reset" in request.POST:
        if _is_repeat(request):
            return redirect("people")
        user, password = people.reset_password(request.user.actor, user_id)
        return _shown_once(request, f"The new password of {user.username}", password, "people")
    try:
        people.change(
            request.user.actor, user_id, role=request.POST.get("role", ""), is_active="active" in request.POST
        )
    except Conflict as problem:
        messages.error(request, str(problem))
    else:
        messages.success(request, "Saved.")
    request.user.refresh_from_db()
    return redirect("people" if request.user.actor.is_admin else "overview")


@require_http_methods(["GET", "HEAD", "POST"])
def tokens_page(request: PageRequest) -> HttpResponse:
    request.user.actor.require(Role.ADMIN, "manage tokens")
    if request.method == "POST":
        if _is_repeat(request):
            return redirect("tokens")
        name = request.POST.get("name", "").strip()
        secret = tokens.create(request.user.actor, name, request.POST.get("role", ""))
        return _shown_once(request, f"The token {name}", secret, "tokens")
    return _list_page(request, "tokens", Token.objects.all())


@require_POST
def revoke_token(request: PageRequest, token_id: int) -> HttpResponse:
    tokens.revoke(request.user.actor, token_id)
    messages.success(request, "The token is revoked.")
    return redirect("tokens")


@require_safe
def audit_page(request: PageRequest) -> HttpResponse:
    request.user.actor.require(Role.ADMIN, "read the audit log")
    return render(request, "accounts/audit.html", {"page": page_of(request, AuditEntry.objects.all())})
