from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from modules_app import service
from modules_app.lifecycle import places
from modules_app.models import Global, Module
from project.common import yaml
from project.common.errors import Problem
from project.operations import service as operations
from project.web.pages import PageRequest, go_to, plan_id
from releases_app.releases.models import Release

RECENT_OPERATIONS = 8


@require_safe
def module_list(request: PageRequest) -> HttpResponse:
    context = {"modules": service.modules(), "global_hooks": Global.get().hooks}
    return render(request, "modules/list.html", context)


def _release(module: Module) -> Release | None:
    return Release.objects.filter(cluster=places.CLUSTER, namespace=places.namespace(), name=module.name).first()


@require_safe
def module_page(request: PageRequest, name: str) -> HttpResponse:
    module = service.get(name)
    context = {
        "module": module,
        "release": _release(module),
        "release_topic": f"release:{places.CLUSTER}/{places.namespace()}/{name}",
        "operations": operations.search(target=module.target)[:RECENT_OPERATIONS],
    }
    return render(request, "modules/detail.html", context)


@require_safe
def values_page(request: PageRequest, name: str) -> HttpResponse:
    module, reveal = service.get(name), "reveal" in request.GET
    values = service.values(request.user.actor, module, reveal=reveal)
    return render(request, "modules/values.html", {"module": module, "values": yaml.dump(values), "revealed": reveal})


@require_http_methods(["GET", "HEAD", "POST"])
def run(request: PageRequest, name: str) -> HttpResponse:
    actor, module = request.user.actor, service.runnable(request.user.actor, name)
    if request.method == "POST":
        plan = None if "unpreviewed" in request.POST else plan_id(request)
        return go_to(request, service.run(actor, name, plan).get_absolute_url())
    try:
        return render(request, "modules/run.html", {"module": module, "plan": service.preview_run(actor, name)})
    except Problem as problem:  # the chart may need values that its hooks have not set yet
        return render(request, "modules/run.html", {"module": module, "problem": problem})
