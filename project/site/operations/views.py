from contextlib import suppress

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from project.accounts import scopes
from project.common.errors import Conflict, NotFound
from project.operations import kinds, limits, queries, steering
from project.operations.models import State
from project.operations.stored import Unreadable
from project.web import typed_forms
from project.web.filters import filtered_by
from project.web.pages import PageRequest, page_of, way_back
from releases_app.stacks.web import rollout_page


@require_safe
@filtered_by("state", "kind", "target", "q")
@scopes.aware
def operation_list(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("state", "kind", "target", "q")}
    found = queries.within_reach(queries.search(**filters), request.user.actor)
    page = page_of(request, found if filters["kind"] else queries.notable(found))
    page.object_list = [limits.shown_to(request.user.actor, each) for each in page.object_list]
    context = {"page": page, "filters": filters, "states": State.values, "kinds": kinds.names()}
    return render(request, "operations/list.html", context)


@require_safe
@scopes.aware
def operation_page(request: PageRequest, operation_id: int) -> HttpResponse:
    actor = request.user.actor
    operation = queries.get_for(actor, operation_id)
    steps = limits.steps_with_logs(actor, operation)
    operation, plan = limits.shown_to(actor, operation), None
    with suppress(Unreadable):
        plan = kinds.of(operation).plan.read(operation.plan)
    context = {
        "operation": operation,
        "plan": plan,
        "target_url": kinds.of(operation).page(operation),
        "steps": steps,
        "editor_url": typed_forms.way_back(operation, actor),
        "children": queries.within_reach(queries.search(), actor).filter(parent=operation).order_by("id")[:200],
    }
    if of_rollout := rollout_page.context(request, operation):
        return render(request, "stacks/rollout.html", context | of_rollout)
    return render(request, "operations/detail.html", context)


@require_POST
@scopes.aware
def steer(request: PageRequest, operation_id: int, action: str) -> HttpResponse:
    if action not in steering.ACTIONS:
        raise NotFound(f"{action} is not something that can be done to an operation.")
    back = way_back(request)
    try:
        operation = steering.steer(request.user.actor, operation_id, action, request.POST.get("wait", ""))
        kind = kinds.of(operation)
        if kind.removes_its_page and action not in ("cancel", "pause") and back != reverse("overview"):
            back = ""
    except Conflict as moved_on:
        messages.warning(request, str(moved_on))
    return redirect(back or reverse("operation", args=[operation_id]))
