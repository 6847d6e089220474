"""One HTTP request to the ClickHouse server in a pod."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlencode

import urllib3

from project.common.errors import Problem, root_cause
from project.common.trees import Tree, at, mappings_at
from project.kube.client import CONNECT_TIMEOUT, KubeClient, resource_path
from project.kube.errors import Unreachable
from releases_app.installations.desired.manifest.model import main_container

USER = "clickhouse_operator"
DEFAULT_PORT = 8123
MAX_ANSWER_BYTES = 128 * 1024 * 1024
MAX_MESSAGE_LENGTH = 600

_EXCEPTION = re.compile(r"Code: (\d+)[.,] (?:e\.displayText\(\) = )?(?:DB::Exception: )?(.*)", re.DOTALL)
_TRAILER = re.compile(r", e\.what\(\) = |, Stack trace| \(version \d|\r?\n\d+ \w+\r?\n__exception__")


class SqlFailed(Problem):
    """`number` is ClickHouse's error code, or None if no server gave one."""

    status = 502
    code = "sql-failed"
    title = "A ClickHouse server did not carry out a query"
    transient = True

    def __init__(self, message: str, number: int | None = None) -> None:
        super().__init__(message)
        self.number = number


class CutOff(SqlFailed):
    """The connection ended before the answer did."""


class Transport:
    def __init__(self, client: KubeClient, pod: Tree, password: str, *, direct: bool) -> None:
        self.name: str = pod["metadata"]["name"]
        self._client, self._pod, self._is_direct = client, pod, direct
        self._headers = {"X-ClickHouse-User": USER, "X-ClickHouse-Key": password}
        self._scheme, self._port = _endpoint(pod)

    def read(self, query: str, settings: Mapping[str, int], timeout: float) -> list[Tree]:
        """By GET, for which the server itself refuses anything that would write."""
        answer = self._request({**settings, "query": f"{query} FORMAT JSON"}, None, timeout)
        try:
            document = json.loads(answer)
        except ValueError:
            raise self._failure(200, answer) from None
        if not isinstance(rows := at(document, "data"), list) or "exception" in document:
            raise self._failure(200, answer)
        return rows

    def write(self, statement: str, settings: Mapping[str, int], timeout: float, *, is_private: bool) -> None:
        """The API server now and then cuts off a quick answer to a request with a body, so only secrets go in one."""
        self._client.require_writable()
        query, body = ({}, statement.encode()) if is_private else ({"query": statement}, b"")
        if _EXCEPTION.search(answer := self._request({**settings, **query}, body, timeout)):
            raise self._failure(200, answer)

    def _request(self, parameters: Mapping[str, str | int], body: bytes | None, timeout: float) -> str:
        deadline, content = time.monotonic() + timeout, bytearray()
        query = {**parameters, "wait_end_of_query": 1, "max_execution_time": max(1, int(timeout))}
        try:
            with self._open(query, body, timeout) as response:
                while chunk := response.read1(1 << 16):
                    content += chunk
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"it took over {timeout:g} s")
                    if len(content) > MAX_ANSWER_BYTES:
                        raise SqlFailed(f"{self.name} answered with over {MAX_ANSWER_BYTES >> 20} MiB.")
        except (urllib3.exceptions.HTTPError, OSError, Unreachable) as error:
            # Current servers cut the connection after an error that came too late for the status line.
            if _EXCEPTION.search(partial := content[-20_000:].decode(errors="replace")):
                raise self._failure(200, partial) from None
            kind = CutOff if isinstance(error, urllib3.exceptions.ProtocolError) else SqlFailed
            raise kind(f"{self.name} gave no answer to SQL: {root_cause(error).rstrip('.')}.") from None
        if response.status != 200:
            raise self._failure(response.status, content.decode(errors="replace"))
        return content.decode(errors="replace")

    @contextmanager
    def _open(
        self, query: Mapping[str, str | int], body: bytes | None, timeout: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        if not self._is_direct:
            pod = resource_path("v1", "pods", self._pod["metadata"]["namespace"])
            path = f"{pod}/{self._scheme}:{self.name}:{self._port}/proxy/"
            with closing(self._client.through_proxy(path, query, self._headers, body, timeout)) as proxied:
                yield proxied
            return
        if not (address := at(self._pod, "status", "podIP")):
            raise SqlFailed(f"{self.name} has no address yet.")
        with self._connect(address) as connection:
            response = connection.urlopen(
                "GET" if body is None else "POST",
                f"/?{urlencode(query)}",
                body=body,
                headers=self._headers,
                timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, timeout), read=timeout),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            with closing(response):
                yield response

    def _connect(self, address: str) -> urllib3.HTTPConnectionPool:
        if self._scheme == "http":
            return urllib3.HTTPConnectionPool(address, self._port)
        return _PodHTTPSPool(address, self._port, cert_reqs="CERT_NONE")

    def _failure(self, status: int, answer: str) -> SqlFailed:
        """Never quotes the rows of an answer, which may hold definitions with passwords."""
        with suppress(ValueError):
            document = json.loads(answer)
            if at(document, "kind") == "Status":
                # The API server's message may repeat the whole address, query and all.
                reason = re.sub(r"\?\S+", "", str(document.get("message")))[:MAX_MESSAGE_LENGTH]
                return SqlFailed(f"The API server did not pass SQL on to {self.name} ({status}): {reason}")
            answer = str(at(document, "exception") or "")
        if found := _EXCEPTION.search(answer):
            reason = " ".join(_TRAILER.split(found[2])[0].split())
            return SqlFailed(f"{self.name} answered with error {found[1]}: {reason}", int(found[1]))
        return SqlFailed(f"{self.name} gave an incomplete answer, or none of ClickHouse's (HTTP {status}).")


class _PodHTTPSPool(urllib3.HTTPSConnectionPool):
    """No certificate names a pod's address, so, as for the kubelet's probes, none is checked or warned about."""

    def _validate_conn(self, conn: object) -> None:
        pass


def _endpoint(pod: Tree) -> tuple[str, int]:
    """The port that the probes use, too."""
    main = main_container(pod.get("spec", {}))
    ports = {port.get("name"): port["containerPort"] for port in mappings_at(main, "ports")}
    return next(((scheme, ports[scheme]) for scheme in ("http", "https") if scheme in ports), ("http", DEFAULT_PORT))
