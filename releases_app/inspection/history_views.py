from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.web.pages import PageRequest, page_of
from releases_app.inspection import value_history
from releases_app.releases import queries


@require_safe
@scopes.aware
def changes_page(request: PageRequest, **where: str) -> HttpResponse:
    release = queries.get(**where)
    page = page_of(request, value_history.edits(release.ref, request.GET.get("q", "")))
    return render(request, "inspection/changes.html", {"release": release, "page": page})
