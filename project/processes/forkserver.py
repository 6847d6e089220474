"""The far side of `warm`: an interpreter that imports one module and then forks for every run.

    owner -- socket --> fork server -- fork --> watchdog -- fork --> `<preload>.main(path, arguments)`

A request is a message of file descriptors. Only the last process reads the arguments and the environment, so nothing
of one run stays in the memory that the next one inherits.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from project.processes import watchdog

Main = Callable[[Path, list[str]], int]


class Descriptors(NamedTuple):
    request: int
    accepted: int
    lifeline: int
    report: int
    stdout: int
    stderr: int


def serve(descriptor: int, preload: str) -> None:
    """Returns when the owner's end of the socket closes, as it does however the owner ends."""
    main: Main = importlib.import_module(preload).main
    owner = socket.socket(fileno=descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the watchdogs
    gc.freeze()  # or a collection in a run would copy every inherited page
    while True:
        grace, received, _, _ = socket.recv_fds(owner, 64, len(Descriptors._fields))
        if not grace:
            return
        if os.fork() == 0:
            try:
                owner.close()
                _guard(main, Descriptors(*received), float(grace))
            finally:
                os._exit(0)
        for number in received:
            os.close(number)


def _guard(main: Main, descriptors: Descriptors, grace: float) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, standard in ((descriptors.stdout, 1), (descriptors.stderr, 2)):
        os.dup2(number, standard)
        os.close(number)
    os.write(descriptors.accepted, b"%d" % os.getpid())
    os.close(descriptors.accepted)
    watchdog.guard(descriptors.lifeline, descriptors.report, grace, lambda: _become(main, descriptors))


def _become(main: Main, descriptors: Descriptors) -> NoReturn:
    with os.fdopen(descriptors.request, "rb") as file:
        request = json.load(file)
    os.chdir(request["cwd"])  # the watchdog reports a failure up to here as "unstartable"
    os.close(descriptors.lifeline)
    os.close(descriptors.report)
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


def _resemble_a_new_interpreter(environment: dict[str, str]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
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
