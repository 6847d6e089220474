"""The far side of `warm`: an interpreter that imports one module and then forks for every run.

    owner -- socket --> fork server -- fork --> watchdog -- fork --> `<preload>.main(path, arguments)`

A request is a message of file descriptors. Only the last process reads the arguments and the environment, so nothing
of one run stays in the memory that the next one inherits.

Both forks are made ahead of the request. Given time, the last process also calls `<preload>.rehearse()`, since a fork
pays for each page that it first touches, and that costs more than all else that it does to start.
"""

import atexit
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from project.processes import watchdog

Main = Callable[[Path, list[str]], int]

QUIET_SECONDS = 0.05  # so that forking ahead does not compete with the run that has just begun


class Descriptors(NamedTuple):
    request: int
    accepted: int
    lifeline: int
    report: int
    stdout: int
    stderr: int


def serve(descriptor: int, preload: str) -> None:
    """Returns when the owner's end of the socket closes, as it does however the owner ends."""
    program, owner, server = importlib.import_module(preload), socket.socket(fileno=descriptor), os.getpid()
    program.rehearse()  # what it caches is then inherited
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the watchdogs
    gc.freeze()  # or a collection in a run would copy every inherited page
    (requests := select.poll()).register(owner, select.POLLIN)
    while True:
        has_time, (ours, taken) = not requests.poll(QUIET_SECONDS * 1000), socket.socketpair()
        if os.fork() == 0:
            try:
                ours.close()
                watchdog.die_with_parent(signal.SIGKILL)
                if os.getppid() == server:
                    _guard(program, owner, taken, has_time)
            finally:
                os._exit(0)
        taken.close()
        with ours:
            if not ours.recv(1):
                return


def _guard(program: ModuleType, owner: socket.socket, taken: socket.socket, has_time: bool) -> None:
    """Ending before it has accepted makes the owner start another server."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gate, their_gate = socket.socketpair()
    pid = watchdog.fork(lambda: _stand_by(program, their_gate, has_time, not_its_own=(owner, taken, gate)))
    their_gate.close()
    grace, received, _, _ = socket.recv_fds(owner, 64, len(Descriptors._fields))
    if not grace or os.waitpid(pid, os.WNOHANG)[0]:
        return
    watchdog.die_with_parent(0)  # a run outlives its server
    owner.close()
    with taken:
        taken.send(b"!")
    descriptors = Descriptors(*received)
    os.write(descriptors.accepted, b"%d" % os.getpid())
    os.close(descriptors.accepted)

    def start() -> int:
        socket.send_fds(gate, [b"!"], [descriptors.request, descriptors.report, descriptors.stdout, descriptors.stderr])
        return pid

    watchdog.guard(descriptors.lifeline, descriptors.report, float(grace), watchdog.KillTimer(), start)


def _stand_by(program: ModuleType, gate: socket.socket, has_time: bool, not_its_own: Iterable[socket.socket]) -> None:
    for each in not_its_own:
        each.close()
    if has_time:
        _set_environment({"TZ": "UTC"})
        program.rehearse()
    with gate:
        source, report, stdout, stderr = socket.recv_fds(gate, 1, 4)[1]
    for number, standard in ((stdout, 1), (stderr, 2)):
        os.dup2(number, standard)
        os.close(number)
    with os.fdopen(source, "rb") as file:
        request = json.load(file)
    watchdog.try_to(lambda: os.chdir(request["cwd"]), report)
    os.close(report)
    _become(program.main, request)


def _become(main: Main, request: dict[str, Any]) -> NoReturn:
    code = 1
    try:
        _resemble_a_new_interpreter(request["env"])
        sys.argv = [request["path"], *request["arguments"]]
        code = _exit_code(main, Path(request["path"]), request["arguments"])
        # The part of an interpreter's shutdown that a program can notice.
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
    except BaseException:
        traceback.print_exc()
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        os._exit(code & 0xFF)


def _set_environment(environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()


def _resemble_a_new_interpreter(environment: dict[str, str]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _set_environment(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    # By line, so that a log is live and a killed run has lost nothing.
    sys.stdout, sys.stderr = (
        os.fdopen(number, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
        for number in (1, 2)
    )


def _exit_code(main: Main, path: Path, arguments: list[str]) -> int:
    try:
        return int(main(path, arguments))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
