"""Plain JSON calls to one API server.

The library's typed models are ten times slower than `json.loads` and fail a whole list on one odd object, so only its
transport and credential handling are used.
"""

import copy
import json
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client import ApiClient
from kubernetes.client.exceptions import ApiException
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from project.common import yaml
from project.common.errors import OnlyObserving, root_cause
from project.common.masking import Masker, boundary
from project.kube import credentials, sockets
from project.kube.errors import ApiError, Unreachable

Object = dict[str, Any]
Query = Mapping[str, str | int]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
CONNECT_TIMEOUT = 5.0
READ_TIMEOUT = 30.0


def resource_path(api_version: str, plural: str, namespace: str = "", name: str = "") -> str:
    parts = ["api" if api_version == "v1" else "apis", api_version]
    if namespace:
        parts += ["namespaces", quote(namespace, safe="")]
    parts.append(plural)
    if name:
        parts.append(quote(name, safe=""))
    return "/" + "/".join(parts)


def _note_secrets(document: Object) -> None:
    if document.get("kind") in ("Secret", "SecretList"):
        for secret in document.get("items") or [document]:
            if secret.get("data") and not str(secret.get("type")).startswith("helm.sh/"):
                version = (secret["metadata"].get("uid"), secret["metadata"].get("resourceVersion"))
                boundary.note(version, partial(Masker.learn_objects, objects=[{**secret, "kind": "Secret"}]))


