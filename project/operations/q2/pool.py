"""A django-q2 cluster whose processes can be killed at any moment.

The stock one shares locks between its processes. An idle worker holds the task queue's read lock, so killing it would
stall every other worker for good. Here they talk through sockets instead, which the kernel keeps consistent.

While all its workers are busy it forks a spare one, for the tiers that `fairness` keeps apart from ordinary work.
"""

import logging
import multiprocessing
import os
import pickle
import select
import signal
import socket
import struct
import time
import uuid
from contextlib import nullcontext, suppress
from typing import Any

from django.conf import settings
from django.db import Error, connections
from django_q.brokers import get_broker
from django_q.cluster import Sentinel
from django_q.conf import Conf
from django_q.worker import worker as work

from project.operations import fairness, upkeep, worker
from project.operations.membership import Membership, Seats
from project.operations.run import STOPPING_SECONDS
from project.processes import deadman, pulse
from project.processes.frozen import FrozenChildren
from project.processes.watchdog import die_with_parent
from project.processes.watchdogs import keep_watchdogs
from project.storage.sqlite.base import keep_connections

log = logging.getLogger(__name__)

# Work gives a fork its own copy of much that it shared, some 20 MB. A new fork gives that back.
RENEW_AFTER_IDLE_SECONDS = 50.0
IDLE_LOOK_SECONDS = 5.0

_MAX_MESSAGE_BYTES = 1 << 17
_RECYCLED = -2  # to django-q2, which then reports no death


class _Channel:
    """As much of `multiprocessing.Queue` as django-q2 uses."""

    def __init__(self) -> None:
        self._writer, self._reader = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        timeval = struct.pack("ll", *divmod(int(IDLE_LOOK_SECONDS * 1e6), 10**6))
        for end in (self._writer, self._reader):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeval)

    def put(self, item: Any) -> None:
        self._writer.send(pickle.dumps(item))

    def get(self) -> Any:
        return pickle.loads(_receive(self._reader, _MAX_MESSAGE_BYTES))

    def qsize(self) -> int:
        return len(select.select([self._reader], [], [], 0)[0])

    def empty(self) -> bool:
        return not self.qsize()


class _Handoff(_Channel):
    """Passes a task on only when a worker asks for one, so the rest stay in the database for any host to take."""

    def __init__(self) -> None:
        super().__init__()
        self._has_worked = self.is_spare = False  # each worker has its own copy

    def put(self, item: Any) -> None:
        # The request is used up last: a pusher killed in between must not leave a worker waiting unheard.
        _receive(self._writer, 1, socket.MSG_PEEK)
        super().put(item)
        _receive(self._writer, 1)

    def get(self) -> Any:
        self._reader.send(b"?")
        idle_since = time.monotonic()
        while True:
            pulse.beat()
            with suppress(BlockingIOError):
                task, self._has_worked = pickle.loads(self._reader.recv(_MAX_MESSAGE_BYTES)), True
                return task
            is_idle = time.monotonic() - idle_since > RENEW_AFTER_IDLE_SECONDS
            if is_idle and (self.is_spare or (self._has_worked and not _has_helpers())):
                with suppress(BlockingIOError):  # then a task is on its way
                    self._writer.recv(1, socket.MSG_DONTWAIT)  # takes the request back
                    return "STOP"

    def dismiss(self, workers: int) -> None:
        for _ in range(workers):
            super().put("STOP")


def _receive(end: socket.socket, size: int, flags: int = 0) -> bytes:
    """Waits for as long as it takes. Waiting for work, or for a free worker, is no hang."""
    while True:
        pulse.beat()
        with suppress(BlockingIOError):
            return end.recv(size, flags)


