from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.clusters.models import Cluster
from project.common.errors import Invalid, Problem, require_choice
from project.common.trees import Tree
from project.web.filters import filtered_by
from project.web.pages import ROWS_PER_PAGE, PageRequest
from releases_app.fleet import comparison
from releases_app.fleet.table import Table
from releases_app.releases.service import queries

# The more clusters, the fewer rows, so that a page is as quick to draw and to refresh.
CELLS_PER_PAGE, FEWEST_ROWS = 1000, 10


@require_safe
@filtered_by("q", "namespace", "labels", "odd")
@scopes.aware
def fleet_page(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "").strip() for name in ("q", "namespace", "labels", "odd")}
    require_choice("odd", filters["odd"], ("true",))
    actor, is_odd = request.user.actor, bool(filters["odd"])
    table = Table(actor, labels=filters["labels"], namespace=filters["namespace"], q=filters["q"], odd=is_odd)
    length = max(FEWEST_ROWS, min(ROWS_PER_PAGE, CELLS_PER_PAGE // (len(table.clusters) or 1)))
    page = Paginator(table.names, length).get_page(request.GET.get("page"))
    context = {
        "page": page,
        "rows": table.rows(list(page)),
        "columns": [(cluster, _narrowing(cluster, filters["labels"])) for cluster in table.clusters],
        "filters": filters,
        "is_filtered": any(filters.values()),
        "labels": sorted({"=".join(pair) for cluster in table.reached for pair in cluster.labels.items()}),
        "namespaces": queries.namespaces(actor),
    }
    return render(request, "fleet/table.html", context)


def _narrowing(cluster: Cluster, chosen: str) -> list[tuple[str, str]]:
    """Each of its labels, with the filter that adds it to the chosen ones."""
    labels = sorted(map("=".join, cluster.labels.items()))
    return [(label, ",".join(sorted({*chosen.split(","), label} - {""}))) for label in labels]


@require_safe
@scopes.aware
def compare_page(request: PageRequest) -> HttpResponse:
    """The fleet's form sends `pick` for each ticked cell. A failure is shown inside the page, beside its form."""
    picked = request.GET.getlist("pick")
    if len(picked) in (1, 2):
        return redirect(f"{reverse('fleet-compare')}?{urlencode(dict(zip('ab', picked, strict=False)), safe='/')}")
    actor, typed = request.user.actor, {name: request.GET.get(name, "").strip() for name in "ab"}
    context: Tree = {**typed}
    status = 200
    try:
        if picked:
            raise Invalid(f"You picked {len(picked)} releases. Go back and pick two, or name them here.")
        if releases := [comparison.named(actor, text, name) for name, text in typed.items() if text]:
            context |= {"releases": releases, "suggestions": comparison.suggestions(actor, releases[0])}
        if len(releases) == 2:
            context["diff"] = comparison.compare(*releases)
    except Problem as problem:
        context["problem"], status = problem, problem.status if problem.status < 500 else 200
    return render(request, "fleet/compare.html", context, status=status)
