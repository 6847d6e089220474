"""`/healthz` and `/readyz`. They answer before the host name is checked, since a kubelet asks by the pod's address."""

from collections.abc import Callable

from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse

from project.runtime.models import Instance


class ProbeMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path_info == "/healthz":
            return JsonResponse({"status": "ok"})
        if request.path_info == "/readyz":
            return _readiness()
        return self._get_response(request)


def _readiness() -> HttpResponse:
    """Ready means able to serve. A failing module or cluster is when the dashboard is needed most."""
    try:
        Instance.objects.exists()
    except Error:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    return JsonResponse({"status": "ok"})
