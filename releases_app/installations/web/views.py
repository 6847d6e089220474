from collections.abc import Callable

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.common.errors import Problem
from project.common.targets import HOME_CLUSTER
from project.common.trees import Tree
from project.operations import queries as operations
from project.web.filters import filtered_by, matching
from project.web.pages import PageRequest, number, page_of
from releases_app.installations.models import NEW_TEMPLATES, STEPS, Host, State
from releases_app.installations.observed.specs import SPECS
from releases_app.installations.server_metrics import history, plots
from releases_app.installations.service import queries
from releases_app.installations.service.live_host import LiveHost
from releases_app.live_objects import pods

RECENT_OPERATIONS = 8


@require_safe
@filtered_by("namespace", "state", "q")
@scopes.aware
def installation_list(request: PageRequest) -> HttpResponse:
    filters = {field: request.GET.get(field, "") for field in ("namespace", "state", "q")}
    context = {
        "page": page_of(request, scopes.narrow(queries.search(**filters), request.user.actor, cluster=None)),
        "filters": filters,
        "namespaces": [each for each in queries.namespaces() if request.user.actor.reaches(HOME_CLUSTER, each)],
        "states": State.values,
    }
    return render(request, "installations/list.html", context)


@require_safe
@filtered_by("q")
@scopes.aware
def template_list(request: PageRequest) -> HttpResponse:
    found = matching(request, queries.templates(), lambda each: "{namespace}/{name}".format_map(each["metadata"]))
    return render(request, "installations/templates.html", {"page": page_of(request, found)})


@require_safe
@scopes.aware
def installation_page(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    installation = queries.get(namespace, name)
    context = {
        "installation": installation,
        "operation": installation.operation,
        "grids": queries.grids(installation),
        "is_only_unapplied": installation.reason == NEW_TEMPLATES,  # which has a box of its own
        "steps": STEPS,
        "operations": operations.search(target=installation.key)[:RECENT_OPERATIONS],
        "history": SPECS.recent(namespace, name),
    }
    return render(request, "installations/detail.html", context)


@require_safe
@scopes.aware
def manifest_page(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    installation = queries.get(namespace, name)
    context = {"installation": installation, "manifest": queries.masked(installation.manifest)}
    return render(request, "installations/manifest.html", context)


def _host_page(
    request: PageRequest, template: str, host: Host, read: Callable[[LiveHost], Tree], **known: object
) -> HttpResponse:
    """A failure is shown inside the page, which still has what the mirror knows, and recovers as it refreshes."""
    context: Tree = {"installation": host.installation, "host": host, "steps": STEPS, **known}
    try:
        context |= read(LiveHost(host))
    except Problem as problem:
        context["problem"] = problem
    return render(request, f"installations/{template}.html", context)


@require_safe
@scopes.aware
def host_page(request: PageRequest, **where: str) -> HttpResponse:
    host = queries.host(**where)
    past = history.of(host, request.GET.get("span", ""))
    drawn = {"history": past, "plots": plots.of(past), "spans": history.SPAN_WORDS}
    return _host_page(request, "host", host, LiveHost.describe, **drawn)


@require_safe
@scopes.aware
def log_page(request: PageRequest, **where: str) -> HttpResponse:
    asked = request.GET
    tail = number(asked.get("tail"), "tail") or pods.DEFAULT_TAIL

    def read(host: LiveHost) -> Tree:
        context: Tree = {"tail": tail, "tails": sorted({*pods.TAILS, tail})}
        try:
            context["containers"] = host.containers()
            log = host.log(asked.get("container", ""), previous="previous" in asked, tail=tail)
            context["log"] = {**log, "log": pods.TERMINAL_CODE.sub("", log["log"])}
        except Problem as problem:  # another container may have one
            context["no_log"] = problem
        return context

    return _host_page(request, "logs", queries.host(**where), read)
