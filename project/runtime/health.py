"""`/healthz` and `/readyz`. They answer before the host name is checked, since a kubelet asks by the pod's address."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from django.db import Error, connection
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound, JsonResponse

from project.runtime import liveness
from project.runtime.models import Instance


def _liveness() -> HttpResponse:
    if complaint := liveness.complaint():
        return JsonResponse({"status": complaint}, status=503)
    return JsonResponse({"status": "ok"})


def _readiness() -> HttpResponse:
    """Ready means able to serve. A failing module or cluster is when the dashboard is needed most."""
    try:
        Instance.objects.exists()
    except Error:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    return JsonResponse({"status": "ok"})


_PROBES: dict[str, Callable[[], HttpResponse]] = {"/healthz": _liveness, "/readyz": _readiness}


class ProbeMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        probe = _PROBES.get(request.path_info)
        return probe() if probe else self._get_response(request)


class _ProbeHandler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        response = _PROBES.get(self.path.partition("?")[0], HttpResponseNotFound)()
        self.send_response_only(response.status_code)
        self.send_header("Content-Type", response["Content-Type"])
        self.end_headers()
        self.wfile.write(response.content)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


def serve(listener: socket.socket) -> None:
    """The two probes and nothing else, for a `serve` without the web role."""
    while True:
        threading.Thread(target=_answer, args=listener.accept(), daemon=True).start()


def _answer(client: socket.socket, address: Any) -> None:
    no_server: Any = None
    with client, suppress(OSError):  # the kubelet has stopped waiting
        _ProbeHandler(client, address, no_server)
    connection.close()
