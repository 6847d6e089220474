import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from project.processes import children
from tests.support.processes import command_line, is_gone, pids_in
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

# Leaves three process ids in `pids`: a background job, a daemon in a session of its own, and itself.
FAMILY = """
sleep 600 & echo $! >> pids
(setsid sleep 600 > /dev/null 2>&1 & echo $! >> pids)
echo $$ >> pids
"""
WORKER = """
import os, sys
from project.processes import children, watchdogs
if sys.argv[2] == "kept":
    watchdogs.keep_watchdogs()
for script in ("true", sys.argv[1]):
    children.run(["sh", "-c", script], name="sh", permit=children.Unconditional(), timeout=600, env=os.environ)
"""


@pytest.fixture(autouse=True, params=["new", "kept"])
def watchdog(request):
    """Each promise also holds under one that has guarded a run before."""
    if request.param == "kept":
        request.getfixturevalue("kept_watchdogs")
        run("true")
    return request.param


class Revoked(Exception):
    pass


def run(script, **options):
    defaults = {"name": "The hook", "permit": children.Unconditional(), "timeout": 60}
    command = ["sh", "-c", script] if isinstance(script, str) else script
    return children.run(command, env=children.inherited_environment(), **defaults | options)


def family_is_gone(folder):
    pids = pids_in(folder / "pids")
    return len(pids) == 3 and all(map(is_gone, pids))


def test_input_output_and_the_exit_code_come_through():
    finished = run("cat; echo oops >&2; exit 3", stdin=b"x" * 1_000_000)
    assert (finished.stdout, finished.stderr, finished.ending) == (b"x" * 1_000_000, b"oops\n", "exited with code 3")


def test_arguments_reach_the_program_without_a_shell():
    assert run(["echo", "$HOME; *"]).stdout == b"$HOME; *\n"


def test_lines_are_passed_on_whole_also_an_unfinished_or_undecodable_one():
    lines = []
    run(r"printf on; printf 'e\n\377\nlast'", on_line=lines.append)
    assert "\n".join(lines) == "one\n\ufffd\nlast"


def test_death_by_a_signal_is_named():
    assert "killed by signal 9" in run("kill -9 $$").ending


@pytest.mark.parametrize(("mode", "reason"), [(None, "No such file"), (0o644, "Permission"), (0o755, "Exec format")])
def test_a_program_that_cannot_start_says_why(tmp_path, mode, reason):
    if mode:
        (tmp_path / "hook").write_text("no interpreter line")
        (tmp_path / "hook").chmod(mode)
    with pytest.raises(children.Unstartable, match=f"The hook could not be started: {reason}"):
        run([tmp_path / "hook"])


def test_a_program_is_looked_for_on_the_path_that_it_is_given(tmp_path):
    for folder, mode in (("locked", 0o644), ("open", 0o755)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tool").write_text(f"#!/bin/sh\necho {folder}")
        (tmp_path / folder / "tool").chmod(mode)

    def run_on(*folders):
        path = os.pathsep.join(str(tmp_path / each) for each in folders)
        return children.run(["tool"], name="It", permit=children.Unconditional(), timeout=60, env={"PATH": path})

    assert run_on("absent", "locked", "open").stdout == b"open\n"
    with pytest.raises(children.Unstartable, match="Permission"):
        run_on("absent", "locked", "absent")


def test_a_missing_folder_or_a_null_byte_starts_nothing(tmp_path):
    with pytest.raises(children.Unstartable, match="No such file"):
        run("true", cwd=tmp_path / "absent")
    with pytest.raises(ValueError, match="null byte"):
        run(["echo", "a\0b"])


def test_descendants_end_with_the_child(tmp_path):
    assert run(FAMILY, cwd=tmp_path).exit_code == 0
    assert family_is_gone(tmp_path)


def test_the_deadline_ends_even_a_family_that_ignores_sigterm(tmp_path, monkeypatch):
    monkeypatch.setattr(children, "GRACE_SECONDS", 0.1)
    with pytest.raises(children.OverLimit, match="did not finish within 2 s"):
        run(f"trap '' TERM; {FAMILY} wait", cwd=tmp_path, timeout=2)
    assert family_is_gone(tmp_path)


def test_a_revoked_permit_gives_the_child_time_for_its_last_words():
    lines = []

    class UntilReady(children.Unconditional):
        def check(self):
            if lines:
                raise Revoked

    script = "trap 'echo goodbye; exit' TERM; echo ready; while :; do sleep 0.05; done 2> /dev/null"
    with pytest.raises(Revoked):
        run(script, permit=UntilReady(), on_line=lines.append)
    assert lines == ["ready", "goodbye"]


def test_an_expired_permit_starts_nothing(tmp_path):
    class Expired(children.Unconditional):
        def valid_until(self):
            return time.monotonic() - 1

    with pytest.raises(children.Killed):
        run("touch ran", permit=Expired(), cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("flood", ["yes", "yes >&2", "cat /dev/zero"])
def test_a_flood_of_output_stops_the_child(flood):
    with pytest.raises(children.OverLimit, match="printed over 1 MiB"):
        run(flood, max_output=1 << 20, on_line=len)


def test_output_is_never_cut_short_in_silence(tmp_path):
    """The child fills a large pipe and ends while the worker is not reading."""
    script = "import fcntl, os; fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(1, b'\\n' * 900_000)"

    def dawdle(_):
        eventually(lambda: all(map(is_gone, watchdogs())))

    with pytest.raises(children.OverLimit):
        run([sys.executable, "-c", script], max_output=500_000, on_line=dawdle)


def watchdogs():
    living = [child for child in psutil.Process().children() if not is_gone(child)]
    return [child for child in living if children.watchdog.__file__ in command_line(child)]


def test_the_family_dies_with_its_worker(tmp_path, watchdog):
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
    command = [sys.executable, "-c", WORKER, f"{FAMILY} wait", watchdog]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as worker:
        try:
            eventually(lambda: len(pids_in(tmp_path / "pids")) == 3)
        finally:
            worker.kill()
    eventually(lambda: family_is_gone(tmp_path))


def test_a_killed_watchdog_leaves_no_background_job_running():
    jobs = []

    def kill_watchdog(line):
        watchdog, job = map(int, line.split())
        jobs.append(psutil.Process(job))
        os.kill(watchdog, signal.SIGKILL)

    with pytest.raises(children.Killed):
        run("sleep 30 & echo $PPID $!; wait", on_line=kill_watchdog)
    eventually(lambda: is_gone(*jobs), timeout=10)


def test_a_process_with_over_a_thousand_open_files_can_run_children():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        assert run("echo fine").stdout == b"fine\n"


def test_a_child_inherits_none_of_our_own_secrets(monkeypatch):
    for name in ("QUARTERDECK_SECRET_KEY", "DATABASE_URL", "REDIS_URL", "PGPASSWORD"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("TEAM", "platform")
    printed = run("env").stdout
    assert b"TEAM=platform" in printed and b"hunter2" not in printed
