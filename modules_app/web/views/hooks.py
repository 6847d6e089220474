from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from modules_app.models import Hook
from modules_app.runner import queues, replay
from modules_app.service import history, inspection
from project.accounts.roles import Role
from project.common.errors import Conflict
from project.web.filters import filtered_by, matching
from project.web.pages import PageRequest, number, page_of

_EFFECT_TITLES = {
    "values_patch": "Values patch",
    "config_patch": "Config patch",
    "kubernetes": "Kubernetes operations",
    "metrics": "Metrics",
    "bindings": "Changes to its bindings",
    "response": "Response",
    "unreadable": "What could not be read",
    "too_large_to_keep": "Too large to keep",
}
_INPUT_TITLES = {
    "context": "Binding context",
    "values": "Values",
    "config_values": "Config values",
    "settings": "Settings",
}


@require_safe
@filtered_by("q", statuses=("failing", "warning", "not ready", "succeeded", "not run"))
def hook_list(request: PageRequest) -> HttpResponse:
    found = matching(request, inspection.hooks(), lambda hook: " ".join([hook.name, *hook.bound_to]))
    return render(request, "hooks/list.html", {"all_hooks": found})


@require_safe
@filtered_by("module", "q", "sort")
def error_list(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("module", "q", "sort")}
    context = {"page": page_of(request, history.hook_errors(**filters)), "owners": history.failed_owners()}
    return render(request, "hooks/errors.html", context)


@require_safe
def hook_page(request: PageRequest, hook_id: int) -> HttpResponse:
    hook = inspection.hook(hook_id)
    lanes = {binding.lane for binding in hook.bindings.all()}
    context = {
        "hook": hook,
        "queues": [
            queue for queue in queues.overview(hook.owner) if queue.lane in lanes and queue.status in queues.HELD_UP
        ],
        "page": page_of(request, inspection.runs(owner=hook.owner_name, hook=hook.name)),
    }
    return render(request, "hooks/detail.html", context)


@require_safe
def snapshot_page(request: PageRequest, binding_id: int) -> HttpResponse:
    reveal = "reveal" in request.GET
    snapshot = inspection.Snapshot.of(request.user.actor, binding_id, reveal=reveal)
    context = {"binding": snapshot.binding, "page": page_of(request, snapshot), "revealed": reveal}
    return render(request, "hooks/snapshot.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@filtered_by(
    "q", statuses=("retrying", "running", "queued", "waiting", "needs approval", "paused", "cancelling", "empty")
)
def queue_list(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        found = matching(request, queues.overview(), lambda queue: " ".join([queue.name, *queue.owner_names]))
        return render(request, "hooks/queues.html", {"queues": found})
    action, head = "skip" if "skip" in request.POST else "retry", number(request.POST.get("operation"), "operation")
    try:
        inspection.steer_queue(request.user.actor, request.POST.get("lane", ""), action, head)
    except Conflict as moved_on:
        messages.warning(request, str(moved_on))
    return redirect("hook-queues")


@require_safe
@filtered_by("q", "state")
def run_list(request: PageRequest) -> HttpResponse:
    found = inspection.runs(state=request.GET.get("state", ""), q=request.GET.get("q", ""))
    context = {"page": page_of(request, found)}
    return render(request, "hooks/runs.html", context)


@require_safe
def run_page(request: PageRequest, run_id: int) -> HttpResponse:
    reveal = "reveal" in request.GET
    run = inspection.shown_run(request.user.actor, run_id, reveal=reveal)
    context = {
        "run": run,
        "revealed": reveal,
        "hook": Hook.objects.filter(owner=run.owner, name=run.hook).first(),
        "effects": [(title, run.effects[name]) for name, title in _EFFECT_TITLES.items() if name in run.effects],
        "inputs": [(title, run.inputs[name]) for name, title in _INPUT_TITLES.items() if name in run.inputs],
        "may_replay": request.user.actor.is_operator and not replay.why_not(request.user.actor, run),
        "replays": inspection.runs().filter(replay_of=run.id),
    }
    return render(request, "hooks/run.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def replay_run(request: PageRequest, run_id: int) -> HttpResponse:
    request.user.actor.require(Role.OPERATOR, "replay a hook run")
    run = inspection.run(run_id)
    if request.method == "POST":
        return redirect(replay.request(request.user.actor, run))
    return render(
        request,
        "hooks/replay.html",
        {"run": run, "warning": replay.WARNING, "why_not": replay.why_not(request.user.actor, run)},
    )
