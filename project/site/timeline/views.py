from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from project.accounts import scopes
from project.accounts.roles import Role
from project.clusters import access
from project.common.errors import Invalid
from project.operations import queries as operations
from project.operations.models import Operation
from project.site import target_links
from project.site.timeline import drawing
from project.timeline import kinds, queries, reverting
from project.timeline.kinds import Asked
from project.web.filters import filtered_by
from project.web.pages import PageRequest, go_to, page_of, plan_id
from releases_app.guards import checklist

_PERIODS = ("15m", "1h", "6h", "1d", "7d")


@require_safe
@filtered_by(*queries.FILTERS)
@scopes.aware
def timeline(request: PageRequest) -> HttpResponse:
    actor = request.user.actor
    filters = queries.Filters(**{name: request.GET.get(name, "") for name in queries.FILTERS})
    context = {
        "filters": filters,
        "is_filtered": filters != queries.Filters(),
        "periods": _PERIODS,
        "kinds": sorted(kinds.ALL.values(), key=lambda kind: kind.label),
        "clusters": [cluster.name for cluster in access.seen_by(actor)],
    }
    try:
        page = page_of(request, queries.search(actor, filters))
    except Invalid as problem:  # beside the form, since a filter is wrong while it is half typed
        return render(request, "timeline/list.html", context | {"problem": problem}, status=problem.status)
    page.object_list = entries = queries.completed(page)
    picture = drawing.of(entries, reaches_now=page.number == 1 and not filters.until.strip())
    return render(request, "timeline/list.html", context | {"page": page, "picture": picture})


@require_safe
@scopes.aware
def change_page(request: PageRequest, entry_id: int) -> HttpResponse:
    actor = request.user.actor
    queries.add_diffs(actor, [entry := queries.get_for(actor, entry_id)])
    later = [] if entry.obstacle else reverting.also_undone(actor, entry)
    operation = operations.within_reach(Operation.objects.filter(id=entry.operation_id or 0).only("id"), actor).first()
    context = {
        "entry": entry,
        "later": later,
        "target_url": target_links.of([entry.target]).get(entry.target),
        "operation_url": operation and operation.get_absolute_url(),
    }
    return render(request, "timeline/detail.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@scopes.aware
def revert(request: PageRequest, entry_id: int) -> HttpResponse:
    actor, form = request.user.actor, request.POST
    actor.require(Role.OPERATOR, "revert a change")
    entry = queries.get_for(actor, entry_id)
    if request.method == "POST":
        overrides, asks = checklist.overrides_in(form) or None, "ask_about_losses" in form
        asked = Asked(plan_id(request), overrides, form.getlist("accept"), ask_about_losses=asks)
        return go_to(request, reverting.reverting(actor, entry_id, asked).submit().get_absolute_url())
    kind, forces = kinds.named(entry.kind), "force_conflicts" in request.GET
    change = reverting.reverting(actor, entry_id, Asked(force_conflicts=forces or None))
    context = {"entry": entry, "kind": kind, "title": change.title, "force_conflicts": forces, "verb": "Revert"}
    context["destroys"] = change.kind.removes_its_page
    return render(request, "timeline/revert.html", context | kind.preview(change))
