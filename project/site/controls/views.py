from functools import cache
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from project.accounts import scopes
from project.accounts.models import User
from project.accounts.roles import Role
from project.clusters import typed_scopes
from project.common import moments
from project.common.errors import NotFound
from project.controls import approvals, freezes
from project.controls.models import Freeze
from project.operations import queries as operations
from project.web.pages import PageRequest, go_to, posted

WAITING_SHOWN = 50


def in_force(request: HttpRequest) -> dict[str, Any]:
    """For the banner on every page."""

    @cache
    def concerning_reader() -> list[Freeze]:
        user = getattr(request, "user", None)
        return freezes.concerning(user.actor) if isinstance(user, User) else []

    return {"freezes": concerning_reader}


@require_safe
@scopes.aware
def controls_page(request: PageRequest) -> HttpResponse:
    actor = request.user.actor
    waiting = operations.within_reach(operations.search(), actor).filter(awaits_second_person=True, needs_approval=True)
    return render(request, "controls/page.html", {"rules": approvals.rules(actor), "waiting": waiting[:WAITING_SHOWN]})


@require_POST
def start_freeze(request: PageRequest) -> HttpResponse:
    request.user.actor.require(Role.ADMIN, "freeze changes")
    reason, scope, ends = posted(request, "reason", "scope", "ends")
    freeze = freezes.start(request.user.actor, reason, scope, moments.ahead(ends, "The end"))
    typed_scopes.point_out(request, [freeze.scope])
    return _back(request)


@require_POST
def lift_freeze(request: PageRequest, freeze_id: int) -> HttpResponse:
    try:
        freezes.lift(request.user.actor, freeze_id)
    except NotFound:
        messages.info(request, "That freeze had been lifted already.")
    return _back(request)


@require_POST
def emergency(request: PageRequest, freeze_id: int) -> HttpResponse:
    if "end" in request.POST:
        freezes.end_emergency(request.user.actor, freeze_id)
    else:
        freezes.declare_emergency(request.user.actor, freeze_id, request.POST.get("reason", ""))
    return _back(request)


@require_POST
def add_rule(request: PageRequest) -> HttpResponse:
    rule = approvals.add_rule(request.user.actor, request.POST.get("scope", ""))
    typed_scopes.point_out(request, [rule.scope])
    return _back(request)


@require_POST
def remove_rule(request: PageRequest, rule_id: int) -> HttpResponse:
    approvals.remove_rule(request.user.actor, rule_id)
    return _back(request)


def _back(request: PageRequest) -> HttpResponse:
    return go_to(request, reverse("controls"))
