"""Runs one program and sees to it that neither it nor its descendants outlive their worker's right to act.

    python -I -S watchdog.py LIFELINE_FD REPORT_FD GRACE_SECONDS PROGRAM [ARGUMENT...]

The worker writes expiry times (CLOCK_MONOTONIC) to the lifeline. When that closes, because the worker died or gave
up, or the latest time passes, because the worker froze, the program gets SIGTERM and after the grace period SIGKILL.

It starts once for every Helm or hook run, so it imports only what loads at once and nothing from the project.
"""

import _signal  # type: ignore[import-not-found]  # `signal` pulls in enum, which doubles the start-up time
import ctypes
import os
import select
import sys
import time

TYPE_CHECKING = False  # `typing` is slow to import too
if TYPE_CHECKING:
    from collections.abc import Callable

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def die_with_parent(signal_number: int) -> None:
    _libc.prctl(PR_SET_PDEATHSIG, signal_number, 0, 0, 0)


def _start(become: "Callable[[], object]", report: int) -> int:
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
    except OSError as error:
        os.write(report, b"unstartable %d\n" % (error.errno or 0))
    os._exit(127)


def _readable(descriptors: list[int], seconds: float) -> list[int]:
    poller = select.poll()  # `select` refuses numbers above 1023, which a busy web process passes down
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll(seconds * 1000)]


def _outlives_lifeline(exited: int, lifeline: int, expires_at: float) -> bool:
    while (remaining := expires_at - time.monotonic()) > 0:
        ready = _readable([exited, lifeline], min(remaining, 3600))
        if exited in ready:
            return False
        if lifeline in ready:
            if not (renewals := os.read(lifeline, 1 << 16)):
                break
            expires_at = float(renewals.split()[-1])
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


def guard(lifeline: int, report: int, grace: float, become: "Callable[[], object]") -> None:
    """`become` turns a forked child into the program, and never returns."""
    os.set_inheritable(lifeline, False)
    os.set_inheritable(report, False)
    _libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A service manager may signal every process at once. The worker decides what happens then.
    _signal.signal(_signal.SIGTERM, lambda *_: None)
    if not (first := os.read(lifeline, 1 << 16)) or (expires_at := float(first.split()[-1])) < time.monotonic():
        return
    pid = _start(become, report)
    exited = os.pidfd_open(pid)
    if stopped := _outlives_lifeline(exited, lifeline, expires_at):
        _signal_group(pid, _signal.SIGTERM)
        _readable([exited], grace)
    _signal_group(pid, _signal.SIGKILL)
    _, status, usage = os.wait4(pid, 0)
    _kill_orphans()
    code = os.waitstatus_to_exitcode(status)
    try:
        os.write(report, b"ended %d %d %f %f %d\n" % (code, stopped, usage.ru_utime, usage.ru_stime, usage.ru_maxrss))
    except BrokenPipeError:  # the worker is dead
        return


if __name__ == "__main__":
    guard(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), lambda: os.execvp(sys.argv[4], sys.argv[4:]))
