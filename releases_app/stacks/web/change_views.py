"""The pages that preview a promotion or an undo, and then start it."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from project.accounts import scopes
from project.accounts.roles import Role
from project.common.errors import NotFound
from project.common.trees import Tree
from project.operations import queries as operations
from project.storage.transactions import storable
from project.web import typed_forms
from project.web.filters import filtered_by
from project.web.pages import PageRequest, go_to, page_of, plan_id
from releases_app.releases.service import queries as releases
from releases_app.stacks.desired.document import PromotionIn
from releases_app.stacks.service import changes
from releases_app.stacks.web import drawing, promotion_form, release_plans

form_page = require_http_methods(["GET", "HEAD", "POST"])


@form_page
@filtered_by("namespace", "name", "version", "q", typed_forms.PARAMETER)
@scopes.aware
def promote(request: PageRequest) -> HttpResponse:
    actor = request.user.actor
    actor.require(Role.OPERATOR, "promote a release")
    if "plan" in request.POST:
        operation = changes.promoting(actor, PromotionIn.model_validate({"plan": plan_id(request)})).submit()
        return go_to(request, typed_forms.keep(request, operation).get_absolute_url())
    if request.method == "POST":
        change = changes.promoting(actor, promotion_form.read(request.POST))
        return render(request, "stacks/plan_to_start.html", preview(change) | {"verb": "Start the promotion"})
    namespace, name, version, q = (
        storable(request.GET.get(field, "").strip()) for field in ("namespace", "name", "version", "q")
    )
    installed = releases.search_for(actor, None, q=q).filter(module="").exclude(status="uninstalled")
    if not (namespace and name):
        places = installed.values("namespace", "name").annotate(clusters=Count("id"))
        page = page_of(request, places.order_by("-clusters", "namespace", "name"))
        return render(request, "stacks/promotable.html", {"page": page})
    if not (found := list(installed.filter(namespace=namespace, name=name).select_related("cluster"))):
        raise NotFound(f"No cluster has a release {namespace[:63]}/{name[:63]} that could be promoted.")
    return render(request, "stacks/promote.html", promotion_form.prefilled(found, version))


@form_page
@scopes.aware
def undo(request: PageRequest, operation_id: int) -> HttpResponse:
    actor = request.user.actor
    actor.require(Role.OPERATOR, "undo a rollout")
    if request.method == "POST":
        return go_to(request, changes.undoing_of(actor, operation_id, plan_id(request)).submit().get_absolute_url())
    context = preview(changes.undoing_of(actor, operation_id))
    return render(request, "stacks/undo.html", context | {"source": operations.get_for(actor, operation_id)})


@require_POST
@scopes.aware
def forget(request: PageRequest, name: str) -> HttpResponse:
    changes.forget(request.user.actor, name)
    messages.success(request, f"The stack {name} is forgotten. Its releases stay installed.")
    return go_to(request, reverse("stacks"))


def preview(change: changes.RolloutChange) -> Tree:
    plan, draft = change.preview(), change.draft
    plans = {each.ref.key: release_plans.readable(each.plan) for each in draft.placements}
    return {
        "plan": plan,
        "rollout": draft.rollout,
        "stages": drawing.stages(draft.stages(), draft.placements),
        "releases": release_plans.described(release_plans.by_release(draft.placements), plans),
        "has_warnings": any(each and each.checklist.warnings for each in plans.values()),
    }
