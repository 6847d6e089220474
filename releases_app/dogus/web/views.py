from collections.abc import Callable
from functools import partial
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from project.accounts import scopes
from project.common.errors import Problem
from project.common.targets import HOME_CLUSTER
from project.operations import queries as operations
from project.operations.models import Operation
from project.web import authorship, newer_edits, typed_forms
from project.web.filters import filtered_by
from project.web.form_fields import Replacement, Text
from project.web.pages import PageRequest, go_to, page_of, plan_id
from releases_app.dogus.models import Dogu, State
from releases_app.dogus.observed.specs import SPECS
from releases_app.dogus.operations.attempt import FIRST_STEP
from releases_app.dogus.service import changes, queries
from releases_app.dogus.service.changes import DoguChange
from releases_app.guards import checklist

RECENT_OPERATIONS = 8
OFFERED_VERSIONS = 100


form_page = require_http_methods(["GET", "HEAD", "POST"])


@require_safe
@filtered_by("namespace", "state", "q")
@scopes.aware
def dogu_list(request: PageRequest) -> HttpResponse:
    filters = {field: request.GET.get(field, "") for field in ("namespace", "state", "q")}
    page = page_of(request, scopes.narrow(queries.search(**filters), request.user.actor, cluster=None))
    context = {
        "page": page,
        "rows": [(dogu, queries.newer_versions(dogu)) for dogu in page],
        "filters": filters,
        "namespaces": [each for each in queries.namespaces() if request.user.actor.reaches(HOME_CLUSTER, each)],
        "states": State.values,
    }
    return render(request, "dogus/list.html", context)


@require_safe
@scopes.aware
def dogu_page(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    dogu = queries.get(namespace, name)
    context = {
        "dogu": dogu,
        "newer": queries.newer_versions(dogu),
        "relations": queries.relations(dogu),
        "operations": operations.search(target=dogu.key)[:RECENT_OPERATIONS],
        "history": SPECS.recent(namespace, name),
    }
    return render(request, "dogus/detail.html", context)


def _submit(request: PageRequest, change: Callable[..., DoguChange], namespace: str, name: str) -> HttpResponse:
    plan, overrides = plan_id(request), checklist.overrides_in(request.POST)
    asked = change(request.user.actor, namespace, name, plan=plan, overrides=overrides)
    operation = asked.naming(plan, asks_about_losses="ask_about_losses" in request.POST).submit()
    return go_to(request, typed_forms.keep(request, operation).get_absolute_url())


def _previewed(change: DoguChange) -> dict[str, Any]:
    return {"plan": change.preview(), "may_wait": change.may_wait, "is_deletion": change.kind.removes_its_page}


@form_page
def install(request: PageRequest) -> HttpResponse:
    actor, form = request.user.actor, request.POST
    changes.require_allowed(actor, "install")
    if request.method != "POST":
        return render(request, "dogus/install.html", {"namespaces": queries.namespaces()})
    namespace, name = form.get("namespace", ""), form.get("name", "")
    if "plan" in form:
        return _submit(request, changes.installing, namespace, name)
    change = changes.installing(
        actor, namespace, name, version=form.get("version"), volume_size=form.get("volume_size")
    )
    hidden = {"namespace": namespace, "name": name}
    return render(request, "dogus/plan.html", {**_previewed(change), "verb": "Install", "hidden": hidden})


@form_page
def upgrade(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    actor, form = request.user.actor, request.POST
    changes.require_allowed(actor, "upgrade")
    if "plan" in form:
        return _submit(request, changes.upgrading, namespace, name)
    dogu = queries.get(namespace, name)
    if request.method != "POST":
        version = request.GET.get("version") or next(iter(queries.newer_versions(dogu)), dogu.target_version)
        context = {"dogu": dogu, "version": version, "versions": dogu.available_versions[:OFFERED_VERSIONS]}
        return render(request, "dogus/upgrade.html", {**context, "state": _state(dogu)})
    newer_edits.refuse(request, _state(dogu))
    change = changes.upgrading(
        actor,
        namespace,
        name,
        version=form.get("version"),
        full_name=form.get("full_name"),
        force="force" in form,
        allow_namespace_switch="allow_namespace_switch" in form,
    )
    notification = dogu.notification if change.request.asked.version == dogu.target_version else ""
    return render(request, "dogus/plan.html", {**_previewed(change), "verb": "Upgrade", "notification": notification})


def _state(dogu: Dogu) -> newer_edits.State:
    fields = {"version": Replacement("Version", dogu.target_version), "full_name": Text("Dogu", dogu.full_name)}
    operations = Operation.objects.filter(target=dogu.key, kind__in=("dogu.install", "dogu.upgrade"))
    return newer_edits.State(fields, partial(authorship.requesters, operations, FIRST_STEP))


def _confirmed(
    request: PageRequest, template: str, change: Callable[..., DoguChange], namespace: str, name: str, **options: bool
) -> HttpResponse:
    """A change with nothing to type: the page is its preview."""
    changes.require_allowed(request.user.actor, template)
    if request.method == "POST":
        return _submit(request, change, namespace, name)
    context, status = {"dogu": queries.get(namespace, name), **options}, 200
    try:
        context |= _previewed(change(request.user.actor, namespace, name, **options))
    except Problem as problem:  # shown under the dogu's heading, which leads back
        context["problem"], status = problem, problem.status
    return render(request, f"dogus/{template}.html", context, status=status)


@form_page
def delete(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    return _confirmed(
        request, "delete", changes.deleting, namespace, name, delete_volume="delete_volume" in request.GET
    )


@form_page
def retry(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    return _confirmed(request, "retry", changes.retrying, namespace, name)
