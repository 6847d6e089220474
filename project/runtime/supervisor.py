"""Keeps a set of processes running until SIGTERM or Ctrl-C.

They are forked rather than started afresh, so they share the loaded code's memory and a dead one is back at once.
That is only safe while this process has a single thread.
"""

import gc
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from django.db import connections
from setproctitle import setproctitle

from project.common import logs
from project.processes import deadman, pulse
from project.processes.frozen import FrozenChildren
from project.processes.pulse import Pulse
from project.processes.watchdog import die_with_parent, readable

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
LOOK_SECONDS = 5.0  # a child that ends or stops sends SIGCHLD, which cuts the wait short
STEADY_AFTER_SECONDS = 10.0
LONGEST_PAUSE_SECONDS = 10.0


@dataclass
class Service:
    name: str
    run: Callable[[], None]
    after_death: Callable[[int], None] | None = None
    listener: socket.socket | None = None  # closed in the others, which may linger and would keep the port
    pulse: Pulse | None = None  # outlasts the process, so that one that never gets to work shows too
    fuse: deadman.Fuse = field(default_factory=deadman.Fuse)
    pid: int = 0
    starts_at: float = 0.0
    pause: float = 0.0

    @property
    def role(self) -> str:
        return next((role for role in ("worker", "controller") if self.name.startswith(role)), "web")


class Supervisor:
    def __init__(self, services: list[Service], stop_timeout: float) -> None:
        self._services = services
        self._stop_timeout = stop_timeout
        self._stopping = False
        self._frozen = FrozenChildren()
        self._signalled, self._signal_pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def run(self, on_started: Callable[[], None], on_tick: Callable[[], None]) -> None:
        signal.set_wakeup_fd(self._signal_pipe, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for stop_signal in STOP_SIGNALS:
            if signal.getsignal(stop_signal) != signal.SIG_IGN or stop_signal != signal.SIGHUP:  # respect nohup
                signal.signal(stop_signal, self._request_stop)
        gc.freeze()  # or the children's collectors would touch, and so copy, every shared page
        try:
            self._start_due()
            with pulse.resting():
                on_started()
            while not self._stopping:
                pulse.beat()
                due = [service.starts_at - time.monotonic() for service in self._services if not service.pid]
                self._sleep(min([0.5 if self._frozen.since else LOOK_SECONDS, *due]))
                self._reap()
                self._frozen.end_overdue({service.pid: service.name for service in self._services if service.pid})
                if not self._stopping:
                    self._start_due()
                    on_tick()
        finally:
            self._stop_all()

    def _request_stop(self, *_: object) -> None:
        self._stopping = True

    def _sleep(self, seconds: float) -> None:
        if readable([self._signalled], seconds):
            os.read(self._signalled, 4096)

    def _start_due(self) -> None:
        for service in self._services:
            if not service.pid and service.starts_at <= time.monotonic():
                connections.close_all()
                sys.stdout.flush()
                # Held back until the child has its own handlers, so that it cannot miss one.
                signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
                supervisor = os.getpid()
                service.fuse.set(0)
                service.pid, service.starts_at = os.fork(), time.monotonic()
                if not service.pid:
                    self._become(service, supervisor)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _become(self, service: Service, supervisor: int) -> NoReturn:
        code = 0
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for terminal_signal in (signal.SIGINT, signal.SIGHUP):  # the supervisor gets these too, and decides
                signal.signal(terminal_signal, lambda *_: None)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            die_with_parent(signal.SIGTERM)
            for other in self._services:
                if other.listener and other is not service:
                    other.listener.close()
            setproctitle(f"quarterdeck {service.name}")
            logs.name_process(service.role, service.name)
            deadman.allow(service.fuse)
            if os.getppid() == supervisor:
                with pulse.using(service.pulse):
                    service.run()
        except SystemExit:
            pass
        except BaseException:
            log.exception("The %s process failed", service.name)
            code = 1
        finally:
            os._exit(code)  # never into the supervisor's own clean-up

    def _reap(self) -> None:
        for service in self._services:
            if not service.pid or not (ended := os.waitpid(service.pid, os.WNOHANG))[0]:
                continue
            if service.after_death:
                service.after_death(service.pid)
            steady = time.monotonic() - service.starts_at > STEADY_AFTER_SECONDS
            service.pause = 0.0 if steady else min(service.pause * 2 or 0.25, LONGEST_PAUSE_SECONDS)
            service.pid, service.starts_at = 0, time.monotonic() + service.pause
            if not self._stopping:
                code = os.waitstatus_to_exitcode(ended[1])
                how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                why = service.fuse.why() if code == -signal.SIGKILL else ""
                log.error("The %s process %s and is started again.%s", service.name, how, why and f" {why}")

    def _stop_all(self) -> None:
        self._stopping = True
        for stop_signal, patience in ((signal.SIGTERM, self._stop_timeout), (signal.SIGKILL, 5.0)):
            for service in self._services:
                if service.pid:
                    os.kill(service.pid, stop_signal)
            give_up_at = time.monotonic() + patience
            while any(service.pid for service in self._services) and time.monotonic() < give_up_at:
                self._sleep(give_up_at - time.monotonic())
                self._reap()
