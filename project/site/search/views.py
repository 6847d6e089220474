from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.site.search import service
from project.site.search.sources import SOURCES
from project.web.filters import filtered_by
from project.web.pages import PageRequest


@require_safe
@filtered_by("q", "kind")
@scopes.aware
def search_page(request: PageRequest) -> HttpResponse:
    hits = service.search(request.user.actor, request.GET.get("q", ""), request.GET.get("kind", ""))
    return render(request, "search/page.html", {"hits": hits, "kinds": list(SOURCES)})
