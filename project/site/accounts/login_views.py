from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET

from project.accounts import audit, identities, scopes, throttle
from project.accounts.models import User
from project.common.errors import Problem
from project.site.accounts import oidc

TEMPLATE = "accounts/login.html"
AT_PROVIDER_FOR = timedelta(minutes=15)
_NEXT = "after_login"
_WITHOUT_GROUPS = "claims_without_groups"


class LoginForm(AuthenticationForm):
    def clean_username(self) -> str:
        """Phones capitalise the first letter. Names that differ only in case cannot both exist."""
        typed: str = self.cleaned_data["username"]
        return User.objects.filter(username__iexact=typed).values_list("username", flat=True).first() or typed

    def confirm_login_allowed(self, user: Any) -> None:
        if user.issuer:  # a password would outlast their groups
            raise self.get_invalid_login_error()
        super().confirm_login_allowed(user)


@scopes.aware
class Login(auth.LoginView):
    template_name = TEMPLATE
    form_class = LoginForm

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(has_provider=bool(settings.OIDC_ISSUER), **context)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        self.attempt = throttle.Attempt.of(request, request.POST.get("username", ""))
        try:
            self.attempt.begin()
        except throttle.Throttled as problem:
            response = _refused(request, problem, self.get_redirect_url())
            response["Retry-After"] = problem.seconds
            return response
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        user = form.get_user()
        self.attempt.succeed()
        audit.record(user.actor, "user.login", user.username, f"from {throttle.address_of(self.request)}")
        response = super().form_valid(form)
        self.request.session.set_expiry(None)  # a visit to the provider has shortened it
        throttle.remember_browser(response, user)
        return response

    def form_invalid(self, form: Any) -> HttpResponse:
        audit.record_failed_login(self.request.POST.get("username", ""))
        return super().form_invalid(form)


@login_not_required
@require_GET
@scopes.aware
def oidc_start(request: HttpRequest) -> HttpResponse:
    wanted = request.GET.get("next", "")
    after = wanted if url_has_allowed_host_and_scheme(wanted, {request.get_host()}, request.is_secure()) else ""
    try:
        response = oidc.redirect_to_provider(request)
    except Problem as problem:
        return _refused(request, problem, after)
    request.session[_NEXT] = after
    request.session.pop(_WITHOUT_GROUPS, None)
    if not request.user.is_authenticated:
        request.session.set_expiry(AT_PROVIDER_FOR)
    return response


@login_not_required
@require_GET
@scopes.aware
def oidc_callback(request: HttpRequest) -> HttpResponse:
    after, earlier = request.session.pop(_NEXT, ""), request.session.pop(_WITHOUT_GROUPS, None)
    try:
        # A provider that refuses the scope `groups` has withheld nothing, so its first answer stands.
        is_refused = earlier and request.GET.get("error", "").startswith("invalid_")
        claims = earlier if is_refused else _claims(request)
        if not earlier and oidc.may_have_withheld_groups(request, claims):
            response = oidc.redirect_to_provider(request, insist_on_groups=True)
            request.session.update({_NEXT: after, _WITHOUT_GROUPS: identities.without_groups(claims)})
            return response
        user = identities.admit(claims)
    except Problem as problem:
        return _refused(request, problem, after)
    login(request, user)
    request.session.set_expiry(timedelta(seconds=settings.OIDC_SESSION_SECONDS))  # a fixed moment, however busy
    audit.record(user.actor, "user.login", user.username, f"through the provider, from {throttle.address_of(request)}")
    return HttpResponseRedirect(after or reverse(settings.LOGIN_REDIRECT_URL))


def _claims(request: HttpRequest) -> dict[str, Any]:
    was_started = not request.session.is_empty()
    try:
        return oidc.verified_claims(request)
    except Problem:
        if was_started and settings.OIDC_ISSUER:
            audit.record_refusal(audit.FAILED_LOGIN, "the provider")
        raise


def _refused(request: HttpRequest, problem: Problem, after: str) -> HttpResponse:
    context = {
        "problem": problem,
        "next": after,
        "typed_name": request.POST.get("username", ""),
        "has_provider": bool(settings.OIDC_ISSUER),
    }
    return render(request, TEMPLATE, context, status=problem.status)
