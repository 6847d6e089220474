"""Runs one program at a time and sees to it that neither it nor its descendants outlive their worker's right to act.

    python -I -S watchdog.py < SOCKET

Each message on the socket brings the descriptors of one run: request, lifeline, report, stdin, stdout and stderr. Only
the forked child reads the request, so no run's arguments or environment stay in the watchdog's memory.

The worker writes expiry times (CLOCK_MONOTONIC) to the lifeline. When that closes, because the worker died or gave
up, or the latest time passes, because the worker froze, the program gets SIGTERM and after the grace period SIGKILL.
If the watchdog is frozen too, the kernel kills it a little later, and the program's process group with it.

A Helm or hook run may have to wait for its start, so it imports only what loads at once and nothing from the project.
"""

import _signal  # type: ignore[import-not-found]  # `signal` pulls in enum, which doubles the start-up time
import _socket
import ctypes
import fcntl
import marshal
import os
import select
import time

TYPE_CHECKING = False  # `typing` is slow to import too
if TYPE_CHECKING:
    from collections.abc import Callable

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
SIGEV_SIGNAL = 0
TIMER_ABSTIME = 1
OVERDUE_SECONDS = 0.8  # past the grace period; a lease leaves one second
IDLE_SECONDS = 2.0  # then it ends
FROZEN_SECONDS = 10.0  # past that
_DESCRIPTORS, _INT_BYTES = 6, ctypes.sizeof(ctypes.c_int)
_libc = ctypes.CDLL(None, use_errno=True)


def die_with_parent(signal_number: int) -> None:
    _libc.prctl(PR_SET_PDEATHSIG, signal_number, 0, 0, 0)


class KillTimer:
    """The kernel sends this process SIGKILL at the set time, also while it is stopped."""

    def __init__(self) -> None:
        self._library = _libc if hasattr(_libc, "timer_create") else ctypes.CDLL("librt.so.1", use_errno=True)
        self._id = ctypes.c_void_p()
        event = (ctypes.c_int * 16)()  # `struct sigevent`: a pointer, the signal, how to notify, padding
        after_pointer = ctypes.sizeof(ctypes.c_void_p) // ctypes.sizeof(ctypes.c_int)
        event[after_pointer], event[after_pointer + 1] = _signal.SIGKILL, SIGEV_SIGNAL
        if self._library.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._id)):
            raise OSError(ctypes.get_errno(), "Cannot create a timer")

    def set(self, at: float) -> None:
        once = (ctypes.c_long * 4)(0, 0, *divmod(int(at * 1e9), 10**9))  # `struct itimerspec`
        self._library.timer_settime(self._id, TIMER_ABSTIME, once, None)

    def clear(self) -> None:
        self.set(0)


def _take_along(group: int) -> tuple[int, int]:
    """However this process ends, the kernel closes one end of this pipe first, and the other then kills the group."""
    for end in (ends := os.pipe()):
        fcntl.fcntl(end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(end, fcntl.F_SETSIG, _signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    return ends


def fork(become: "Callable[[], object]") -> int:
    """`become` turns the child into the program, and never returns."""
    watchdog = os.getpid()
    if pid := os.fork():
        return pid
    try:
        os.setpgid(0, 0)
        die_with_parent(_signal.SIGKILL)
        for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGINT):
            _signal.signal(ignored, _signal.SIG_DFL)
        if os.getppid() == watchdog:
            become()
    finally:
        os._exit(127)


def try_to(start: "Callable[[], object]", report: int) -> None:
    try:
        start()
    except OSError as error:
        os.write(report, b"unstartable %d\n" % (error.errno or 0))
        os._exit(127)


def readable(descriptors: list[int], seconds: float) -> list[int]:
    """Waits at most this long for one of them. Hanging up counts."""
    poller = select.poll()  # `select` refuses numbers above 1023, which a busy web process passes down
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll(max(seconds, 0) * 1000)]


