from collections.abc import Callable
from operator import attrgetter
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.common import yaml
from project.common.errors import Problem
from project.common.trees import Tree
from project.operations import limits
from project.operations import service as operations
from project.operations.models import Operation
from project.web.pages import PageRequest, number, page_of
from releases_app.releases import queries, tabs, uninstall
from releases_app.releases.change_views import roll_back as roll_back
from releases_app.releases.change_views import upgrade as upgrade
from releases_app.releases.contents import Contents
from releases_app.releases.listing import release_list as release_list
from releases_app.releases.models import Release

RECENT_OPERATIONS = 8
DRAWN_REVISIONS = 30


@require_safe
@scopes.aware
def release_page(request: PageRequest, **where: str) -> HttpResponse:
    release = queries.get(**where)
    context: dict[str, Any] = {
        "page": page_of(request, release.history),
        "drawn": list(release.history[:DRAWN_REVISIONS])[::-1],
        "operations": [
            limits.shown_to(request.user.actor, each)
            for each in operations.search(target=release.ref.key)[:RECENT_OPERATIONS]
        ],
    }
    if release.held:
        context["gated"] = next((each for each in context["operations"] if _has_made(each, release)), None)
    context["is_ours"] = release.is_locked and any(_is_writing(each, release) for each in context["operations"])
    try:
        contents = Contents.read(request.user.actor, release, None, reveal=False)
        context |= {"resources": contents.resources, "notes": contents.notes}
        context["has_tests"] = bool(contents.record.tests)
    except Problem as problem:  # the history is still worth showing
        context["problem"] = problem
    return render(request, "releases/detail.html", {"release": release, **context})


def _revision_page(
    request: PageRequest, where: dict[str, str], text_of: Callable[[Contents], str], **wording: str
) -> HttpResponse:
    release, revision = queries.get(**where), number(request.GET.get("revision"), "revision")

    def read() -> Tree:
        contents = Contents.read(request.user.actor, release, revision, reveal="reveal" in request.GET)
        return {"text": text_of(contents), "revision": contents.record.header.revision, "revealed": contents.revealed}

    return tabs.render_tab(
        request, "releases/revision.html", release, read, revision=revision or release.revision, **wording
    )


def _values_text(contents: Contents) -> str:
    return yaml.dump(values) if (values := contents.values) else ""


@require_safe
@scopes.aware
def values_page(request: PageRequest, **where: str) -> HttpResponse:
    if_none = "No values were supplied, so the chart's defaults apply."
    return _revision_page(
        request, where, _values_text, heading="Supplied values", other="computed-values", if_none=if_none
    )


@require_safe
@scopes.aware
def manifest_page(request: PageRequest, **where: str) -> HttpResponse:
    return _revision_page(request, where, attrgetter("manifest"), heading="Manifest", if_none="It has no objects.")


def _is_writing(operation: Operation, release: Release) -> bool:
    """Then there is nothing to recover: it unlocks what it locked."""
    if release.status == "uninstalling":
        return operation.kind == uninstall.KIND.name and operation.needs_cleanup and not operation.is_finished
    return _has_made(operation, release) and not operation.is_finished


def _has_made(operation: Operation, release: Release) -> bool:
    """A rollback leaves no stamp."""
    return operation.uid.hex == release.writer if release.writer else operation.memo.get("revision") == release.revision
