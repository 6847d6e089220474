"""Runs Python code as a child with the guarantees of `children.run`, but without starting an interpreter for it.

Each process keeps one fork server for each preloaded module. That is a new interpreter and not a fork of ours, so it
holds none of our settings, secrets, connections or threads.
"""

import atexit
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from project.processes import children, forkserver, open_files
from project.processes.watchdog import readable
from project.processes.watchdogs import NEEDED_TO_START

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from project.processes import forkserver; forkserver.serve(int(sys.argv[1]), sys.argv[2])"
)
_PACKAGES = str(Path(__file__).parents[2])
_ATTEMPTS = 2


def run(
    path: Path,
    arguments: Sequence[str],
    *,
    preload: str,
    name: str,
    permit: children.Permit,
    timeout: float,
    env: Mapping[str, str],
    cwd: Path | None = None,
    on_line: Callable[[str], None] | None = None,
    max_output: int = children.MAX_OUTPUT_BYTES,
) -> children.Finished:
    """Calls `<preload>.main(path, arguments)` in a new process. What that returns is the exit code."""
    permit.check()
    request = {"path": str(path), "arguments": list(arguments), "env": dict(env), "cwd": str(Path.cwd() / (cwd or ""))}
    for _ in range(_ATTEMPTS):  # safe, since a watchdog starts nothing before `supervise` tells it to
        server = _servers.get(preload)
        with ExitStack() as files:
            try:
                child = server.fork(json.dumps(request).encode(), files, permit, time.monotonic() + timeout)
            except TimeoutError:
                _servers.discard(server)
                raise children.TooSlow(name, timeout) from None
            if child:
                return children.supervise(
                    child, name=name, permit=permit, timeout=timeout, on_line=on_line, max_output=max_output
                )
        _servers.discard(server)
    raise children.Killed(f"{name} could not be started, because its fork server ended. {server.last_words}".strip())


class _Server:
    def __init__(self, preload: str) -> None:
        self.preload = preload
        self.last_words = ""
        self._sending = threading.Lock()  # keeps the socket's number from being closed and reused under a sender
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        self._errors = os.fdopen(os.memfd_create("fork-server"), "w+b", 0)
        options = ["-I", "-X", "utf8", *(["-B"] if sys.dont_write_bytecode else [])]
        search_path = dict.fromkeys(str(Path(entry).absolute()) for entry in (*sys.path, _PACKAGES))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, *options, "-c", _BOOTSTRAP, str(theirs.fileno()), preload, *search_path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                env={name: os.environ[name] for name in NEEDED_TO_START if name in os.environ},
                cwd="/",
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        open_files.restore_limit(self._process.pid)

    def fork(
        self, request: bytes, files: ExitStack, permit: children.Permit, deadline: float
    ) -> children.Guarded | None:
        """None if the server is dead. Raises TimeoutError if it hangs."""
        their_lifeline, lifeline = children.open_pipe(files)
        (accepted, report, stdout, stderr), written = zip(*(children.open_pipe(files) for _ in range(4)), strict=True)
        theirs = (children.in_memory(files, request), written[0], their_lifeline, *written[1:])
        descriptors = forkserver.Descriptors(*(file.fileno() for file in theirs))
        while not self._offer(descriptors):
            _check(permit, deadline)
            time.sleep(children.CHECK_SECONDS)
        for file in theirs:
            file.close()
        while not readable([accepted.fileno()], children.CHECK_SECONDS):
            _check(permit, deadline)
        pid = accepted.read(32)
        return children.Guarded(int(pid), lifeline, report, stdout, stderr) if pid else None

    def _offer(self, descriptors: forkserver.Descriptors) -> bool:
        """False while the server's queue is full. A dead server shows as a request that nobody accepts."""
        with self._sending:
            try:
                if self._socket.fileno() >= 0:
                    socket.send_fds(self._socket, [b"%f" % children.GRACE_SECONDS], descriptors)
            except BlockingIOError:
                return False
            except ConnectionError:
                pass
        return True

    def stop(self) -> None:
        """Runs that have begun carry on, since each has a watchdog of its own."""
        with self._sending:
            self._socket.close()
        self._process.kill()
        self._process.wait()
        with self._errors:
            self._errors.seek(0)
            self.last_words = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]

    def disown(self) -> None:
        self._socket.close()
        self._errors.close()
        self._process.returncode = 0  # not our child, so there is nothing to wait for or to warn of


def _check(permit: children.Permit, deadline: float) -> None:
    permit.check()
    if time.monotonic() > deadline:
        raise TimeoutError


class _Servers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[str, _Server] = {}
        # Forking under the lock means that a child never holds a socket that it does not know of.
        os.register_at_fork(before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._disown)
        atexit.register(self.stop)

    def get(self, preload: str) -> _Server:
        with self._lock:
            if preload not in self._running:
                self._running[preload] = _Server(preload)
            return self._running[preload]

    def discard(self, server: _Server) -> None:
        with self._lock:
            if self._running.get(server.preload) is server:
                self._running.pop(server.preload).stop()

    def stop(self) -> None:
        for server in list(self._running.values()):
            self.discard(server)

    def _disown(self) -> None:
        """Our copy of a socket would keep the parent's server alive after the parent."""
        while self._running:
            self._running.popitem()[1].disown()
        self._lock.release()


_servers = _Servers()


def stop() -> None:
    """Ends this process's fork servers. The next run starts a new one."""
    _servers.stop()
