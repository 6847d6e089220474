"""Runs the sandbox's components, and starts again any that ends."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from project.common.errors import Unavailable
from project.processes.watchdog import readable
from project.sandbox import layout, linux
from project.sandbox.directory import log_tail

Command = Sequence[str | Path]

READY_TIMEOUT_SECONDS = 120
COMMAND_TIMEOUT_SECONDS = 300
POLL_SECONDS = 0.1
RESTART_INTERVAL_SECONDS = 2
LARGEST_LOG_BYTES = 20 << 20


class Stopped(BaseException):
    """The sandbox was told to stop, or the process that it serves has ended."""


@dataclass
class Component:
    name: str
    command: Command
    descriptors: tuple[int, ...]
    socket: Path | None  # left behind when the component is killed, and then in its successor's way
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0

    @property
    def log(self) -> Path:
        return layout.LOGS / f"{self.name}.log"


def python_module(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", f"project.sandbox.{name}", *arguments]


def run(*command: str | Path) -> str:
    """The output of a short command, which must succeed."""
    words = " ".join(map(str, command))
    try:
        result = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_TIMEOUT_SECONDS,
            preexec_fn=partial(linux.die_with_parent, os.getpid()),
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"`{words}` took over {COMMAND_TIMEOUT_SECONDS} s.") from None
    if result.returncode:
        raise Unavailable(f"`{words}` failed: {result.stderr.strip()[-1000:]}")
    return result.stdout


class Supervisor:
    """Needs a single-threaded process. Every wait raises `Stopped` once one of the lifelines is readable."""

    def __init__(self, lifelines: list[int], lock: int) -> None:
        self.restarts_components = False  # until the cluster has come up, a component that ends is an error
        self._lifelines = lifelines
        self._lock = lock
        self._components: dict[str, Component] = {}
        self._signalled, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def start(self, name: str, command: Command, descriptors: tuple[int, ...] = (), socket: Path | None = None) -> None:
        component = self._components[name] = Component(name, command, descriptors, socket)
        component.log.write_bytes(b"")
        self._spawn(component)

    def restart(self, name: str) -> None:
        self._kill(self._components[name])
        self._spawn(self._components[name])

    def wait_until(self, name: str, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + READY_TIMEOUT_SECONDS
        while not is_ready():
            if time.monotonic() > deadline:
                raise self._failure(self._components[name], f"was not ready after {READY_TIMEOUT_SECONDS} s")
            self.tend(POLL_SECONDS)

    def tend(self, seconds: float, interests: Sequence[int] = ()) -> bool:
        """Looks after the components for at most this long. True if one of the descriptors is readable."""
        if any(component.process is None for component in self._components.values()):
            seconds = min(seconds, POLL_SECONDS)
        ready = set(readable([*self._lifelines, self._signalled, *interests], seconds))
        if ready.intersection(self._lifelines):
            raise Stopped
        if self._signalled in ready:
            os.read(self._signalled, 4096)
        self._reap()
        for component in self._components.values():
            if component.process is None and time.monotonic() > component.started_at + RESTART_INTERVAL_SECONDS:
                self._spawn(component)
            with suppress(OSError):
                if component.log.stat().st_size > LARGEST_LOG_BYTES:
                    os.truncate(component.log, 0)
        return bool(ready.intersection(interests))

    def close(self) -> None:
        # etcd syncs each write before it answers, so a gentler stop would save nothing and wait on open watches.
        for component in reversed(self._components.values()):
            self._kill(component)

    def _spawn(self, component: Component) -> None:
        component.started_at = time.monotonic()
        if component.socket:
            component.socket.unlink(missing_ok=True)
        with component.log.open("ab") as log:
            component.process = subprocess.Popen(
                component.command,
                stdout=log,
                stderr=log,
                # With the lock inherited, the directory is free only when its last user is gone.
                pass_fds=(self._lock, *component.descriptors),
                preexec_fn=partial(linux.die_with_parent, os.getpid()),
            )

    def _kill(self, component: Component) -> None:
        if component.process:
            component.process.kill()
            component.process.wait()
            component.process = None

    def _reap(self) -> None:
        while pid := _ended_child():
            for component in self._components.values():
                if component.process and component.process.pid == pid:
                    status, component.process = component.process.wait(), None
                    if not self.restarts_components:
                        raise self._failure(component, f"ended with status {status}")
                    print(f"{component.name} ended with status {status} and will be restarted", flush=True)
                    break
            else:
                os.waitpid(pid, 0)  # the first process of a PID namespace inherits its orphans

    def _failure(self, component: Component, what: str) -> Unavailable:
        return Unavailable(f"The sandbox's {component.name} {what}. {component.log} ends:\n{log_tail(component.log)}")


def _ended_child() -> int | None:
    try:
        child = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return None
    return child.si_pid if child else None
