"""Plain JSON calls to one API server.

The library's typed models are ten times slower than `json.loads` and fail a whole list on one odd object, so only its
requests are used.
"""

import copy
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client.exceptions import ApiException
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from project.common import yaml
from project.common.errors import OnlyObserving, Problem, root_cause
from project.common.masking import Masker, boundary
from project.kube import api_warnings, credentials, sockets
from project.kube.connection import Answer, Connection, Route
from project.kube.errors import ApiError, Unreachable, ignoring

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


def _answer(response: urllib3.HTTPResponse) -> Answer[urllib3.HTTPResponse]:
    return Answer(response.status, response.headers.get("Retry-After", ""), response, response.drain_conn)


class KubeClient:
    """Safe to share between threads, but not across a fork. `None` means the ambient credentials."""

    def __init__(self, kubeconfig: str | Object | None, context: str = "", *, read_only: bool = False) -> None:
        chosen = credentials.load(kubeconfig, context)
        self.server, self.impersonates = chosen.server, chosen.impersonates
        self._connection = Connection(chosen)
        self._read_only = read_only
        self._as_user = ""
        self._allows: Callable[[str, str], bool] | None = None
        self._origin: KubeClient | None = None

    def restricted(self, *, as_user: str = "", allows: Callable[[str, str], bool] | None = None) -> "KubeClient":
        """A client on the same connections that impersonates a user, and sends only the methods and paths allowed."""
        narrower = copy.copy(self)
        narrower._as_user, narrower._allows, narrower._origin = as_user, allows, self.unrestricted
        return narrower

    @property
    def unrestricted(self) -> "KubeClient":
        return self._origin or self

    def get(self, path: str, query: Query | None = None, accept: str = JSON) -> Object:
        return self._json("GET", path, query=query, accept=accept)

    def version(self, patience: float | None = None) -> str:
        """The cheapest sign of life. Empty from a server that answers, but not to these credentials."""
        with ignoring(403, 429):
            answer = self._json("GET", "/version", read_timeout=patience or CONNECT_TIMEOUT, login_timeout=patience)
            return str(answer.get("gitVersion", ""))
        return ""

    def find(self, path: str) -> Object | None:
        """The object, or None only if the server says that it does not exist."""
        with ignoring(404):
            return self.get(path)
        return None

    def create(self, path: str, body: Object) -> Object:
        return self._json("POST", path, body=body)

    def replace(self, path: str, body: Object) -> Object:
        return self._json("PUT", path, body=body)

    def patch(self, path: str, body: Object | list[Object], content_type: str = MERGE_PATCH) -> Object:
        return self._json("PATCH", path, body=body, content_type=content_type)

    def send(self, method: str, path: str, body: Object | list[Object], content_type: str, query: Query) -> Object:
        """A write with options, such as `dryRun` or `fieldManager`."""
        return self._json(method, path, query=query, body=body, content_type=content_type)

    def delete(self, path: str, options: Object | None = None) -> Object:
        return self._json("DELETE", path, body=options)

    def pages(self, path: str, query: Query | None = None, *, size: int = 500, accept: str = JSON) -> Iterator[Object]:
        """One consistent list, a page at a time. It fails with 410 if that takes minutes; size 0 gives one page."""
        paging: dict[str, str | int] = {"limit": size} if size else {}
        while True:
            page = self.get(path, {**(query or {}), **paging}, accept)
            page["items"] = page.get("items") or []
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            paging["continue"] = token

    def items(self, path: str, query: Query | None = None, accept: str = JSON) -> list[Object]:
        with ignoring(410):
            return [item for page in self.pages(path, query, accept=accept) for item in page["items"]]
        return list(next(self.pages(path, query, size=0, accept=accept))["items"])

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
        login_timeout: float | None = None,
    ) -> urllib3.HTTPResponse:
        """A successful response whose body has not been read yet."""
        if method != "GET" and (query or {}).get("dryRun") != "All":
            self.require_writable()
        self._require_allowed(method, path)
        content = yaml.as_json(body).encode() if content_type == APPLY_PATCH else body

        def attempt(route: Route, headers: urllib3.HTTPHeaderDict) -> Answer[urllib3.HTTPResponse]:
            _, url, own_headers, payload, _ = route.api.param_serialize(
                method, path, query_params=list((query or {}).items()), body=content
            )
            headers.update(own_headers)
            timeouts = (min(CONNECT_TIMEOUT, read_timeout), read_timeout)
            return _answer(route.api.call_api(method, url, headers, payload, _request_timeout=timeouts).response)

        with self.translating_errors():
            response = self._connection.exchange(
                attempt,
                headers={"Accept": accept, "Content-Type": content_type},
                as_user=self._as_user,
                is_read=method == "GET",
                timeout=min(read_timeout, READ_TIMEOUT),
                login_timeout=login_timeout,
            )
            api_warnings.note(response.headers.getlist("Warning"))
            if response.status >= 300:
                raise self._refusal(path, response.status, response.data)
        return response

    def through_proxy(
        self, path: str, query: Query, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> urllib3.HTTPResponse:
        """A pod's unread answer, whatever its status. With a body it is a POST, which counts as a write."""
        if body is not None:
            self.require_writable()
        method = "GET" if body is None else "POST"
        self._require_allowed(method, path)

        def attempt(route: Route, sent: urllib3.HTTPHeaderDict) -> Answer[urllib3.HTTPResponse]:
            response: Any = route.pool.request(
                method,
                f"{self.server}{path}?{urlencode(query)}",
                body=body,
                headers=sent,
                timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, timeout), read=timeout),
                preload_content=False,
                redirect=False,
            )
            return _answer(response)

        with self.translating_errors():
            return self._connection.exchange(
                attempt, headers=headers, as_user=self._as_user, is_read=False, timeout=min(timeout, READ_TIMEOUT)
            )

    def close(self) -> None:
        self._connection.close()

    def require_writable(self) -> None:
        if self._read_only:
            raise OnlyObserving

    @contextmanager
    def websocket(
        self, path: str, query: Sequence[tuple[str, str]], protocols: Sequence[str]
    ) -> Iterator[sockets.Socket]:
        """Counts as a write, although it begins as a GET."""
        self.require_writable()
        self._require_allowed("POST", path)

        def attempt(route: Route, headers: urllib3.HTTPHeaderDict) -> Answer[sockets.Socket | Problem]:
            opening = sockets.opened(
                f"ws{self.server[len('http') :]}{path}?{urlencode(query)}",
                subprotocols=[Subprotocol(each) for each in protocols],
                additional_headers=list(headers.items()),
                compression=None,
                open_timeout=READ_TIMEOUT,  # the API server first has to reach the node
                **route.socket_options(),
            )
            try:
                return Answer(101, "", stack.enter_context(opening))
            except InvalidStatus as error:
                status, pauses = error.response.status_code, error.response.headers.get_all("Retry-After")
                return Answer(status, "".join(pauses[:1]), self._refusal(path, status, bytes(error.response.body)))

        with ExitStack() as stack:
            with self.translating_errors():
                opened = self._connection.exchange(
                    attempt, headers={}, as_user=self._as_user, is_read=False, timeout=READ_TIMEOUT
                )
            if isinstance(opened, Problem):
                raise opened
            yield opened

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, ApiException, WebSocketException, OSError) as error:
            cause = root_cause(error).rstrip(".")
            cause = "The request timed out" if cause.endswith("timed out") else cause  # in any of four wordings
            through = f" through the proxy {proxy.address}" if (proxy := self._connection.proxy) else ""
            raise Unreachable(f"Cannot reach the cluster at {self.server}{through}: {cause}.") from error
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
            message = body[:200].decode(errors="replace").strip()
        return ApiError(status, f"The cluster answered {status}: {message}")
