"""The pages that preview a change to an installation, request it, and steer its operation."""

from collections.abc import Callable
from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from project.accounts.roles import Actor, Role
from project.common.errors import Invalid, Problem
from project.common.targets import Target
from project.common.trees import Tree
from project.controls.changes import Change
from project.operations.models import Operation
from project.web import newer_edits, typed_forms
from project.web.pages import PageRequest, go_to, plan_id
from releases_app.installations.desired.manifest import reading
from releases_app.installations.operations.delete import DELETE
from releases_app.installations.service import changes, edited_manifest, queries

form_page = require_http_methods(["GET", "HEAD", "POST"])


@dataclass(frozen=True)
class Action:
    change: Callable[[Actor, str, str], Change]
    verb: str
    explanation: str
    destroys: bool = False


ACTIONS = {
    "reconcile": Action(
        changes.reconciling, "Reconcile", "This rolls its manifest out again, with its templates as they are now."
    ),
    "restart": Action(changes.restarting, "Restart", "This restarts every host, one of a shard at a time."),
    "stop": Action(changes.stopping, "Stop", "This ends every pod. The volumes stay, and it can be started again."),
    "start": Action(changes.starting, "Start", "This starts every host again, on the volumes that it had."),
    "go-back": Action(changes.going_back, "Go back", "This puts back the last spec that was rolled out completely."),
    "delete": Action(
        changes.deleting, "Delete", "This removes the installation with its hosts and Services.", destroys=True
    ),
}


def _require_allowed(request: PageRequest) -> None:
    request.user.actor.require(Role.OPERATOR, "change an installation")
    queries.require_on()


def _submit(request: PageRequest, change: Change) -> Operation:
    named = change.naming(plan_id(request), asks_about_losses="ask_about_losses" in request.POST)
    return typed_forms.keep(request, named.submit())


def _watch(request: PageRequest, operation: Operation) -> HttpResponse:
    """On the installation's grid, unless that is not there yet or is about to go."""
    target = Target.parse(operation.target)
    namespace, name = target.namespace, target.name
    if operation.kind != DELETE.name and queries.search().filter(namespace=namespace, name=name).exists():
        return go_to(request, reverse("installation", args=[namespace, name]))
    return go_to(request, operation.get_absolute_url())


@form_page
def edit(request: PageRequest, namespace: str = "", name: str = "") -> HttpResponse:
    """Without a name, for a new installation."""
    _require_allowed(request)
    if request.method == "POST":
        typed = {"manifest": request.POST.get("manifest", ""), "namespace": request.POST.get("namespace", "").strip()}
        _refuse_newer_edit(request, namespace, name)
        change = changes.applying(request.user.actor, typed["manifest"], namespace or typed["namespace"])
        if "plan" in request.POST:
            return _watch(request, _submit(request, change))
        _refuse_newer_edit(request, namespace, name)  # also one that came during the dry run
        context = {"plan": change.preview(), "heading": change.title, "verb": "Apply", "hidden": typed}
        return render(request, "installations/plan.html", context)
    if not name:
        return render(request, "installations/new.html", {"namespaces": queries.namespaces()})
    installation = queries.get(namespace, name)
    state = edited_manifest.state(installation.manifest)
    shown = {"installation": installation, "state": state, "text": state.fields["manifest"].value}
    return render(request, "installations/edit.html", shown)


def _refuse_newer_edit(request: PageRequest, namespace: str, name: str) -> None:
    if name and newer_edits.FIELD in request.POST:
        newer_edits.refuse(request, edited_manifest.in_cluster(namespace, name))


@require_POST
def check_manifest(request: PageRequest) -> HttpResponse:
    """The editor asks while someone types. A mistake comes back as a problem."""
    _require_allowed(request)
    reading.read(request.POST.get("manifest", ""))
    return HttpResponse(status=204)


@form_page
def confirm(request: PageRequest, namespace: str, name: str, action: Action) -> HttpResponse:
    """A change with nothing to edit: the page is its preview."""
    _require_allowed(request)
    if request.method == "POST":
        if action.destroys and request.POST.get("name", "").strip() != name:
            raise Invalid(f"Type {name} to confirm. Nothing was done.")
        return _watch(request, _submit(request, action.change(request.user.actor, namespace, name)))
    context: Tree = {"installation": queries.get(namespace, name), "action": action}
    status = 200
    try:
        context["plan"] = action.change(request.user.actor, namespace, name).preview()
    except Problem as problem:  # shown under the installation's heading, which leads back
        context["problem"], status = problem, problem.status
    return render(request, "installations/confirm.html", context, status=status)
