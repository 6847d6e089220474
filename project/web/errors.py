"""A failure as its reader wants it: a problem document for the API, a fragment for htmx, a page otherwise."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.log import log_response

from project.common.errors import BadRequest, Forbidden, Internal, NotFound, Problem, TooLarge, Unauthenticated
from project.common.headlines import headline

PROBLEM_JSON = "application/problem+json"


def fields(problem: Problem, path: str) -> dict[str, Any]:
    return {
        "type": f"urn:quarterdeck:problem:{problem.code}",
        "title": problem.title,
        "status": problem.status,
        "detail": str(problem),
        "instance": path,
        **({} if problem.field is None else {"errors": [{"field": problem.field, "message": str(problem)}]}),
    }


def document(request: HttpRequest, problem: Problem, **extra: Any) -> HttpResponse:
    body = {**fields(problem, request.path), **extra}
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(problem, Unauthenticated) else {}
    response = JsonResponse(body, status=problem.status, content_type=PROBLEM_JSON, headers=headers)
    return _logged(request, problem, response)


def _logged(request: HttpRequest, problem: Problem, response: HttpResponse) -> HttpResponse:
    """In place of Django's line, which names no cause. It logs a 500 itself, with the traceback."""
    vars(response)["problem"] = problem  # for the audit log
    if problem.status > 500:
        details = (request.method, request.path, problem.status, headline(str(problem)))
        log_response("%s %s answered %d: %s", *details, response=response, request=request)
    return response


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def respond(request: HttpRequest, problem: Problem) -> HttpResponse:
    return document(request, problem) if is_api(request) else _logged(request, problem, _page(request, problem))


def _page(request: HttpRequest, problem: Problem) -> HttpResponse:
    if "HX-Request" in request.headers:
        return render(request, "parts/problem.html", {"problem": problem}, status=problem.status)
    if problem.status != 500 and hasattr(request, "user") and request.user.is_authenticated:
        return render(request, "problem.html", {"problem": problem}, status=problem.status)
    # Without the request, so that it needs neither a session nor the database.
    return HttpResponse(render_to_string("problem_alone.html", {"problem": problem}), status=problem.status)


def body_too_large() -> Problem:
    return TooLarge(f"The request is over the limit of {settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20} MiB.")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return respond(request, BadRequest("The request is malformed."))


def not_found(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    return respond(request, NotFound(f"There is nothing at {request.path}."))


def server_error(request: HttpRequest) -> HttpResponse:
    return respond(request, Internal("Quarterdeck's log has the details."))


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = "Reload the page and try again. Behind a TLS proxy, set QUARTERDECK_BEHIND_TLS_PROXY=true."
    return respond(request, Forbidden(f"The form could not be verified. {reason} {advice}"))
