"""What holds for every request: limits on the way in, the security policy on the way out."""

import logging
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth import middleware as auth
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import DisallowedHost
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from project.accounts import scopes_gate
from project.accounts.models import User
from project.common.errors import BadRequest, Problem, Unavailable, WrongMethod
from project.storage import lending
from project.web import errors

log = logging.getLogger(__name__)

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class PolicyMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        refusal = _refusal(request)
        response = errors.respond(request, refusal) if refusal else self._get_response(request)
        if response.status_code == 405:
            allowed = response.get("Allow", "")
            response = errors.respond(request, WrongMethod(f"{request.path} takes {allowed}, not {request.method}."))
            response["Allow"] = allowed
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.setdefault("Cache-Control", "no-store")
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, OperationalError | InterfaceError):
            return _without_database(request, exception)
        return errors.respond(request, exception) if isinstance(exception, Problem) else None


def _without_database(request: HttpRequest, error: Exception) -> HttpResponse:
    vars(request).pop("user", None)  # so that the error page does not ask the database who this is
    if isinstance(error, lending.Busy):
        return errors.respond(request, Unavailable(str(error)))
    log.warning("The database cannot be used: %s", error)  # its words name hosts and users, and anyone can ask
    return errors.respond(request, Unavailable("The database cannot be reached."))


def _refusal(request: HttpRequest) -> Problem | None:
    try:
        request.get_host()
    except DisallowedHost:
        return BadRequest("Quarterdeck does not answer to this host name. Add it to QUARTERDECK_ALLOWED_HOSTS.")
    if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
        return BadRequest("The address holds a NUL character.")
    return None


class LoginRequiredMiddleware(auth.LoginRequiredMiddleware):
    def process_view(self, request: HttpRequest, view_func: Any, view_args: Any, view_kwargs: Any) -> Any:
        """Also holds limited people to their scopes. Views that need no login check for themselves."""
        try:
            if not getattr(view_func, "login_required", True) or not isinstance(request.user, User):
                return super().process_view(request, view_func, view_args, view_kwargs)
            scopes_gate.admit(request.user.actor, view_func, view_kwargs)
        except Problem as problem:
            return errors.respond(request, problem)
        except (OperationalError, InterfaceError) as error:  # Django gives `process_exception` only a view's errors
            return _without_database(request, error)
        return None

    def handle_no_permission(self, request: HttpRequest, view_func: Callable[..., object]) -> HttpResponseRedirect:
        response = super().handle_no_permission(request, view_func)  # type: ignore[arg-type]
        if request.method == "POST":  # its address may take no GET, so the login leads back to the form's page
            response = redirect_to_login(request.headers.get("Referer", ""))
        if "HX-Request" in request.headers:  # or the login page would be put inside the current one
            response.status_code, response["HX-Redirect"] = 401, reverse(settings.LOGIN_URL)
        return response


def in_one_thread(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Comes last. As it is not async, Django runs all the others in one thread and not by turns on the event loop."""
    return get_response
