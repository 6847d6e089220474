"""Runs Helm and hooks: no shell, a process group of their own, a deadline, bounded output, and a watchdog."""

import marshal
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from project.common.errors import Problem, Unavailable
from project.processes import watchdog, watchdogs

GRACE_SECONDS = 3.0  # between SIGTERM and SIGKILL; Helm uses it to record that it failed
MAX_OUTPUT_BYTES = 64 << 20
CHECK_SECONDS = 0.1
_PRIVATE_VARIABLES = ("QUARTERDECK_", "DATABASE_URL", "REDIS_URL", "DJANGO_", "PGPASSWORD", "SPT_", "DOGU_REGISTRY_")


class Permit(Protocol):
    """The right to have a child running."""

    def valid_until(self) -> float:
        """The `time.monotonic()` at which the child must be told to stop, unless a later call says otherwise."""

    def check(self) -> None:
        """Raises if the child should stop now."""


class Unconditional:
    """For children that change nothing, such as a preview."""

    def valid_until(self) -> float:
        return time.monotonic() + 60

    def check(self) -> None:
        return


class Unstartable(Problem):
    def __init__(self, program: str, error_number: int) -> None:
        self.reason = os.strerror(error_number)
        super().__init__(f"{program} could not be started: {self.reason}.")
        self.error_number = error_number


class OverLimit(Problem):
    """The child was stopped for taking too long or printing too much."""


class TooSlow(OverLimit):
    def __init__(self, name: str, timeout: float) -> None:
        super().__init__(f"{name} was stopped because it did not finish within {timeout:g} s.")


class Killed(Unavailable):
    """Something outside ended the child, so its outcome is unknown."""


@dataclass(frozen=True)
class Finished:
    exit_code: int  # negative for a signal
    stdout: bytes
    stderr: bytes
    user_seconds: float
    system_seconds: float
    max_rss_bytes: int

    @property
    def ending(self) -> str:
        if self.exit_code < 0:
            return f"was killed by signal {-self.exit_code} ({signal.strsignal(-self.exit_code)})"
        return f"exited with code {self.exit_code}"


@dataclass(frozen=True)
class Guarded:
    """Our ends of the pipes to a watchdog, which leads a session and waits for its first expiry time."""

    pid: int
    lifeline: IO[bytes]
    report: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]


def inherited_environment() -> dict[str, str]:
    """Our environment without Quarterdeck's own settings and secrets."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_PRIVATE_VARIABLES)}


def run(
    command: Sequence[str | Path],
    *,
    name: str,
    permit: Permit,
    timeout: float,
    env: Mapping[str, str],
    stdin: bytes = b"",
    cwd: Path | None = None,
    on_line: Callable[[str], None] | None = None,
    on_error_line: Callable[[str], None] | None = None,
    max_output: int = MAX_OUTPUT_BYTES,
) -> Finished:
    """However this ends, the child and its descendants are gone by then. `name` stands for it in messages."""
    permit.check()
    with ExitStack() as guard, ExitStack() as files:  # the lifeline closes before anyone waits for the watchdog
        their_lifeline, lifeline = open_pipe(files)
        (report, stdout, stderr), written = zip(*(open_pipe(files) for _ in range(3)), strict=True)
        request, source = in_memory(files, _request(command, env, cwd)), in_memory(files, stdin)
        theirs = (request, their_lifeline, written[0], source, *written[1:])
        pid = guard.enter_context(watchdogs.guarding(GRACE_SECONDS, [file.fileno() for file in theirs]))
        for file in theirs:
            file.close()
        return supervise(
            Guarded(pid, lifeline, report, stdout, stderr),
            name=name,
            permit=permit,
            timeout=timeout,
            on_line=on_line,
            on_error_line=on_error_line,
            max_output=max_output,
        )


def _request(command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None) -> bytes:
    """What the watchdog's child needs to become the program, with each path at which that may be."""
    arguments = [os.fsencode(each) for each in command]
    variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
    if any(b"\0" in each for each in (*arguments, *variables, *variables.values())):
        raise ValueError("embedded null byte")
    if any(b"=" in name for name in variables):
        raise ValueError("illegal environment variable name")
    folders = [""] if b"/" in arguments[0] else os.get_exec_path(env)
    paths = [os.path.join(os.fsencode(folder), arguments[0]) for folder in folders]  # noqa: PTH118
    return marshal.dumps((paths, arguments, variables, os.fsencode(cwd or "")))


