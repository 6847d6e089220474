from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from modules_app import hook_errors, service, value_history
from modules_app.lifecycle import places
from project.web.filters import filtered_by
from project.web.pages import PageRequest, page_of
from releases_app.releases.models import Release


@require_safe
@filtered_by("module", "q", "sort")
def error_list(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("module", "q", "sort")}
    context = {"page": page_of(request, hook_errors.search(**filters)), "owners": hook_errors.owners()}
    return render(request, "hooks/errors.html", context)


@require_safe
@filtered_by("q")
def changes_page(request: PageRequest, name: str) -> HttpResponse:
    module = service.section(name)
    context = {
        "module": module,
        "page": page_of(request, value_history.edits(module, request.GET.get("q", ""))),
        "release": Release.objects.filter(cluster=places.CLUSTER, namespace=places.namespace(), name=name).first(),
    }
    return render(request, "modules/changes.html", context)
