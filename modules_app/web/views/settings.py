from collections.abc import Iterator
from functools import partial
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from modules_app.service import history, settings
from modules_app.service.settings import Settings
from modules_app.values import form
from modules_app.values.violations import Violations, dotted
from project.accounts.roles import Role
from project.common.errors import NotFound
from project.web import newer_edits, typed_forms
from project.web.form_fields import Text, Yaml
from project.web.pages import PageRequest, go_to, plan_id

_SWITCHES: dict[str, tuple[str, dict[str, Any]]] = {
    "enable": ("Enable", {"enabled": True}),
    "disable": ("Disable and uninstall", {"enabled": False}),
    "start-maintenance": ("Start maintenance of", {"maintenance": True}),
    "end-maintenance": ("End maintenance of", {"maintenance": False}),
}


def _apply(request: PageRequest, name: str) -> HttpResponse:
    change = settings.changing(
        request.user.actor, name, accept_refusals=request.POST.getlist("accept"), plan=plan_id(request)
    )
    return go_to(request, typed_forms.keep(request, change.submit()).get_absolute_url())


@require_http_methods(["GET", "HEAD", "POST"])
def settings_page(request: PageRequest, name: str) -> HttpResponse:
    if "plan" in request.POST:
        return _apply(request, name)
    current = Settings.read(request.user.actor, name)
    schema = current.scope.layers.schemas.config
    if request.method == "POST":
        return _preview(request, current)
    fields = _fields(current, as_yaml="yaml" in request.GET)
    context = {"module": current.scope, "current": current, "has_schema": bool(schema), "fields": fields}
    return render(request, "modules/settings.html", {**context, "state": _state(current, fields)})


def _fields(current: Settings, *, as_yaml: bool) -> list[form.Field] | None:
    schema = current.scope.layers.schemas.config
    return form.fields(schema, current.values, current.inherited) if schema and not as_yaml else None


def _state(current: Settings, fields: list[form.Field] | None) -> newer_edits.State:
    inputs = {"yaml": Yaml(settings.SOURCE, current.text)} if fields is None else dict(_inputs(fields))
    return newer_edits.State(inputs, partial(history.authors_since, current.scope))


def _inputs(fields: list[form.Field]) -> Iterator[tuple[str, Text]]:
    for field in fields:
        if field.kind == "group":
            yield from _inputs(field.children)
        else:
            yield field.name, Text(dotted(field.path) or field.key, field.text)


def _preview(request: PageRequest, current: Settings) -> HttpResponse:
    """A form comes back with the answer, so that each error stands at its field."""
    posted, schema = request.POST.dict(), current.scope.layers.schemas.config
    typed = {name: str(text) for name, text in posted.items()}
    context: dict[str, Any] = {"verb": "Save and apply"}
    found, status = [], 200
    request.user.actor.require(Role.OPERATOR, "change a module's settings")
    try:
        newer_edits.refuse(request, _state(current, _fields(current, as_yaml="yaml" in typed)))
        values = form.read(schema, current.values, typed) if schema and "yaml" not in typed else typed.get("yaml", "")
        change = settings.changing(request.user.actor, current.scope.name, values=values, version=current.version)
        context["plan"] = change.preview()
    except Violations as violations:
        context["problem"], found, status = violations, violations.found, violations.status
    except newer_edits.NewerEdit as newer:
        context["problem"], status = newer, newer.status
        typed |= {name: texts[0] for name, texts in newer.fields.items()}
    if schema and "yaml" not in typed:
        context["fields"] = form.fields(schema, current.values, current.inherited, typed, found)
    return render(request, "modules/settings_answer.html", context, status=status)


@require_http_methods(["GET", "HEAD", "POST"])
def switch(request: PageRequest, name: str, switch: str) -> HttpResponse:
    if switch not in _SWITCHES:
        raise NotFound(f"There is nothing at {request.path}.")
    if request.method == "POST":
        return _apply(request, name)
    verb, parts = _SWITCHES[switch]
    change = settings.changing(request.user.actor, name, **parts)
    context = {"module": change.current.scope, "plan": change.preview(), "verb": f"{verb} {name}"}
    return render(request, "modules/switch.html", context)
