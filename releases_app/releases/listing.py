"""The page that lists releases."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.clusters.models import DEFAULT
from project.web.pages import PageRequest, page_of
from releases_app.releases import queries


@require_safe
def release_list(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("namespace", "status", "q")}
    everything = queries.search(DEFAULT)
    context = {
        "page": page_of(request, queries.search(DEFAULT, **filters)),
        "filters": filters,
        "namespaces": everything.order_by("namespace").values_list("namespace", flat=True).distinct(),
        "statuses": queries.STATUSES,
    }
    return render(request, "releases/list.html", context)
