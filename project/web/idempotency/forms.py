"""A form that is sent twice, as by a double click, acts once.

Django masks the CSRF token anew for each page that it renders, so the token and what was typed serve as the key.
"""

from collections.abc import Callable
from typing import cast

from django.contrib import messages
from django.contrib.messages.storage.base import Message
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from project.common.errors import Conflict
from project.common.trees import Tree, digest
from project.storage import keys
from project.web import errors
from project.web.idempotency.models import KeyedRequest
from project.web.idempotency.once import Attempt, Overtaken
from project.web.pages import go_to

SENT_ALREADY = "That form was sent already, so nothing more was done. A secret is shown only once."


class OnceMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not (attempt := _attempt(request)):
            return self._get_response(request)
        if first := attempt.other():
            return _repeated(request, first)
        with attempt.running():
            response = self._get_response(request)
        if not attempt.has_changed:  # a preview, or a refusal whose cause may be the first attempt's change
            return _repeated(request, first) if (first := attempt.other()) else response
        if response.status_code >= 400:
            attempt.free_key()
        else:
            attempt.finish(response.status_code, _kept(request, response))
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        is_second = isinstance(exception, Overtaken) and not errors.is_api(request)
        return errors.respond(request, Conflict(SENT_ALREADY)) if is_second else None


def _attempt(request: HttpRequest) -> Attempt | None:
    if request.method != "POST" or errors.is_api(request) or request.path == reverse("login"):
        return None
    if not request.user.is_authenticated or "csrfmiddlewaretoken" not in request.POST:
        return None
    files = [(file.name, file.size) for name in request.FILES for file in request.FILES.getlist(name)]
    # With a secret, since the form may hold a password.
    key = digest(keys.derive("forms").hex(), request.user.pk, request.path, sorted(request.POST.lists()), files)
    return Attempt(key, fingerprint="form")


def _repeated(request: HttpRequest, first: KeyedRequest) -> HttpResponse:
    _unsent(request).clear()
    if not first.answer.get("to"):
        messages.warning(request, SENT_ALREADY)
    for level, text in first.answer.get("said", ()):
        messages.add_message(request, level, text)
    page = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(page, {request.get_host()})
    return go_to(request, first.answer.get("to") or (page if is_ours else reverse("overview")))


def _kept(request: HttpRequest, response: HttpResponse) -> Tree:
    """Where it leads and what it says there. A page is not kept, since it may show a secret."""
    said = [(message.level, str(message)) for message in _unsent(request)]
    return {"to": response.get("HX-Redirect") or response.get("Location"), "said": said}


def _unsent(request: HttpRequest) -> list[Message]:
    """Django has no public way to these that leaves them unread."""
    return cast(list[Message], vars(messages.get_messages(request))["_queued_messages"])
