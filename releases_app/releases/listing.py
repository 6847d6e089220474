"""The page that lists releases."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.clusters import access
from project.web.filters import filtered_by
from project.web.pages import PageRequest, page_of
from releases_app.releases import queries


@require_safe
@filtered_by("cluster", "namespace", "status", "health", "q", "sort")
@scopes.aware
def release_list(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("namespace", "status", "health", "q", "sort")}
    actor = request.user.actor
    chosen, clusters = request.GET.get("cluster", "").strip(), access.seen_by(actor)
    page = page_of(request, queries.search_for(actor, chosen or None, **filters))
    shown = [cluster for cluster in clusters if chosen in ("", cluster.name)]
    context = {
        "page": page,
        "releases": queries.complete(page.object_list),
        "filters": {**filters, "cluster": chosen},
        "cluster_names": [cluster.name for cluster in clusters] if len(clusters) > 1 else [],
        "clusters": shown,
        "is_read": any(cluster.listed_at for cluster in shown),
        "namespaces": queries.namespaces(actor),
        "may_change": actor.is_operator,
        "statuses": queries.STATUSES,
        "healths": queries.HEALTH_FILTERS,
    }
    return render(request, "releases/list.html", context)
