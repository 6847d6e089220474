from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from project.accounts import scopes
from project.accounts.roles import Role
from project.storage.transactions import writing
from project.web import authorship, newer_edits
from project.web.form_fields import Yaml
from project.web.pages import PageRequest, go_to
from releases_app.releases import queries
from releases_app.releases.models import Release
from releases_app.upgrades import guards, neighbours


@require_http_methods(["GET", "HEAD", "POST"])
@scopes.aware
def guard_page(request: PageRequest, **where: str) -> HttpResponse:
    actor, release = request.user.actor, queries.get(**where)
    if request.method == "POST":
        actor.require(Role.ADMIN, "change a release's guard")
        with writing():
            newer_edits.refuse(request, _state(release, neighbours.settings_of(release.ref)))
            guards.change(actor, release, request.POST.get("settings", ""))
        messages.success(request, "Saved. It holds from the next upgrade.")
        return go_to(request, request.path)
    guard = guards.describe(release)
    context = {"release": release, "guard": guard, "state": _state(release, guard["settings"])}
    return render(request, "releases/guard.html", context)


def _state(release: Release, text: str) -> newer_edits.State:
    return newer_edits.State({"settings": Yaml("The settings", text)}, authorship.audited(release.key, "release.guard"))
