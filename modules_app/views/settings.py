from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from modules_app import editing
from modules_app.editing import Settings
from modules_app.values import form
from modules_app.values.violations import Violations
from project.common.errors import NotFound
from project.web.pages import PageRequest, go_to, plan_id

_SWITCHES: dict[str, tuple[str, dict[str, Any]]] = {
    "enable": ("Enable", {"enabled": True}),
    "disable": ("Disable and uninstall", {"enabled": False}),
    "start-maintenance": ("Start maintenance of", {"maintenance": True}),
    "end-maintenance": ("End maintenance of", {"maintenance": False}),
}


def _apply(request: PageRequest, name: str) -> HttpResponse:
    change = editing.changing(
        request.user.actor, name, accept_refusals=request.POST.getlist("accept"), plan=plan_id(request)
    )
    return go_to(request, change.submit().get_absolute_url())


@require_http_methods(["GET", "HEAD", "POST"])
def settings_page(request: PageRequest, name: str) -> HttpResponse:
    if "plan" in request.POST:
        return _apply(request, name)
    current = Settings.read(request.user.actor, name)
    schema = current.scope.layers.schemas.config
    if request.method == "POST":
        return _preview(request, current)
    fields = form.fields(schema, current.values, current.inherited) if schema and "yaml" not in request.GET else None
    context = {"module": current.scope, "current": current, "has_schema": bool(schema), "fields": fields}
    return render(request, "modules/settings.html", context)


def _preview(request: PageRequest, current: Settings) -> HttpResponse:
    """A form comes back with the answer, so that each error stands at its field."""
    posted, schema = request.POST.dict(), current.scope.layers.schemas.config
    typed = {name: str(text) for name, text in posted.items()}
    context: dict[str, Any] = {"verb": "Save and apply"}
    found = []
    try:
        values = form.read(schema, current.values, typed) if schema and "yaml" not in typed else typed.get("yaml", "")
        change = editing.changing(
            request.user.actor, current.scope.name, values=values, version=typed.get("version", "")
        )
        context["plan"] = change.preview()
    except Violations as violations:
        context["problem"], found = violations, violations.found
    if schema and "yaml" not in typed:
        context["fields"] = form.fields(schema, current.values, current.inherited, typed, found)
    return render(request, "modules/settings_answer.html", context, status=422 if found else 200)


@require_http_methods(["GET", "HEAD", "POST"])
def switch(request: PageRequest, name: str, switch: str) -> HttpResponse:
    if switch not in _SWITCHES:
        raise NotFound(f"There is nothing at {request.path}.")
    if request.method == "POST":
        return _apply(request, name)
    verb, parts = _SWITCHES[switch]
    change = editing.changing(request.user.actor, name, **parts)
    context = {"module": change.current.scope, "plan": change.preview(), "verb": f"{verb} {name}"}
    return render(request, "modules/switch.html", context)
