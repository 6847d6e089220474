from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.web.pages import PageRequest
from releases_app.dependencies import service


@require_safe
@scopes.aware
def dependencies_page(request: PageRequest) -> HttpResponse:
    sections = [
        {
            "graph": graph,
            "rows": [(node, graph.url_of(node)) for node in graph.nodes if node.is_installed],
            "boxes": [
                (box, *graph.place_of(box.node.name), graph.url_of(box.node))
                for box in (graph.drawing.boxes if graph.drawing else ())
            ],
        }
        for graph in service.graphs(actor=request.user.actor)
    ]
    return render(request, "dependencies/page.html", {"sections": sections})
