from collections.abc import Callable
from operator import attrgetter
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from project.accounts.roles import Role
from project.common import yaml
from project.common.errors import Problem
from project.operations import service as operations
from project.web.pages import PageRequest, go_to, number, page_of, plan_id
from releases_app.helm import store
from releases_app.releases import queries, service
from releases_app.releases.contents import Contents
from releases_app.releases.listing import release_list as release_list
from releases_app.releases.models import Release

RECENT_OPERATIONS = 8
DRAWN_REVISIONS = 30


def _page(request: PageRequest, template: str, release: Release, **context: Any) -> HttpResponse:
    return render(request, f"releases/{template}.html", {"release": release, **context})


@require_safe
def release_page(request: PageRequest, **where: str) -> HttpResponse:
    release = queries.get(**where)
    context: dict[str, Any] = {
        "page": page_of(request, release.history),
        "drawn": list(release.history[:DRAWN_REVISIONS])[::-1],
        "operations": operations.search(target=release.ref.key)[:RECENT_OPERATIONS],
    }
    try:
        contents = Contents.read(request.user.actor, release, None, reveal=False)
        context |= {"resources": contents.resources, "notes": contents.notes}
    except Problem as problem:  # the history is still worth showing
        context["problem"] = problem
    return _page(request, "detail", release, **context)


def _revision_page(
    request: PageRequest, where: dict[str, str], text_of: Callable[[Contents], str], **wording: str
) -> HttpResponse:
    release, revision = queries.get(**where), number(request.GET.get("revision"), "revision")
    contents = Contents.read(request.user.actor, release, revision, reveal="reveal" in request.GET)
    shown = {"text": text_of(contents), "revision": contents.record.header.revision, "revealed": contents.revealed}
    return _page(request, "revision", release, **shown, **wording)


def _values_text(contents: Contents) -> str:
    return yaml.dump(values) if (values := contents.values) else ""


@require_safe
def values_page(request: PageRequest, **where: str) -> HttpResponse:
    if_none = "No values were supplied, so the chart's defaults apply."
    return _revision_page(request, where, _values_text, heading="Supplied values", if_none=if_none)


@require_safe
def manifest_page(request: PageRequest, **where: str) -> HttpResponse:
    return _revision_page(request, where, attrgetter("manifest"), heading="Manifest", if_none="It has no objects.")


@require_http_methods(["GET", "HEAD", "POST"])
def upgrade(request: PageRequest, **where: str) -> HttpResponse:
    actor, release, form = request.user.actor, queries.get(**where), request.POST
    actor.require(Role.OPERATOR, "upgrade a release")
    if "plan" in form:
        return go_to(request, service.upgrading(actor, release.ref, plan=plan_id(request)).submit().get_absolute_url())
    if request.method == "POST":
        chart, version = form.get("chart", ""), form.get("version", "")
        plan = service.upgrading(actor, release.ref, values=form.get("values"), chart=chart, version=version).preview()
        if (opened_at := form.get("revision")) != str(plan["from_revision"]):
            moved_on = f"The editor was filled from revision {opened_at}, and {plan['from_revision']} is deployed now."
            plan["notes"].insert(0, f"{moved_on} Check that you undo nobody's change.")
        return render(request, "parts/plan_to_apply.html", {"plan": plan, "verb": "Upgrade"})
    base = store.last_deployed(release.ref.existing_history()).revision
    values = _values_text(Contents.read(actor, release, base, reveal=False))
    return _page(request, "upgrade", release, values=values, revision=base)


@require_http_methods(["GET", "HEAD", "POST"])
def roll_back(request: PageRequest, **where: str) -> HttpResponse:
    actor, release = request.user.actor, queries.get(**where)
    if request.method == "POST":
        change = service.rolling_back(actor, release.ref, plan=plan_id(request))
        return go_to(request, change.submit().get_absolute_url())
    change = service.rolling_back(actor, release.ref, revision=number(request.GET.get("revision"), "revision"))
    return _page(request, "rollback", release, plan=change.preview())
