"""The pages of stacks."""

from collections import defaultdict
from collections.abc import Sequence

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.operations import limits
from project.operations import queries as operations
from project.operations.models import Operation
from project.web.filters import filtered_by, matching
from project.web.pages import PageRequest, page_of
from releases_app.stacks.observed import sync
from releases_app.stacks.service import queries
from releases_app.stacks.service.queries import Declared

RECENT_ROLLOUTS = 8


@require_safe
@filtered_by("q")
@scopes.aware
def stack_list(request: PageRequest) -> HttpResponse:
    actor = request.user.actor
    context = {
        "page": page_of(request, queries.search(actor, request.GET.get("q", ""))),
        "operations": _recent(request, kind="stack.rollout"),
    }
    return render(request, "stacks/list.html", context)


@require_safe
@filtered_by("q")
@scopes.aware
def stack_page(request: PageRequest, name: str) -> HttpResponse:
    standing = queries.get(request.user.actor, name)
    clusters = [cluster for stage in standing.stack.stages for cluster in stage["clusters"]]
    page = page_of(request, _by_release(matching(request, standing.releases, lambda each: str(each.member.ref))))
    astray = [each for each in _worst_first(standing.releases) if each.state in (sync.OUT_OF_SYNC, sync.UNKNOWN)]
    context = {
        "standing": standing,
        "stack": standing.stack,
        "astray": astray[: queries.MOST_EXPLAINED],
        "more_astray": len(astray[queries.MOST_EXPLAINED :]),
        "clusters": clusters,
        "page": page,
        "rows": [(label, [cells.get(cluster) for cluster in clusters]) for label, cells in page],
        "operations": _recent(request, target=standing.stack.target.key),
        "is_busy": Operation.objects.on(standing.stack.target.key).exists(),
    }
    return render(request, "stacks/detail.html", context)


def _worst_first(releases: Sequence[Declared]) -> list[Declared]:
    return sorted(releases, key=lambda each: -sync.STATES.index(each.state))


def _by_release(releases: Sequence[Declared]) -> list[tuple[str, dict[str, Declared]]]:
    rows: dict[str, dict[str, Declared]] = defaultdict(dict)
    for each in _worst_first(releases):
        rows[str(each.member.ref)][each.member.cluster_id] = each
    return list(rows.items())


def _recent(request: PageRequest, **filters: str) -> list[Operation]:
    found = operations.within_reach(operations.search(**filters), actor := request.user.actor)
    return [limits.shown_to(actor, each) for each in found[:RECENT_ROLLOUTS]]
