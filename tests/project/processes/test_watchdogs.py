"""A watchdog that is kept for the next run."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from project.processes import children
from tests.support.processes import is_gone
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kept_watchdogs")


def run(script, variables=None, **options):
    defaults = {"name": "It", "permit": children.Unconditional(), "timeout": 60}
    return children.run(["sh", "-c", script], env={**os.environ, **(variables or {})}, **defaults | options).stdout


def guard_of_a_run():
    return psutil.Process(int(run("echo $PPID")))


def in_a_row(*calls):
    """What they printed after the id of their watchdog, once they had the same. A stalled machine loses it."""

    def attempt():
        guards, printed = zip(*(call().split(b"\n", 1) for call in calls), strict=True)
        assert len(set(guards)) == 1
        return printed

    return eventually(attempt)


def test_the_next_run_has_the_same_watchdog_and_nothing_else_of_the_last(tmp_path):
    script = 'echo $PPID; echo "$SECRET"; pwd -P; cat; ls /proc/self/fd'

    first, second = in_a_row(
        lambda: run(script, {"SECRET": "hunter2"}, cwd=tmp_path, stdin=b"input\n"), lambda: run(script)
    )

    assert first.decode().split("\n") == ["hunter2", str(tmp_path.resolve()), "input", *"0123", ""]
    assert second.decode().split("\n") == ["", str(Path.cwd()), *"0123", ""]


def test_a_watchdog_gathers_no_descriptors_or_timers():
    script = "echo $PPID; until ls -l /proc/$PPID/fd | grep -q pidfd; do :; done; ls /proc/$PPID/fd /proc/$PPID/task"
    script += "; grep -c ID: /proc/$PPID/timers"

    assert len(set(in_a_row(*[lambda: run(script)] * 5))) == 1


def test_runs_at_the_same_time_have_a_watchdog_each(tmp_path):
    guard_of_a_run()
    os.mkfifo(tmp_path / "meeting")
    scripts = ["echo $PPID; cat meeting", "echo $PPID; : > meeting"]

    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(lambda script: run(script, cwd=tmp_path), scripts))) == 2


def test_an_idle_watchdog_ends_and_leaves_nothing(kept_watchdogs):
    guard = guard_of_a_run()

    eventually(lambda: not guard.is_running() and not kept_watchdogs)  # not even a zombie

    assert guard_of_a_run() != guard


def test_one_that_was_killed_while_idle_is_passed_over(kept_watchdogs):
    guard = guard_of_a_run()
    kept = kept_watchdogs.pop()  # or it would be forgotten before the next run finds it
    guard.kill()
    eventually(lambda: not guard.is_running())
    kept_watchdogs.append(kept)

    assert run("echo fine") == b"fine\n"


def test_one_whose_run_was_stopped_gets_no_other():
    guards = []

    with pytest.raises(children.OverLimit):
        run("echo $PPID >&2; cat /dev/zero", max_output=1 << 20, on_error_line=guards.append)

    assert is_gone(int(guards[0]))


@pytest.mark.slow
def test_the_kernel_ends_one_that_froze_while_idle_and_its_run_does_not_start(tmp_path):
    guard = guard_of_a_run()
    eventually(lambda: guard.status() == psutil.STATUS_SLEEPING)
    guard.suspend()

    with pytest.raises(children.Killed):
        run("touch ran", cwd=tmp_path)

    assert is_gone(guard) and not (tmp_path / "ran").exists()
