"""When a fault strikes, and the traps that hold Quarterdeck at that moment until it has."""

import json
import threading
import time
from dataclasses import dataclass
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from typing import NamedTuple

LONGEST_HOLD_SECONDS = 60


@dataclass(frozen=True)
class Boundary:
    kind: str
    step: str
    edge: str  # `before` a step has done anything, or `after` it has done all but is not recorded as done
    stage: str = ""  # of a rollout, whose steps repeat; without it, the first to get there

    def __str__(self):
        return f"{self.edge} {self.kind}/{self.step}" + f" in {self.stage}" * bool(self.stage)


@dataclass(frozen=True)
class Write:
    """The cluster has taken a write about the subject, and the writer has not heard so."""

    number: int
    step: str = ""  # counts only the writes in this one

    def __str__(self):
        return f"at write {self.number}"


@dataclass(frozen=True)
class Delay:
    seconds: float

    def __str__(self):
        return f"after {self.seconds:.1f} s"


class Sighting(NamedTuple):
    kind: str
    step: str
    edge: str
    stage: str
    target: str
    operation: int
    pid: int


class Trap:
    def __init__(self, moment, subject):
        self.moment, self.subject = moment, subject
        self.writes = 0
        self.sprung_at = self.sighting = None
        self.released = threading.Event()

    @property
    def is_holding(self):
        return bool(self.sprung_at) and not self.released.is_set()

    def spring(self, sighting):
        self.sighting, self.sprung_at = sighting, time.monotonic()


class Traps:
    """Hears of boundaries from the launcher, and of writes from the proxy."""

    def __init__(self, socket_path, longest_hold=LONGEST_HOLD_SECONDS):
        self._longest_hold = longest_hold
        self._lock = threading.Lock()
        self._server = ThreadingUnixStreamServer(str(socket_path), self._handler(), bind_and_activate=False)
        self._server.daemon_threads, self._server.request_queue_size = True, 128
        self._armed = []
        self._in_step = {}  # by operation
        self.started = {}  # each operation that a worker took up, with its first sighting
        self.progressed_at = 0

    def __enter__(self):
        self._server.server_bind()
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.disarm()
        self._server.shutdown()
        self._server.server_close()

    def arm(self, moment, subject):
        self._armed.append(trap := Trap(moment, subject))
        return trap

    def disarm(self):
        with self._lock:
            while self._armed:
                self._armed.pop().released.set()

    def forget_operations(self):
        with self._lock:
            self.started, self._in_step = {}, {}

    def step_of(self, subject):
        """The one that a worker is in, if any."""
        return next((each for each in list(self._in_step.values()) if each.target in subject.targets), None)

    def wrote(self, text):
        def is_due(trap):
            if not isinstance(trap.moment, Write) or trap.subject.name not in text:
                return False
            step = self.step_of(trap.subject)
            trap.writes += trap.moment.step in ("", step and step.step)
            return trap.writes == trap.moment.number

        self._hold(is_due)

    def _reached(self, seen):
        with self._lock:
            self.started.setdefault(seen.operation, seen)
            self._in_step[seen.operation] = seen
        if seen.edge == "after":
            self.progressed_at = time.monotonic()
        here, is_everyones = (Boundary(*seen[:3]), Boundary(*seen[:4])), seen.kind == "modules.converge"
        self._hold(lambda trap: trap.moment in here and (is_everyones or seen.target in trap.subject.targets), seen)
        with self._lock:
            if seen.edge != "before" and self._in_step.get(seen.operation) is seen:
                del self._in_step[seen.operation]

    def _hold(self, is_due, seen=None):
        with self._lock:
            due = [trap for trap in self._armed if not trap.sprung_at and is_due(trap)]
            for trap in due:
                trap.spring(seen or self.step_of(trap.subject))
        for trap in due:
            trap.released.wait(self._longest_hold)

    def _handler(traps):
        class Handler(StreamRequestHandler):
            def handle(self):
                if line := self.rfile.readline():
                    traps._reached(Sighting(*json.loads(line)))

        return Handler
