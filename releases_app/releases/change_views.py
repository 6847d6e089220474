"""The pages that preview a change to a release, and then request it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from project.accounts import scopes
from project.accounts.roles import Role
from project.clusters import access
from project.clusters.models import DEFAULT
from project.common import yaml
from project.common.errors import Problem
from project.operations import typed_forms
from project.web import newer_edits
from project.web.form_fields import Replacement, Yaml
from project.web.pages import PageRequest, go_to, number, plan_id
from releases_app.catalog import ordering, sources
from releases_app.helm import store
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import value_history
from releases_app.releases import archives, changes, queries, service, supplied
from releases_app.releases.contents import Contents
from releases_app.releases.models import Release
from releases_app.releases.options import Options
from releases_app.releases.upgrade import source_of
from releases_app.upgrades import checklist

OFFERED_VERSIONS = 100

form_page = require_http_methods(["GET", "HEAD", "POST"])


def _submit(request: PageRequest, change: Callable[..., service.Change], release: ReleaseRef) -> HttpResponse:
    given: dict[str, Any] = {}
    if change in (service.installing, service.upgrading, service.uninstalling):
        given["overrides"] = checklist.overrides_in(request.POST)
    if accepted := request.POST.getlist("accept"):
        given["accept_refusals"] = accepted
    operation = change(request.user.actor, release, plan=plan_id(request), **given).submit()
    return go_to(request, typed_forms.keep(request, operation).get_absolute_url())


def _edited(request: PageRequest) -> dict[str, Any]:
    form = request.POST
    how = Options(
        take_ownership="take_ownership" in form,
        force_conflicts="force_conflicts" in form,
        no_hooks="no_hooks" in form,
        wait="no_wait" not in form,
        timeout=form.get("timeout", "").strip() or None,
        crds=form.get("crds"),
        description=form.get("description"),
    )
    return {
        "values": form.get("values"),
        "chart": form.get("chart", ""),
        "version": form.get("version", ""),
        "how": how,
    }


def _kept_version(chart: str, installed_name: str, installed_version: str) -> str:
    repository, _, name = chart.strip().partition("/")
    is_same = name and name == installed_name
    return (is_same and ordering.choose(sources.versions(repository, name), installed_version)) or ""


def _deployed(request: PageRequest, release: Release, history: list[Header]) -> Contents:
    return Contents.read(request.user.actor, release, store.last_deployed(history).revision, reveal=False)


def _state(release: Release, base: Contents) -> newer_edits.State:
    chart = base.record.chart_metadata
    fields = {
        "values": Yaml(supplied.SOURCE, yaml.dump(base.values) if base.values else ""),
        "chart": Replacement("The chart", str(chart.get("name", ""))),
        "version": Replacement("The chart's version", str(chart.get("version", ""))),
    }
    return newer_edits.State(fields, partial(value_history.authors_since, release.ref))


def _edited_upgrade(request: PageRequest, release: Release, base: Contents) -> dict[str, Any]:
    """The editor shows the installed version in an empty field, and no text for a release without values."""
    edited = _edited(request)
    edited["version"] = edited["version"].strip() or _kept_version(
        edited["chart"], release.chart, release.chart_version
    )
    if not base.values and not supplied.parse(edited["values"] or ""):
        edited["values"] = {}
    return edited


@form_page
@scopes.aware
def install(request: PageRequest) -> HttpResponse:
    actor = request.user.actor
    actor.require(Role.OPERATOR, "install a release")
    if request.method != "POST":
        chart = request.GET.get("chart", "")
        context = {
            "clusters": access.seen_by(actor),
            "namespaces": queries.namespaces(actor),
            "suggested_name": chart.rpartition("/")[2].lower(),
            **_about(request, chart, request.GET.get("version", "")),
        }
        return render(request, "releases/install.html", context)
    form = request.POST
    release = ReleaseRef.new(form.get("cluster", DEFAULT), form.get("namespace", ""), form.get("name", ""))
    if "plan" in form:
        return _submit(request, service.installing, release)
    plan = service.installing(actor, release, **_edited(request)).preview()
    return render(
        request, "parts/plan_to_apply.html", {"plan": plan, "verb": "Install", "hidden": changes.address(release)}
    )


@form_page
@scopes.aware
def upgrade(request: PageRequest, **where: str) -> HttpResponse:
    actor, release, form = request.user.actor, queries.get(**where), request.POST
    actor.require(Role.OPERATOR, "upgrade a release")
    if "plan" in form:
        return _submit(request, service.upgrading, release.ref)
    base = _deployed(request, release, history := release.ref.existing_history())
    state = _state(release, base)
    if request.method == "POST":
        newer_edits.refuse(request, state)
        plan = service.upgrading(actor, release.ref, **_edited_upgrade(request, release, base)).preview()
        if plan["from_revision"] != base.record.header.revision:  # one was deployed while the chart was rendered
            newer_edits.refuse(request, _state(release, _deployed(request, release, release.ref.existing_history())))
        return render(request, "parts/plan_to_apply.html", {"plan": plan, "verb": "Upgrade"})
    context = {
        "release": release,
        "state": state,
        "values": state.fields["values"].value,
        "revision": base.record.header.revision,
        "can_conflict": base.record.is_server_side,
        "offered": [f"{repository}/{release.chart}" for repository in sources.offering(release.chart)],
        "versions": sources.versions(release.repository, release.chart)[:OFFERED_VERSIONS],
    }
    if chart := request.GET.get("chart", ""):
        context |= _about(request, chart, request.GET.get("version", ""))
    else:
        with suppress(Problem):  # a preview says why there is no chart
            context["chart"] = source_of({**changes.address(release.ref), "archive": ""}, history, base.record).chart
    return render(request, "releases/upgrade.html", context)


@require_safe
@scopes.aware
def chart_about(request: PageRequest) -> HttpResponse:
    """What is shown beside the editor, once another chart or version is chosen."""
    chart = request.GET.get("chart", "").strip() or request.GET.get("recorded", "")
    name, _, installed = request.GET.get("installed", "").partition(" ")
    version = request.GET.get("version", "").strip() or _kept_version(chart, name, installed)
    return render(request, "releases/about.html", _about(request, chart, version))


def _about(request: PageRequest, chart: str, version: str) -> dict[str, Any]:
    context: dict[str, Any] = {"chosen": chart, "version": version}
    if not chart or "://" in chart:  # a mere link must not make the server fetch an address
        return context
    try:
        context["chart"] = archives.find(sources.fetch(request.user.actor, chart, version).digest)
    except Problem as problem:
        context["problem"] = problem
    repository, _, name = chart.strip().partition("/")
    return {**context, "versions": sources.versions(repository, name)[:OFFERED_VERSIONS]}


@require_POST
@scopes.aware
def check_values(request: PageRequest) -> HttpResponse:
    """The editor asks while someone types. A mistake comes back as a problem, with its line and column."""
    request.user.actor.require(Role.OPERATOR, "edit values")
    supplied.parse(request.POST.get("values", ""))
    return HttpResponse(status=204)


def _confirmed(
    request: PageRequest, where: dict[str, str], template: str, change: Callable[..., service.Change], **options: Any
) -> HttpResponse:
    """A change with nothing to edit: the page is its preview."""
    release = queries.get(**where)
    if request.method == "POST":
        return _submit(request, change, release.ref)
    plan = change(request.user.actor, release.ref, **options).preview()
    return render(request, f"releases/{template}.html", {"release": release, "plan": plan, **options})


@form_page
@scopes.aware
def roll_back(request: PageRequest, **where: str) -> HttpResponse:
    options = {
        "revision": number(request.GET.get("revision"), "revision"),
        "force_conflicts": "force_conflicts" in request.GET,
    }
    return _confirmed(request, where, "rollback", service.rolling_back, **options)


@form_page
@scopes.aware
def uninstall(request: PageRequest, **where: str) -> HttpResponse:
    return _confirmed(request, where, "uninstall", service.uninstalling, keep_history="keep_history" in request.GET)


@form_page
@scopes.aware
def recover(request: PageRequest, **where: str) -> HttpResponse:
    return _confirmed(request, where, "recover", service.recovering)


@form_page
@scopes.aware
def test(request: PageRequest, **where: str) -> HttpResponse:
    return _confirmed(request, where, "test", service.testing)
