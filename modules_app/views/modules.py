from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from modules_app import inspection, service
from modules_app.bindings import queues
from modules_app.lifecycle import monitor, places, steps
from modules_app.models import Global
from project.common import yaml
from project.common.errors import Problem
from project.operations import service as operations
from project.web.filters import filtered_by, matching
from project.web.pages import PageRequest, go_to, page_of, plan_id
from releases_app.releases.models import Release
from releases_app.upgrades import checklist

RECENT_OPERATIONS = 8

_STATUSES = (
    *("ready", "not ready", "checking", "failing", "converging", "queued", "retrying"),
    *("needs approval", "not applied", "would change", "waiting", "paused", "stopped", "rolled back"),
    *("held", "drifted", "removing", "disabled", "orphan"),
)


@require_safe
@filtered_by("q", statuses=_STATUSES)
def module_list(request: PageRequest) -> HttpResponse:
    found = matching(request, service.listed(), lambda module: module.name)
    return render(request, "modules/list.html", {"modules": found, "is_configured": places.is_configured()})


@require_safe
def module_page(request: PageRequest, name: str) -> HttpResponse:
    module = service.section(name)
    targets = [module.target, places.TOPIC] if isinstance(module, Global) else [module.target]
    context: dict[str, object] = {
        "module": module,
        "hooks": inspection.hooks(name),
        "busy_queues": [queue for queue in queues.overview(module.target) if queue.status in queues.HELD_UP],
        "operations": operations.notable(operations.search()).filter(target__in=targets)[:RECENT_OPERATIONS],
    }
    if isinstance(module, Global):
        return render(request, "modules/global.html", context)
    release = Release.objects.filter(cluster=places.CLUSTER, namespace=places.namespace(), name=name).first()
    context |= {
        "release": release,
        "release_topic": f"release:{places.CLUSTER}/{places.namespace()}/{name}",
        "plan": module.operation.plan if module.operation and module.would_change is not None else None,
    }
    return render(request, "modules/detail.html", context)


@require_safe
def values_page(request: PageRequest, name: str) -> HttpResponse:
    module, reveal = service.section(name), "reveal" in request.GET
    values = service.values(request.user.actor, module, reveal=reveal)
    context = {"module": module, "revealed": reveal}
    if "yaml" in request.GET:
        return render(request, "modules/values.html", {**context, "text": yaml.dump(values)})
    return render(request, "modules/values.html", {**context, "values": service.with_origins(module, values)})


@require_safe
@filtered_by("q", "state")
def runs_page(request: PageRequest, name: str) -> HttpResponse:
    context = {
        "module": service.section(name),
        "page": page_of(
            request, inspection.runs(owner=name, state=request.GET.get("state", ""), q=request.GET.get("q", ""))
        ),
    }
    return render(request, "modules/runs.html", context)


@require_safe
def drift_page(request: PageRequest, name: str) -> HttpResponse:
    found, module = service.drift(name), service.get(name)
    context = {"module": module, "drift": found, "is_monitored": monitor.is_monitored(module)}
    return render(request, "modules/drift.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def run(request: PageRequest, name: str) -> HttpResponse:
    actor, module = request.user.actor, service.runnable(request.user.actor, name)
    afresh = "afresh" in request.GET
    if request.method == "POST":
        plan = None if "unpreviewed" in request.POST else plan_id(request)
        overrides = checklist.overrides_in(request.POST)
        accepted = request.POST.getlist("accept")
        operation = service.run(actor, name, plan, afresh=afresh, overrides=overrides, accept_refusals=accepted)
        return go_to(request, operation.get_absolute_url())
    try:
        return render(
            request, "modules/run.html", {"module": module, "plan": service.preview_run(actor, name, afresh=afresh)}
        )
    except Problem as problem:  # the chart may need values that its hooks have not set yet
        unplanned = {"kind": steps.RUN, "target": module.target}
        return render(request, "modules/run.html", {"module": module, "problem": problem, "unplanned": unplanned})
