from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from modules_app import observed
from modules_app.config import places
from modules_app.controller import drift_checks
from modules_app.models import Global
from modules_app.operations import steps
from modules_app.runner import queues
from modules_app.service import history, inspection, modules
from project.common import yaml
from project.common.errors import Problem
from project.common.targets import Target
from project.operations import queries as operations
from project.operations.planning import Plan
from project.operations.stored import Unreadable
from project.web.filters import filtered_by, matching
from project.web.pages import PageRequest, go_to, page_of, plan_id
from releases_app.guards import checklist

RECENT_OPERATIONS = 8

_STATUSES = (
    *("ready", "not ready", "checking", "failing", "converging", "queued", "retrying"),
    *("needs approval", "not applied", "would change", "waiting", "paused", "stopped", "rolled back"),
    *("held", "drifted", "removing", "disabled", "orphan"),
)


@require_safe
@filtered_by("q", statuses=_STATUSES)
def module_list(request: PageRequest) -> HttpResponse:
    found = matching(request, modules.listed(), lambda module: module.name)
    return render(request, "modules/list.html", {"modules": found, "is_configured": places.is_configured()})


@require_safe
def module_page(request: PageRequest, name: str) -> HttpResponse:
    module = modules.section(name)
    targets = [module.target, places.TOPIC] if isinstance(module, Global) else [module.target]
    context: dict[str, object] = {
        "module": module,
        "hooks": inspection.hooks(name),
        "busy_queues": [queue for queue in queues.overview(module.target) if queue.status in queues.HELD_UP],
        "operations": operations.notable(operations.search()).filter(target__in=targets)[:RECENT_OPERATIONS],
    }
    if isinstance(module, Global):
        return render(request, "modules/global.html", context)
    context |= {
        "version": modules.version_of(module),
        "release": observed.mirrored(name).first(),
        "release_topic": Target.release(places.CLUSTER, places.namespace(), name).key,
    }
    if module.operation and module.would_change is not None:
        try:
            context["plan"] = module.operation.planned
        except Unreadable:
            context["is_plan_unreadable"] = True
    return render(request, "modules/detail.html", context)


@require_safe
def values_page(request: PageRequest, name: str) -> HttpResponse:
    module, reveal = modules.section(name), "reveal" in request.GET
    values = modules.values(request.user.actor, module, reveal=reveal)
    context = {"module": module, "revealed": reveal}
    if "yaml" in request.GET:
        return render(request, "modules/values.html", {**context, "text": yaml.dump(values)})
    return render(request, "modules/values.html", {**context, "values": modules.with_origins(module, values)})


@require_safe
@filtered_by("q", "state")
def runs_page(request: PageRequest, name: str) -> HttpResponse:
    context = {
        "module": modules.section(name),
        "page": page_of(
            request, inspection.runs(owner=name, state=request.GET.get("state", ""), q=request.GET.get("q", ""))
        ),
    }
    return render(request, "modules/runs.html", context)


@require_safe
@filtered_by("q")
def changes_page(request: PageRequest, name: str) -> HttpResponse:
    module = modules.section(name)
    context = {
        "module": module,
        "page": page_of(request, history.edits(module, request.GET.get("q", ""))),
        "release": observed.mirrored(name).first(),
    }
    return render(request, "modules/changes.html", context)


@require_safe
def drift_page(request: PageRequest, name: str) -> HttpResponse:
    found, module = modules.drift(name), modules.get(name)
    context = {"module": module, "drift": found, "is_monitored": drift_checks.is_monitored(module)}
    return render(request, "modules/drift.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def run(request: PageRequest, name: str) -> HttpResponse:
    actor, module = request.user.actor, modules.runnable(request.user.actor, name)
    afresh = "afresh" in request.GET
    if request.method == "POST":
        plan = None if "unpreviewed" in request.POST else plan_id(request)
        overrides = checklist.overrides_in(request.POST)
        accepted = request.POST.getlist("accept")
        change = modules.rerunning(actor, name, plan, afresh=afresh, overrides=overrides, accept_refusals=accepted)
        return go_to(request, change.submit().get_absolute_url())
    try:
        preview = modules.rerunning(actor, name, afresh=afresh).preview()
        return render(request, "modules/run.html", {"module": module, "plan": preview})
    except Problem as problem:  # the chart may need values that its hooks have not set yet
        unplanned = Plan(kind=steps.RUN, target=module.target)
        return render(request, "modules/run.html", {"module": module, "problem": problem, "unplanned": unplanned})
