"""Runs a command in a pod's container, over the API server's WebSocket."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from websockets.exceptions import ConnectionClosed

from project.common.errors import Invalid, Problem
from project.common.trees import Tree, at, mappings_at
from project.kube.client import KubeClient, resource_path
from project.kube.errors import Unreachable

KEPT_BYTES = 1024 * 1024  # of each stream, from its end
CHECK_SECONDS = 0.2

_CLOSING_PROTOCOL, _OLDER_PROTOCOL = "v5.channel.k8s.io", "v4.channel.k8s.io"
_STDIN, _STDOUT, _STDERR, _STATUS, _CLOSE = 0, 1, 2, 3, 255
_FRAME_BYTES = 32 * 1024


class ExecFailed(Problem):
    """The node gave a reason in place of an exit code, mostly because the command could not be started."""

    code = "exec-failed"
    title = "The command could not be run in the pod"


class TimedOut(ExecFailed):
    pass


@dataclass(frozen=True)
class Result:
    exit_code: int
    stdout: bytes
    stderr: bytes


def default_container(pod: Tree) -> str:
    names = [str(each["name"]) for each in mappings_at(pod, "spec", "containers")]
    preferred = at(pod, "metadata", "annotations", "kubectl.kubernetes.io/default-container")
    return preferred if preferred in names else names[0]


def run(
    client: KubeClient,
    pod: Tree,
    command: Sequence[str],
    *,
    container: str = "",
    stdin: bytes | None = None,
    timeout: float = 30,
    on_output: Callable[[bytes], None] | None = None,
    check: Callable[[], None] = lambda: None,
) -> Result:
    """Kubernetes cannot end a command, so it may go on after `TimedOut`, `Unreachable` or whatever `check` raises.

    Before Kubernetes 1.30 the command sees no end of `stdin`, and has to know how much to read.
    """
    if any("\0" in word for word in command):
        raise Invalid("A command cannot hold a NUL character.")
    ends_by, name = time.monotonic() + timeout, pod["metadata"]["name"]
    query = [("container", container or default_container(pod)), ("stdout", "true"), ("stderr", "true")]
    query += [("stdin", "true")] * (stdin is not None) + [("command", word) for word in command]
    path = resource_path("v1", "pods", pod["metadata"]["namespace"], name) + "/exec"
    streams = {_STDOUT: bytearray(), _STDERR: bytearray(), _STATUS: bytearray()}
    check()
    with client.websocket(path, query, [_CLOSING_PROTOCOL, _OLDER_PROTOCOL]) as connection:
        if stdin is not None:
            connection.send(_frames(stdin, closes=connection.protocol == _CLOSING_PROTOCOL))
        while time.monotonic() < ends_by:
            check()
            try:
                frame = connection.receive(CHECK_SECONDS)
            except TimeoutError:
                continue
            except ConnectionClosed:
                exit_code = _exit_code(name, bytes(streams[_STATUS]))
                return Result(exit_code, bytes(streams[_STDOUT]), bytes(streams[_STDERR]))
            if len(frame) > 1 and (kept := streams.get(frame[0])) is not None:
                kept += frame[1:]
                del kept[:-KEPT_BYTES]
                if on_output and frame[0] != _STATUS:
                    on_output(frame[1:])
    raise TimedOut(f"The command in the pod {name} did not end within {timeout:g} s.")


def _frames(stdin: bytes, *, closes: bool) -> Iterator[bytes]:
    for start in range(0, len(stdin), _FRAME_BYTES):
        yield bytes([_STDIN]) + stdin[start : start + _FRAME_BYTES]
    if closes:
        yield bytes([_CLOSE, _STDIN])


def _exit_code(pod: str, report: bytes) -> int:
    try:
        status = json.loads(report)
    except ValueError:
        raise Unreachable(f"The connection to the pod {pod} was lost before its command ended.") from None
    if at(status, "status") == "Success":
        return 0
    for cause in mappings_at(status, "details", "causes"):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise ExecFailed(f"The command could not be run in the pod {pod}: {at(status, 'message')}")
