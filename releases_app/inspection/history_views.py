from django.http import HttpResponse
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.common.trees import Tree
from project.web.filters import filtered_by
from project.web.pages import PageRequest, page_of
from releases_app.inspection import value_history
from releases_app.releases import queries, tabs


@require_safe
@filtered_by("q")
@scopes.aware
def changes_page(request: PageRequest, **where: str) -> HttpResponse:
    release = queries.get(**where)

    def read() -> Tree:
        return {"page": page_of(request, value_history.edits(release.ref, request.GET.get("q", "")))}

    return tabs.render_tab(request, "inspection/changes.html", release, read)