def supervise(
    child: Guarded,
    *,
    name: str,
    permit: Permit,
    timeout: float,
    on_line: Callable[[str], None] | None,
    max_output: int,
    on_error_line: Callable[[str], None] | None = None,
) -> Finished:
    """Lets the watchdog start its program, and collects the output until that has ended."""
    output = _Output({child.stdout: on_line, child.stderr: on_error_line or on_line, child.report: None})
    deadline = time.monotonic() + timeout
    try:
        renewed_until = 0.0
        while output.is_open(child.report) and output.size <= max_output:
            permit.check()
            if time.monotonic() > deadline:
                raise TooSlow(name, timeout)
            if (valid_until := permit.valid_until()) > renewed_until + 0.5:
                renewed_until = valid_until
                with suppress(BrokenPipeError):
                    child.lifeline.write(b"%f\n" % valid_until)
            output.read(CHECK_SECONDS)
    finally:
        child.lifeline.close()
        output.drain(child.report, max_output)
        if not output.of(child.report):
            _kill_session(child.pid)
    if output.size > max_output:
        raise OverLimit(f"{name} was stopped because it printed over {max_output / (1 << 20):g} MiB.")
    return _finished(name, output.of(child.report), output.of(child.stdout), output.of(child.stderr), permit)


def _kill_session(leader: int) -> None:
    """What a killed watchdog has left. Its id is not given out again while its session has a member."""
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(pid := int(entry.name)) == leader:
                os.killpg(os.getpgid(pid), signal.SIGKILL)


def open_pipe(files: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return files.enter_context(os.fdopen(reading, "rb", 0)), files.enter_context(os.fdopen(writing, "wb", 0))


def in_memory(files: ExitStack, content: bytes) -> IO[bytes]:
    file = files.enter_context(os.fdopen(os.memfd_create("input"), "w+b"))
    file.write(content)
    file.seek(0)
    return file


def _finished(name: str, report: bytes, stdout: bytes, stderr: bytes, permit: Permit) -> Finished:
    match report.split():
        case [b"unstartable", error_number, *_]:
            raise Unstartable(name, int(error_number))
        case [b"ended", code, b"0", user, system, kilobytes]:
            return Finished(int(code), stdout, stderr, float(user), float(system), int(kilobytes) * 1024)
    permit.check()
    raise Killed(f"{name} was interrupted before it finished.")


class _Output:
    """Collects several pipes at once and passes on their whole lines."""

    def __init__(self, pipes: Mapping[IO[bytes], Callable[[str], None] | None]) -> None:
        self._data = {pipe: bytearray() for pipe in pipes}
        self._on_line = pipes
        self._passed_on = dict.fromkeys(pipes, 0)
        self._open = {pipe.fileno(): pipe for pipe in pipes}
        self.size = 0

    def is_open(self, pipe: IO[bytes]) -> bool:
        return pipe.fileno() in self._open

    def of(self, pipe: IO[bytes]) -> bytes:
        return bytes(self._data[pipe])

    def read(self, timeout: float, *, keep: bool = True) -> bool:
        ready = watchdog.readable(list(self._open), timeout)
        for descriptor in ready:
            pipe = self._open[descriptor]
            if not (chunk := os.read(descriptor, 1 << 16)):
                del self._open[descriptor]
            if not keep:
                continue
            data = self._data[pipe]
            data += chunk
            self.size += len(chunk)
            if b"\n" in chunk:
                self._pass_on(pipe, data.rfind(b"\n") + 1)
        return bool(ready)

    def drain(self, report: IO[bytes], max_output: int) -> None:
        """Waits for the watchdog. A stopping child must be able to print, or it would block or get SIGPIPE."""
        while self.is_open(report):
            self.read(CHECK_SECONDS, keep=self.size <= max_output)
        while self._open and self.size <= max_output and self.read(0):
            pass
        for pipe, data in self._data.items():  # a last line need not end in a newline
            self._pass_on(pipe, len(data))

    def _pass_on(self, pipe: IO[bytes], end: int) -> None:
        start, self._passed_on[pipe] = self._passed_on[pipe], end
        if (on_line := self._on_line[pipe]) and end > start:
            on_line(self._data[pipe][start:end].decode(errors="replace").removesuffix("\n"))
