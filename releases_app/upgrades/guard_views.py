from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from project.accounts import scopes
from project.common.errors import Invalid
from project.web.pages import PageRequest
from releases_app.releases import queries
from releases_app.upgrades import guards


@require_http_methods(["GET", "HEAD", "POST"])
@scopes.aware
def guard_page(request: PageRequest, **where: str) -> HttpResponse:
    release, problem = queries.get(**where), None
    if request.method == "POST":
        try:
            guards.change(request.user.actor, release, request.POST.get("settings", ""))
        except Invalid as refusal:
            problem = refusal
        else:
            messages.success(request, "Saved. It holds from the next upgrade.")
            return redirect(request.path)
    guard = guards.describe(release)
    context = {
        "release": release,
        "guard": guard,
        "problem": problem,
        "text": request.POST.get("settings", guard["settings"]),
    }
    return render(request, "releases/guard.html", context, status=problem.status if problem else 200)
