from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.operations import service as operations
from project.web.filters import filtered_by
from project.web.pages import PageRequest, page_of
from releases_app.dogus import queries
from releases_app.dogus.models import State

RECENT_OPERATIONS = 8


@require_safe
@filtered_by("namespace", "state", "q")
@scopes.aware
def dogu_list(request: PageRequest) -> HttpResponse:
    filters = {field: request.GET.get(field, "") for field in ("namespace", "state", "q")}
    page = page_of(request, scopes.narrow(queries.search(**filters), request.user.actor, cluster=None))
    context = {
        "page": page,
        "rows": [(dogu, queries.newer_versions(dogu)) for dogu in page],
        "filters": filters,
        "namespaces": [each for each in queries.namespaces() if request.user.actor.reaches(scopes.HOME_CLUSTER, each)],
        "states": State.values,
    }
    return render(request, "dogus/list.html", context)


@require_safe
@scopes.aware
def dogu_page(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    dogu = queries.get(namespace, name)
    context = {
        "dogu": dogu,
        "newer": queries.newer_versions(dogu),
        "relations": queries.relations(dogu),
        "operations": operations.search(target=dogu.key)[:RECENT_OPERATIONS],
    }
    return render(request, "dogus/detail.html", context)
