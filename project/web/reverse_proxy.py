"""Running behind a proxy: under a URL prefix, and with TLS ending there."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import get_script_prefix

from project.web.limits import Application, Receive, Send


def public_address(path: str) -> str:
    """The full address of a path from `reverse`, which holds the prefix in a request and lacks it in a worker."""
    return f"{settings.PUBLIC_URL or settings.URL_PREFIX}/{path.removeprefix(get_script_prefix()).lstrip('/')}"


def under_prefix(application: Application) -> Application:
    """A request may come without the prefix: from a proxy that strips it, from a kubelet or from Prometheus."""
    prefix = settings.URL_PREFIX

    async def mounted(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        path = scope["path"]
        inner = path.removeprefix(prefix) if f"{path}/".startswith(f"{prefix}/") else path
        await application({**scope, "root_path": prefix, "path": prefix + (inner or "/")}, receive, send)

    return mounted if prefix else application


def insist_on_tls(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Only for what the proxy took in the clear. SECURE_SSL_REDIRECT would also shut out `kubectl port-forward`."""
    public = urlsplit(settings.PUBLIC_URL)

    def redirecting(request: HttpRequest) -> HttpResponse:
        was_clear = request.headers.get("X-Forwarded-Proto") == "http"
        if was_clear and public.scheme == "https" and request.headers.get("Host") == public.netloc:
            return HttpResponseRedirect(f"https://{public.netloc}{request.get_full_path()}", preserve_request=True)
        return get_response(request)

    return redirecting