def _has_helpers() -> bool:
    """Such as the fork server of Python hooks, which is worth keeping warm."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class _Cell:
    """A number in shared memory that stands in for both `multiprocessing.Value` and `Event`, without their locks."""

    def __init__(self, value: float = 0) -> None:
        self._shared = multiprocessing.RawValue("d", value)

    @property
    def value(self) -> float:
        return float(self._shared.value)

    @value.setter
    def value(self, value: float) -> None:
        self._shared.value = value

    def get_lock(self) -> nullcontext[None]:
        return nullcontext()

    def set(self) -> None:
        self.value = 1

    def is_set(self) -> bool:
        return bool(self.value)

    def wait(self, seconds: float) -> bool:
        time.sleep(0 if self.is_set() else seconds)
        return self.is_set()


class _Pool(Sentinel):  # type: ignore[misc]
    def __init__(self, name: str, stop_by: _Cell) -> None:
        super().__init__(stop_by, _Cell(), uuid.uuid4(), get_broker(name), start=False)
        self.task_queue, self.result_queue, self.event_out = _Handoff(), _Channel(), stop_by
        self._ended_frozen: set[int] = set()

    def spawn_process(self, *arguments: Any) -> Any:
        deadman.allow(fuse := deadman.Fuse())
        with pulse.using(own := pulse.Pulse()):
            process = super().spawn_process(*arguments)
        process.pulse, process.fuse = own, fuse
        return process

    def spawn_worker(self) -> None:
        self.task_queue.is_spare = len(self.pool) >= self.pool_size
        self.spawn_process(work, self.task_queue, self.result_queue, _Cell(-1), self.timeout)

    def guard(self) -> None:
        """Unlike the stock one it notices frozen members, and leaves time limits to the steps."""
        frozen, busy_looks = FrozenChildren(), 0
        while not self.stop_event.wait(Conf.GUARD_CYCLE):
            members = {**dict.fromkeys(self.pool, "worker"), self.pusher: "pusher", self.monitor: "monitor"}
            pulse.beat(also_for=[member.pulse for member in members])
            self._ended_frozen.update(frozen.end_overdue({member.pid: name for member, name in members.items()}))
            for member in members:
                if not member.is_alive():
                    self.reincarnate(member)
            busy_looks = busy_looks + 1 if len(worker.membership.seats.taken()) >= len(self.pool) else 0
            if busy_looks > 1 and len(self.pool) < fairness.most_workers(self.pool_size):
                self.spawn_worker()
        self.stop()

    def reincarnate(self, process: Any) -> None:
        if self.stop_event.is_set():
            return
        if process in self.pool and process.exitcode == 0:
            process.timer.value = _RECYCLED
        worker.membership.seats.leave(process.pid, None)
        if process.exitcode == -signal.SIGKILL and (why := process.fuse.why()):
            log.error("The worker %d was ended. %s", process.pid, why)
        if process.pid in self._ended_frozen:
            self._ended_frozen.remove(process.pid)  # its watchdogs may be frozen too, so its lease has to run out
        elif process in self.pool:
            with suppress(Error):  # the lease then simply runs out
                upkeep.worker_died(worker.identity(process.pid))
        if process in self.pool and len(self.pool) > self.pool_size:
            self.pool.remove(process)
        else:
            super().reincarnate(process)

    def stop(self) -> None:
        self.pusher.kill()
        self.task_queue.dismiss(len(self.pool))
        give_up_at = self.stop_event.value + STOPPING_SECONDS + 1
        for process in self.pool:
            process.join(max(give_up_at - time.monotonic(), 0))
        self.result_queue.put("STOP")
        self.monitor.join(1)
        for process in (*self.pool, self.monitor):
            process.kill()


def serve(name: str) -> None:
    """Runs the pool in this process until SIGTERM. Steps get the grace period to finish, and are then interrupted."""
    Conf.WORKERS, Conf.CLUSTER_NAME = settings.WORKER_POOLS[name], name
    stop_by = _Cell()
    worker.membership = Membership(name, stop_by, Seats(fairness.most_workers(Conf.WORKERS)))
    pool = _Pool(name, stop_by)
    sentinel = os.getpid()

    def begin_stopping(*_: Any) -> None:
        if os.getpid() == sentinel and not stop_by.is_set():
            stop_by.value = time.monotonic() + settings.SHUTDOWN_GRACE

    signal.signal(signal.SIGTERM, begin_stopping)
    os.register_at_fork(before=connections.close_all, after_in_child=lambda: die_with_parent(signal.SIGKILL))
    os.register_at_fork(after_in_child=keep_connections)  # each heartbeat has a thread of its own
    os.register_at_fork(after_in_child=keep_watchdogs)
    pool.start()
