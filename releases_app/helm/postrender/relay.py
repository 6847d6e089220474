"""Helm's post-renderer is a relay to this process, so Helm waits there for as long as we like.

By then it has rendered the chart, and has written nothing. It goes on only with a whole answer: if this process gives
none or dies, the relay fails, and Helm with it. The temporary folder holds named pipes and no manifest, and nothing in
it is executed, so it may be mounted `noexec`.
"""

import json
import os
import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path

from project.common import scratch
from project.common.errors import Problem, Unavailable
from project.processes import children

# Runs Helm to its end, with these further arguments and variables.
Start = Callable[[Sequence[str], Mapping[str, str], children.Permit], object]

_SHELL, _PLUGIN = "/bin/sh", "quarterdeck"
_PIPES = ("edited", "verdict", "rendered")
_END = b"\0end\0"
# Helm 3 would take an answer that was cut short for a chart with fewer objects. So the verdict comes last.
_SCRIPT = r"""
cd "${0%/*}" && exec 3<edited 4<verdict 5>rendered &&
command -p cat >&5 && printf '\000end\000' >&5 && command -p cat <&3 && read -r verdict <&4
"""
_PLUGIN_FILE = {
    "apiVersion": "v1",
    "type": "postrenderer/v1",
    "name": _PLUGIN,
    "version": "1.0.0",
    "runtime": "subprocess",
    "runtimeConfig": {"platformCommand": [{"command": _SHELL}]},
}


class Paused:
    """A run of Helm that waits with what it has rendered. Helm 4 includes the hooks, and Helm 3 does not."""

    def __init__(self, pipes: Mapping[str, FileIO], ended: int, helm: Future[object], patience: float) -> None:
        self._pipes, self._ended, self._helm = pipes, ended, helm
        self.manifest = self._receive(patience).decode(errors="surrogateescape")
        self.is_waiting, self.has_gone_on = True, False

    def go_on(self, manifest: str) -> None:
        """Has Helm apply this, and returns once it has."""
        self.is_waiting, self.has_gone_on = False, True
        left, edited = memoryview(manifest.encode(errors="surrogateescape")), self._pipes["edited"]
        while left and self._is_ready(edited, select.POLLOUT):
            left = left[edited.write(left) or 0 :]
        edited.close()
        if not left:
            self._pipes["verdict"].write(b"whole\n")
        self._helm.result()

    def stop(self) -> None:
        """Raises if something else had ended Helm, since the manifest may then have been cut short."""
        if self.is_waiting:
            self.is_waiting = False
            for pipe in self._pipes.values():
                pipe.close()
            if not isinstance(failure := self._helm.exception(), Problem) or failure.transient:
                self._helm.result()

    def _receive(self, patience: float) -> bytes:
        data, rendered, deadline = bytearray(), self._pipes["rendered"], time.monotonic() + patience
        while not data.endswith(_END):
            if self._is_ready(rendered, select.POLLIN, max(deadline - time.monotonic(), 0)):
                data += rendered.read(1 << 16) or b""
            elif time.monotonic() >= deadline:
                raise children.TooSlow("Helm", patience)
            else:
                self._helm.result()
                raise Unavailable("Helm reported success, but has not rendered the chart.")
            if len(data) > children.MAX_OUTPUT_BYTES:
                raise children.OverLimit(f"Helm rendered over {children.MAX_OUTPUT_BYTES >> 20} MiB.")
        return bytes(data).removesuffix(_END)

    def _is_ready(self, pipe: FileIO, event: int, seconds: float | None = None) -> bool:
        """False once Helm has ended, or the time is up."""
        poller = select.poll()
        poller.register(pipe, event)
        poller.register(self._ended, select.POLLIN)
        return poller.poll(None if seconds is None else seconds * 1000) == [(pipe.fileno(), event)]


class _Revocable:
    def __init__(self, permit: children.Permit) -> None:
        self._permit, self._is_revoked = permit, False

    def revoke(self) -> None:
        self._is_revoked = True

    def valid_until(self) -> float:
        return self._permit.valid_until()

    def check(self) -> None:
        if self._is_revoked:
            raise Problem("Helm is no longer wanted.")
        self._permit.check()


@contextmanager
def paused(start: Start, major: int, permit: children.Permit, patience: float) -> Iterator[Paused]:
    """`start` runs in a thread, and has `patience` seconds to render. However the block ends, Helm has ended too."""
    permit.check()  # a step's first may use the database, which that thread must not
    with ExitStack() as stack:
        folder, revocable = stack.enter_context(scratch.folder()), _Revocable(permit)
        pipes = {name: stack.enter_context(_named_pipe(folder / name)) for name in _PIPES}
        ended, running = children.open_pipe(stack)
        helm = stack.enter_context(ThreadPoolExecutor(1)).submit(start, *_attachment(folder, major), revocable)
        stack.callback(revocable.revoke)
        helm.add_done_callback(lambda _: running.close())
        run = Paused(pipes, ended.fileno(), helm, patience)
        (folder / _PIPES[0]).unlink()  # a second call would wait for ever
        yield run
        run.stop()


def _named_pipe(path: Path) -> FileIO:
    """Open at both ends, so that neither side waits for the other to open it."""
    os.mkfifo(path, 0o600)
    return FileIO(os.open(path, os.O_RDWR | os.O_NONBLOCK), "r+")


def _attachment(folder: Path, major: int) -> tuple[list[str], dict[str, str]]:
    (script := folder / "relay").write_text(_SCRIPT)
    arguments = [f"--post-renderer={_SHELL if major == 3 else _PLUGIN}", f"--post-renderer-args={script}"]
    if major == 3:
        return arguments, {}
    (plugin := folder / "plugins" / _PLUGIN).mkdir(parents=True)
    (plugin / "plugin.yaml").write_text(json.dumps(_PLUGIN_FILE))
    return arguments, {"HELM_PLUGINS": str(plugin.parent)}