def _outlives_lifeline(exited: int, lifeline: int, expires_at: float, on_renewal: "Callable[[float], None]") -> bool:
    while (remaining := expires_at - time.monotonic()) > 0:
        ready = readable([exited, lifeline], min(remaining, 3600))
        if exited in ready:
            return False
        if lifeline in ready:
            if not (renewals := os.read(lifeline, 1 << 16)):
                break
            on_renewal(expires_at := float(renewals.split()[-1]))
    return True


def _signal_group(pid: int, signal_number: int) -> None:
    try:
        os.killpg(pid, signal_number)
    except ProcessLookupError:  # it has not made its group yet, or has left it
        os.kill(pid, signal_number)


def _children() -> list[int]:
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{entry}/stat", "rb") as stat:  # noqa: PTH123
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(entry))
        except (OSError, IndexError):
            continue
    return found


def _kill_orphans() -> None:
    """Descendants that left the process group end up as our own children, a generation at a time."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in _children():
                    os.kill(pid, _signal.SIGKILL)
                os.waitpid(-1, 0)
    except ChildProcessError:
        return


def guard(lifeline: int, report: int, grace: float, timer: KillTimer, start: "Callable[[], int]") -> None:
    """`start` lets a child from `fork` run the program, and returns its id."""
    os.set_inheritable(lifeline, False)
    os.set_inheritable(report, False)
    _libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A service manager may signal every process at once. The worker decides what happens then.
    _signal.signal(_signal.SIGTERM, lambda *_: None)
    if not (first := os.read(lifeline, 1 << 16)) or (expires_at := float(first.split()[-1])) < time.monotonic():
        return

    def postpone_kill(expiry: float) -> None:
        timer.set(expiry + grace + OVERDUE_SECONDS)

    postpone_kill(expires_at)
    pid = start()
    tether = _take_along(pid)
    exited = os.pidfd_open(pid)
    if stopped := _outlives_lifeline(exited, lifeline, expires_at, postpone_kill):
        _signal_group(pid, _signal.SIGTERM)
        readable([exited], grace)
    _signal_group(pid, _signal.SIGKILL)
    timer.clear()
    _, status, usage = os.wait4(pid, 0)
    _kill_orphans()
    _close(exited, *tether)
    code = os.waitstatus_to_exitcode(status)
    try:
        os.write(report, b"ended %d %d %f %f %d\n" % (code, stopped, usage.ru_utime, usage.ru_stime, usage.ru_maxrss))
    except BrokenPipeError:  # the worker is dead
        return


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _execute(request: int, streams: list[int]) -> None:
    for standard, descriptor in enumerate(streams):
        os.dup2(descriptor, standard)
    paths, arguments, environment, folder = marshal.loads(os.read(request, os.fstat(request).st_size))
    if folder:
        os.chdir(folder)
    errors = []
    for path in paths:
        try:
            os.execve(path, arguments, environment)
        except OSError as error:
            errors.append(error)
    raise next((each for each in errors if not isinstance(each, FileNotFoundError | NotADirectoryError)), errors[-1])


def _run(grace: float, timer: KillTimer, request: int, lifeline: int, report: int, *streams: int) -> None:
    def start() -> int:
        return fork(lambda: try_to(lambda: _execute(request, [*streams]), report))

    guard(lifeline, report, grace, timer, start)
    _close(request, lifeline, *streams, report)


def _main() -> None:
    worker, timer = _socket.socket(fileno=0), KillTimer()
    while True:
        timer.set(time.monotonic() + IDLE_SECONDS + FROZEN_SECONDS)  # or a run that it is handed could wait for ever
        if not readable([worker.fileno()], IDLE_SECONDS):
            worker.shutdown(_socket.SHUT_RD)  # a run has either arrived by now, or its sender is told that it failed
        grace, rights, _, _ = worker.recvmsg(64, _socket.CMSG_LEN(_DESCRIPTORS * _INT_BYTES), _socket.MSG_CMSG_CLOEXEC)
        timer.clear()
        if not grace:
            return
        _run(float(grace), timer, *memoryview(rights[0][2]).cast("i"))


if __name__ == "__main__":
    _main()
