"""Audits the changes that are refused. A refusal rolls its transaction back, so the entry is written afterwards."""

from collections.abc import Callable
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse

from project.accounts import audit, refusals, tokens
from project.accounts.models import User
from project.accounts.refusals import Refusal
from project.accounts.roles import Actor
from project.common.errors import Forbidden, Frozen, OnlyObserving, Problem
from project.common.targets import HOME_CLUSTER, Target
from project.operations.models import Operation

# Editors post to the first two while someone types, and logins have entries of their own.
_NO_CHANGES = ("release-check-values", "installation-check", "login", "logout")
_SUBJECTS = {"dogus": "dogu", "installations": "installation"}
# The audit log is not encrypted, and other messages may quote the values that were sent.
_QUOTED = (Forbidden, Frozen, OnlyObserving, tokens.Stopped)


def audit_refusals(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method in ("GET", "HEAD", "OPTIONS"):
            return get_response(request)
        with refusals.collecting() as noted:
            response = get_response(request)
        refusal = noted[0] if noted else _from_answer(request, response)
        if refusal and (actor := _actor(request, refusal.problem)):
            why = str(refusal.problem) if isinstance(refusal.problem, _QUOTED) else ""
            title = refusal.problem.title if refusal.problem else HTTPStatus(response.status_code).phrase
            audit.record_refused_change(actor, refusal.target, f"{refusal.what}. {why or f'{title}.'}")
        return response

    return middleware


def _from_answer(request: HttpRequest, response: HttpResponse) -> Refusal | None:
    if not (route := request.resolver_match) or not 400 <= response.status_code < 500 or response.status_code == 405:
        return None
    is_preview = request.GET.get("dry_run", "").lower() in ("true", "1") or request.headers.get("HX-Target") == "plan"
    if is_preview or route.url_name in _NO_CHANGES:
        return None
    what = f"{request.method} {request.path_info[:300]}"
    return Refusal(_target(request.path_info, route.kwargs), what, getattr(response, "problem", None))


def _target(path: str, given: dict[str, str]) -> str:
    """As an operation would name it, or else the list that the route belongs to."""
    section = path.removeprefix("/api/v1").split("/")[1]
    if section in ("operations", "rollouts") and (number := int(given.get("id") or given.get("operation_id") or 0)):
        return Operation.objects.filter(id=number).values_list("target", flat=True).first() or section
    if "namespace" in given and "name" in given:
        kind = "release" if "cluster" in given else _SUBJECTS.get(section, section)
        return Target(kind, given.get("cluster", HOME_CLUSTER), given["namespace"], given["name"]).key
    if "cluster" in given:
        return (
            Target.release(given["cluster"], "*", "*")
            if path.endswith("/releases")
            else Target("cluster", name=given["cluster"])
        ).key
    if section == "stacks" and "name" in given:
        return Target.stack(given["name"]).key
    return Target.module(given["name"]).key if section == "modules" and "name" in given else section


def _actor(request: HttpRequest, problem: Problem | None) -> Actor | None:
    """None for a stranger, who could otherwise fill the log."""
    if isinstance(problem, tokens.Stopped):
        return problem.actor
    if isinstance(actor := getattr(request, "auth", None), Actor):
        return actor
    return request.user.actor if isinstance(getattr(request, "user", None), User) else None  # type: ignore[union-attr]