class KubeClient:
    """Safe to share between threads, but not across a fork. `None` means the ambient credentials."""

    def __init__(self, kubeconfig: str | Object | None, context: str = "", *, read_only: bool = False) -> None:
        configuration = credentials.load(kubeconfig, context)
        configuration.retries = False  # callers retry with back-off; the default repeats a timed-out request 4 times
        configuration.keep_alive = True
        self.server: str = configuration.host
        self._api = ApiClient(configuration)
        self._read_only = read_only
        self._identity: dict[str, str] = {}
        self._allows: Callable[[str, str], bool] | None = None
        self._origin: KubeClient | None = None

    def restricted(self, *, as_user: str = "", allows: Callable[[str, str], bool] | None = None) -> "KubeClient":
        """A client on the same connections that impersonates a user, and sends only the methods and paths allowed."""
        narrower = copy.copy(self)
        narrower._identity = {"Impersonate-User": as_user} if as_user else {}
        narrower._allows, narrower._origin = allows, self.unrestricted
        return narrower

    @property
    def unrestricted(self) -> "KubeClient":
        return self._origin or self

    def get(self, path: str, query: Query | None = None, accept: str = JSON) -> Object:
        return self._json("GET", path, query=query, accept=accept)

    def version(self, timeout: float = CONNECT_TIMEOUT) -> str:
        """The cheapest sign of life. Empty from a server that answers, but not to these credentials."""
        try:
            return str(self._json("GET", "/version", read_timeout=timeout).get("gitVersion", ""))
        except ApiError as error:
            if error.http_status in (403, 429):
                return ""
            raise

    def find(self, path: str) -> Object | None:
        """The object, or None only if the server says that it does not exist."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.http_status == 404:
                return None
            raise

    def create(self, path: str, body: Object) -> Object:
        return self._json("POST", path, body=body)

    def replace(self, path: str, body: Object) -> Object:
        return self._json("PUT", path, body=body)

    def patch(self, path: str, body: Object | list[Object], content_type: str = MERGE_PATCH) -> Object:
        return self._json("PATCH", path, body=body, content_type=content_type)

    def send(self, method: str, path: str, body: Object, content_type: str, query: Query) -> Object:
        """A write with options, such as `dryRun` or `fieldManager`."""
        return self._json(method, path, query=query, body=body, content_type=content_type)

    def delete(self, path: str, options: Object | None = None) -> Object:
        return self._json("DELETE", path, body=options)

    def pages(self, path: str, query: Query | None = None, *, size: int = 500, accept: str = JSON) -> Iterator[Object]:
        """One consistent list, a page at a time."""
        paging: dict[str, str | int] = {"limit": size}
        while True:
            page = self.get(path, {**(query or {}), **paging}, accept)
            page["items"] = page.get("items") or []
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            paging["continue"] = token

    def items(self, path: str, query: Query | None = None, accept: str = JSON) -> list[Object]:
        return [item for page in self.pages(path, query, accept=accept) for item in page["items"]]

    def open(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: Object | list[Object] | None = None,
        accept: str = JSON,
        content_type: str = JSON,
        read_timeout: float = READ_TIMEOUT,
    ) -> urllib3.HTTPResponse:
        """A successful response whose body has not been read yet."""
        if self._read_only and method != "GET" and (query or {}).get("dryRun") != "All":
            raise OnlyObserving
        self._require_allowed(method, path)
        with self.translating_errors():
            request = self._api.param_serialize(
                method,
                path,
                query_params=list((query or {}).items()),
                header_params={"Accept": accept, "Content-Type": content_type, **self._identity},
                body=yaml.as_json(body).encode() if content_type == APPLY_PATCH else body,
                auth_settings=["BearerToken"],
            )
            timeouts = (min(CONNECT_TIMEOUT, read_timeout), read_timeout)
            answer = self._api.call_api(*request, _request_timeout=timeouts)
            response: urllib3.HTTPResponse = answer.response
            if response.status >= 300:
                raise self._refusal(path, response.status, response.data)
        return response

    def through_proxy(
        self, path: str, query: Query, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> urllib3.HTTPResponse:
        """A pod's unread answer, whatever its status. With a body it is a POST, which counts as a write."""
        if body is not None:
            self.require_writable()
        self._require_allowed("GET" if body is None else "POST", path)
        with self.translating_errors():
            method, url, own_headers, *_ = self._api.param_serialize(
                "GET" if body is None else "POST", path, auth_settings=["BearerToken"]
            )
            response: urllib3.HTTPResponse = self._api.rest_client.pool_manager.request(
                method,
                f"{url}?{urlencode(query)}",
                body=body,
                headers={**headers, **own_headers, **self._identity},
                timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, timeout), read=timeout),
                preload_content=False,
                redirect=False,
            )
        return response

    def require_writable(self) -> None:
        if self._read_only:
            raise OnlyObserving

    @contextmanager
    def websocket(
        self, path: str, query: Sequence[tuple[str, str]], protocols: Sequence[str]
    ) -> Iterator[sockets.Socket]:
        """Counts as a write, although it begins as a GET."""
        if self._read_only:
            raise OnlyObserving
        self._require_allowed("POST", path)
        configuration, is_secure = self._api.configuration, self.server.startswith("https")
        is_proxied = isinstance(self._api.rest_client.pool_manager, urllib3.ProxyManager)
        with ExitStack() as stack:
            with self.translating_errors():
                _, url, headers, *_ = self._api.param_serialize("GET", path, auth_settings=["BearerToken"])
                tls: dict[str, Any] = {"ssl": self._tls()} if is_secure else {}
                if is_secure and configuration.tls_server_name:
                    tls["server_hostname"] = configuration.tls_server_name
                opening = sockets.opened(
                    f"ws{url.removeprefix('http')}?{urlencode(query)}",
                    subprotocols=[Subprotocol(each) for each in protocols],
                    additional_headers={**headers, **self._identity},
                    user_agent_header=None,
                    proxy=configuration.proxy if is_proxied else None,
                    compression=None,
                    open_timeout=READ_TIMEOUT,  # the API server first has to reach the node
                    **tls,
                )
                try:
                    connection = stack.enter_context(opening)
                except InvalidStatus as refused:
                    raise self._refusal(path, refused.response.status_code, bytes(refused.response.body)) from None
            yield connection

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, ApiException, WebSocketException, OSError) as error:
            cause = root_cause(error).rstrip(".")
            cause = "The request timed out" if cause.endswith("timed out") else cause  # in any of four wordings
            raise Unreachable(f"Cannot reach the cluster at {self.server}: {cause}.") from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise self._not_kubernetes() from error

    def _require_allowed(self, method: str, path: str) -> None:
        if self._allows and not self._allows(method, path):
            raise ApiError(403, "It lies outside the namespaces that you are limited to.")

    def _json(self, method: str, path: str, **options: Any) -> Object:
        response = self.open(method, path, **options)
        with self.translating_errors():
            document = json.loads(response.data)
        if not isinstance(document, dict):
            raise self._not_kubernetes()
        _note_secrets(document)
        return document

    def _tls(self) -> ssl.SSLContext:
        configuration = self._api.configuration
        context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        if not configuration.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
        return context

    def _not_kubernetes(self) -> Unreachable:
        return Unreachable(f"{self.server} did not answer like a Kubernetes API server.")

    def _refusal(self, path: str, status: int, body: bytes) -> ApiError | Unreachable:
        if status == 401:
            return ApiError(status, f"The cluster at {self.server} refused the credentials (401 Unauthorized).")
        try:
            message = json.loads(body)["message"]
        except (ValueError, KeyError, TypeError):
            # A gateway's 404 must not pass for absence. The API server sends a bare one only for an unknown group.
            if status == 404 and (path.startswith("/api/") or body.strip() != b"404 page not found"):
                return self._not_kubernetes()
            message = body[:200].decode(errors="replace")
        return ApiError(status, f"The cluster answered {status}: {message}")
