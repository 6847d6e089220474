from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from project.notifications import endpoints
from project.notifications.models import Endpoint, Event
from project.storage.transactions import writing
from project.web import authorship, newer_edits
from project.web.filters import filtered_by, matching
from project.web.form_fields import Checkbox, Checkboxes, Credential
from project.web.pages import PageRequest, go_to, page_of, posted


@require_http_methods(["GET", "HEAD", "POST"])
@filtered_by("q")
def endpoint_list(request: PageRequest) -> HttpResponse:
    actor, form = request.user.actor, request.POST
    if request.method == "POST":
        name, url, typed_key = posted(request, "name", "url", "key")
        endpoint, key = endpoints.create(actor, name, url, typed_key, form.getlist("events"))
        if not key:
            return go_to(request, reverse("notification", args=[endpoint.name]))
        # In this answer itself, since a message would keep the key in a cookie or the session.
        if "HX-Request" in request.headers:
            headers = {"HX-Retarget": "#endpoint-form", "HX-Reswap": "outerHTML"}
            response = render(request, "notifications/key.html", {"endpoint": endpoint, "key": key})
            return HttpResponse(response.content, headers=headers)
        return render(request, "notifications/added.html", {"endpoint": endpoint, "key": key})
    context = {
        "endpoints": matching(request, endpoints.listed(actor), lambda each: each.name),
        "page": page_of(request, endpoints.deliveries(actor)),
        "events": Event.choices,
        "chosen": endpoints.USUAL_EVENTS,
    }
    return render(request, "notifications/list.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def endpoint_page(request: PageRequest, name: str) -> HttpResponse:
    actor, form = request.user.actor, request.POST
    if request.method == "POST":
        url, key = (text.strip() or None for text in posted(request, "url", "key"))
        with writing():
            newer_edits.refuse(request, _state(endpoints.get(actor, name)))
            endpoints.change(actor, name, url, key, form.getlist("events"), "enabled" in form)
        messages.success(request, "Saved.")
        return go_to(request, reverse("notification", args=[name]))
    endpoint = endpoints.get(actor, name)
    context = {
        "endpoint": endpoint,
        "page": page_of(request, endpoints.deliveries(actor, name)),
        "events": Event.choices,
        "chosen": endpoint.events,
        "state": _state(endpoint),
    }
    return render(request, "notifications/detail.html", context)


def _state(endpoint: Endpoint) -> newer_edits.State:
    fields = {
        "url": Credential("URL", endpoint.url),
        "key": Credential("Signing key", endpoint.key),
        "events": Checkboxes("What to send", endpoint.events),
        "enabled": Checkbox("Turned on", endpoint.enabled),
    }
    authors = authorship.audited(f"notification:{endpoint.name}", "notification.change", "notification.create")
    return newer_edits.State(fields, authors)


@require_POST
def send_test(request: PageRequest, name: str) -> HttpResponse:
    endpoints.send_test(request.user.actor, name)
    return redirect("notification", name)


@require_POST
def delete(request: PageRequest, name: str) -> HttpResponse:
    endpoints.delete(request.user.actor, name)
    messages.success(request, f"Deleted {name}.")
    return redirect("notifications")
