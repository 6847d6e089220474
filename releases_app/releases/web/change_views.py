"""The pages that preview a change to a release, and then request it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from project.accounts import scopes
from project.accounts.roles import Role
from project.clusters import access
from project.clusters.models import DEFAULT
from project.common import yaml
from project.common.errors import Invalid, Problem
from project.common.trees import Tree
from project.controls.changes import Change
from project.storage.transactions import writing
from project.web import authorship, newer_edits, typed_forms
from project.web.form_fields import Replacement, Yaml
from project.web.pages import PageRequest, go_to, number, plan_id
from releases_app.charts import ordering, sources
from releases_app.guards import checklist
from releases_app.helm import archives, store
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.releases import desired
from releases_app.releases.desired import Asked
from releases_app.releases.models import Release
from releases_app.releases.observed import neighbours, value_history
from releases_app.releases.observed.objects import ObjectName
from releases_app.releases.observed.revisions import Contents
from releases_app.releases.plan import chart_choice
from releases_app.releases.requests import UpgradeRequest
from releases_app.releases.service import changes, guards, queries
from releases_app.releases.web.views import render_tab

OFFERED_VERSIONS = 100

form_page = require_http_methods(["GET", "HEAD", "POST"])


def _submit(request: PageRequest, change: Callable[..., Change], release: ReleaseRef) -> HttpResponse:
    has_premises = change in (changes.installing, changes.upgrading, changes.uninstalling)
    overrides = checklist.overrides_in(request.POST) if has_premises else None
    asked = Asked(plan_id(request), request.POST.getlist("accept"), overrides)
    operation = change(request.user.actor, release, asked).submit()
    return go_to(request, typed_forms.keep(request, operation).get_absolute_url())


def _edited(request: PageRequest) -> Asked:
    form = request.POST
    return Asked(
        chart=form.get("chart", ""),
        version=form.get("version", ""),
        values=form.get("values"),
        take_ownership="take_ownership" in form,
        force_conflicts="force_conflicts" in form,
        no_hooks="no_hooks" in form,
        wait="no_wait" not in form,
        timeout=form.get("timeout", "").strip() or None,
        crds=form.get("crds"),
        description=form.get("description"),
    )


def _kept_version(chart: str, installed_name: str, installed_version: str) -> str:
    repository, _, name = chart.strip().partition("/")
    is_same = name and name == installed_name
    return (is_same and ordering.choose(sources.versions(repository, name), installed_version)) or ""


def _deployed(request: PageRequest, release: Release, history: list[Header]) -> Contents:
    return Contents.read(request.user.actor, release, store.last_deployed(history).revision, reveal=False)


def _state(release: Release, base: Contents) -> newer_edits.State:
    chart = base.record.chart_metadata
    fields = {
        "values": Yaml(desired.SOURCE, yaml.dump(base.values) if base.values else ""),
        "chart": Replacement("The chart", str(chart.get("name", ""))),
        "version": Replacement("The chart's version", str(chart.get("version", ""))),
    }
    return newer_edits.State(fields, partial(value_history.authors_since, release.ref))


def _edited_upgrade(request: PageRequest, release: Release, base: Contents) -> Asked:
    """The editor shows the installed version in an empty field, and no text for a release without values."""
    asked = _edited(request)
    version = asked.version.strip() or _kept_version(asked.chart, release.chart, release.chart_version)
    has_none = not base.values and not desired.parse_values(asked.values or "")
    return replace(asked, version=version, values={} if has_none else asked.values)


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
        return _submit(request, changes.installing, release)
    plan = changes.installing(actor, release, _edited(request)).preview()
    return render(request, "parts/plan_to_apply.html", {"plan": plan, "verb": "Install", "hidden": asdict(release)})


@form_page
@scopes.aware
def upgrade(request: PageRequest, **where: str) -> HttpResponse:
    actor, release, form = request.user.actor, queries.get(**where), request.POST
    actor.require(Role.OPERATOR, "upgrade a release")
    if "plan" in form:
        return _submit(request, changes.upgrading, release.ref)
    base = _deployed(request, release, history := release.ref.existing_history())
    state = _state(release, base)
    if request.method == "POST":
        newer_edits.refuse(request, state)
        plan = changes.upgrading(actor, release.ref, _edited_upgrade(request, release, base)).preview()
        if plan.from_revision != base.record.header.revision:  # one was deployed while the chart was rendered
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
            context["chart"] = chart_choice.source_of(UpgradeRequest.about(release.ref), history, base.record).chart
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
    desired.parse_values(request.POST.get("values", ""))
    return HttpResponse(status=204)


def _confirmed(
    request: PageRequest, where: dict[str, str], template: str, change: Callable[..., Change], **options: Any
) -> HttpResponse:
    """A change with nothing to edit: the page is its preview."""
    request.user.actor.require(Role.OPERATOR, "change a release")
    release = queries.get(**where)
    if request.method == "POST":
        return _submit(request, change, release.ref)
    plan = change(request.user.actor, release.ref, Asked(**options)).preview()
    return render(request, f"releases/{template}.html", {"release": release, "plan": plan, **options})


@form_page
@scopes.aware
def roll_back(request: PageRequest, **where: str) -> HttpResponse:
    revision, forces = number(request.GET.get("revision"), "revision"), "force_conflicts" in request.GET
    return _confirmed(request, where, "rollback", changes.rolling_back, revision=revision, force_conflicts=forces)


@form_page
@scopes.aware
def uninstall(request: PageRequest, **where: str) -> HttpResponse:
    return _confirmed(request, where, "uninstall", changes.uninstalling, keep_history="keep_history" in request.GET)


@form_page
@scopes.aware
def recover(request: PageRequest, **where: str) -> HttpResponse:
    return _confirmed(request, where, "recover", changes.recovering)


@form_page
@scopes.aware
def repair_record(request: PageRequest, **where: str) -> HttpResponse:
    return _confirmed(request, where, "repair_record", changes.repairing_record)


@form_page
@scopes.aware
def test(request: PageRequest, **where: str) -> HttpResponse:
    return _confirmed(request, where, "test", changes.testing)


@form_page
@scopes.aware
def repair_page(request: PageRequest, **where: str) -> HttpResponse:
    actor, release = request.user.actor, queries.get(**where)
    actor.require(Role.OPERATOR, "repair a release")
    if request.method == "POST":
        change = changes.repairing(actor, release.ref, Asked(plan_id(request), request.POST.getlist("accept")))
        return go_to(request, change.submit().get_absolute_url())

    def read() -> Tree:
        only = [_object_name(text) for text in request.GET.getlist("object")] or None
        return {"plan": changes.repairing(actor, release.ref, Asked(), only).preview()}

    return render_tab(request, "inspection/repair.html", release, read)


def _object_name(text: str) -> ObjectName:
    if len(parts := text.split("/", 3)) < 2:
        raise Invalid("`object` must be a kind and a name, such as Deployment/web.")
    return ObjectName(*parts)


@form_page
@scopes.aware
def guard_page(request: PageRequest, **where: str) -> HttpResponse:
    actor, release = request.user.actor, queries.get(**where)
    if request.method == "POST":
        actor.require(Role.ADMIN, "change a release's guard")
        with writing():
            newer_edits.refuse(request, _guard_state(release, neighbours.settings_of(release.ref)))
            guards.change(actor, release, request.POST.get("settings", ""))
        messages.success(request, "Saved. It holds from the next upgrade.")
        return go_to(request, request.path)
    guard = guards.describe(release)
    context = {"release": release, "guard": guard, "state": _guard_state(release, guard["settings"])}
    return render(request, "releases/guard.html", context)


def _guard_state(release: Release, text: str) -> newer_edits.State:
    return newer_edits.State({"settings": Yaml("The settings", text)}, authorship.audited(release.key, "release.guard"))
