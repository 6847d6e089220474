import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from project.processes import children, warm
from tests.project.processes.test_children import FAMILY, Revoked, family_is_gone
from tests.support.processes import is_gone, pids_in
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

PRELOAD = "tests.project.processes.script_runner"
WORKER = f"""
import os, pathlib, sys
from project.processes import children, warm
warm.run(pathlib.Path(sys.argv[1]), [], preload="{PRELOAD}", name="It", permit=children.Unconditional(), timeout=600,
         env=os.environ)
"""
WAIT = "\nsignal.pause()"


def shell(script):
    return f"subprocess.run(['sh', '-c', {script!r}])"


@pytest.fixture(scope="module", autouse=True)
def no_server_left():
    yield
    warm.stop()


@pytest.fixture
def run(tmp_path):
    numbers = itertools.count()

    def run(source, *arguments, **options):
        path = tmp_path / f"script{next(numbers)}.py"
        path.write_text(source)
        defaults = {"preload": PRELOAD, "name": "The hook", "permit": children.Unconditional(), "timeout": 60}
        return warm.run(path, arguments, **defaults | {"env": {"PATH": os.defpath}, "cwd": tmp_path} | options)

    return run


def server_of(run):
    return psutil.Process(int(run("print(IMPORTED_BY)").stdout))


def test_arguments_environment_folder_output_and_figures_come_through(run, tmp_path):
    source = "print(arguments, dict(os.environ), os.getcwd()); sys.stderr.write('é'); code = 3; x = b'x' * (64 << 20)"
    finished = run(source, "--config", env={"TEAM": "platform"})
    assert finished.stdout.decode() == f"['--config'] {{'TEAM': 'platform'}} {tmp_path}\n"
    assert (finished.stderr.decode(), finished.exit_code) == ("é", 3)
    assert finished.max_rss_bytes > 64 << 20 and finished.user_seconds + finished.system_seconds > 0


def test_runs_are_forks_of_one_import_and_share_no_state(run):
    source = "print([IMPORTED_BY, os.getpid(), os.getpgrp(), len(runs)])"
    (importers, pids, groups, counts) = zip(*(json.loads(run(source).stdout) for _ in range(3)), strict=True)
    assert len(set(importers)) == 1 and len({*pids, *importers}) == 4
    assert (groups, counts) == (pids, (1, 1, 1))


def test_the_server_has_nothing_of_its_owner(run, monkeypatch):
    warm.stop()
    monkeypatch.setenv("QUARTERDECK_SECRET_KEY", "hunter2")
    assert "hunter2" not in str(server_of(run).environ())
    assert run("print({'django', 'psutil'} & sys.modules.keys())").stdout == b"set()\n"


def test_a_run_holds_only_the_standard_descriptors(run):
    assert run("print(os.listdir('/proc/self/fd'))").stdout == b"['0', '1', '2', '3']\n"  # the listing is the last


@pytest.mark.parametrize(
    ("source", "code", "printed"),
    [
        ("sys.exit()", 0, ""),
        ("sys.exit(4)", 4, ""),
        ("sys.exit('no')", 1, "no"),
        ("open('/missing')", 1, "FileNotFoundError"),
        ("os.kill(os.getpid(), signal.SIGTERM)", -15, ""),
        ("import atexit; atexit.register(sys.stderr.write, 'bye')", 0, "bye"),
        ("import threading; threading.Timer(0.01, sys.stderr.write, ['late']).start()", 0, "late"),
    ],
)
def test_a_run_ends_as_an_interpreter_would(run, source, code, printed):
    finished = run(source)
    assert finished.exit_code == code and printed in finished.stderr.decode()


def test_descendants_end_with_the_run(run, tmp_path):
    assert run(shell(FAMILY)).exit_code == 0
    assert family_is_gone(tmp_path)


def test_the_deadline_ends_even_a_family_that_ignores_sigterm(run, tmp_path, monkeypatch):
    monkeypatch.setattr(children, "GRACE_SECONDS", 0.1)
    with pytest.raises(children.OverLimit, match="did not finish within 2 s"):
        run(f"signal.signal(signal.SIGTERM, signal.SIG_IGN); {shell(FAMILY)}{WAIT}", timeout=2)
    assert family_is_gone(tmp_path)


def test_a_flood_of_output_stops_the_run(run):
    with pytest.raises(children.OverLimit, match="printed over 1 MiB"):
        run("while True: print('y' * 1000)", max_output=1 << 20)


def test_a_revoked_permit_stops_the_run(run):
    lines = []

    class UntilReady(children.Unconditional):
        def check(self):
            if lines:
                raise Revoked

    with pytest.raises(Revoked):
        run("print(os.getpid())" + WAIT, permit=UntilReady(), on_line=lines.append)
    assert not psutil.pid_exists(int(lines[0]))


def test_an_expired_permit_starts_nothing(run, tmp_path):
    class Expired(children.Unconditional):
        def valid_until(self):
            return time.monotonic() - 1

    with pytest.raises(children.Killed):
        run("open('ran', 'w')", permit=Expired())
    assert not (tmp_path / "ran").exists()


def test_a_missing_folder_is_unstartable(run, tmp_path):
    with pytest.raises(children.Unstartable, match="No such file"):
        run("", cwd=tmp_path / "missing")


def test_a_preload_that_cannot_be_imported_says_why(run):
    with pytest.raises(children.Killed, match="No module named 'missing'"):
        run("", preload="missing")


def test_threads_run_at_once_on_one_server(run, tmp_path):
    warm.stop()
    (tmp_path / "here").mkdir()
    source = """
import time
open('here/' + os.environ['N'], 'w').close()
while len(os.listdir('here')) < 8: time.sleep(0.01)
print([int(os.environ['N']), IMPORTED_BY])"""
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: json.loads(run(source, env={"N": str(n)}).stdout), range(8)))
    assert answers == [[n, server_of(run).pid] for n in range(8)]


def test_a_forked_owner_gets_a_server_of_its_own(run):
    ours = server_of(run)
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    owner = context.Process(target=lambda: answers.put(server_of(run).ppid()))
    owner.start()
    assert answers.get(timeout=30) == owner.pid
    owner.join()
    assert server_of(run) == ours


def test_a_run_survives_its_server_and_the_next_gets_a_new_one(run):
    first = server_of(run)
    assert run("os.kill(IMPORTED_BY, signal.SIGKILL); print('still here')").stdout == b"still here\n"
    assert server_of(run) != first and is_gone(first)


def test_a_frozen_server_costs_one_deadline(run):
    frozen = server_of(run)
    frozen.suspend()
    for forked_ahead in frozen.children():
        with suppress(psutil.NoSuchProcess):  # the watchdog of the last run
            forked_ahead.suspend()
    with pytest.raises(children.OverLimit):
        run("", timeout=0.2)
    assert server_of(run) != frozen and is_gone(frozen)


@pytest.mark.parametrize("generation", [0, 1])
def test_a_process_that_dies_while_it_stands_by_fails_no_run(run, generation):
    server = server_of(run)
    ahead = eventually(lambda: len(found := server.children(recursive=True)) == 2 and found)
    ahead[generation].kill()
    eventually(lambda: is_gone(ahead[generation]))
    assert run("print('ran')").stdout == b"ran\n"


def test_a_killed_watchdog_leaves_no_background_job_running(run):
    jobs = []

    def kill_watchdog(line):
        watchdog, job = map(int, line.split())
        jobs.append(psutil.Process(job))
        os.kill(watchdog, signal.SIGKILL)

    with pytest.raises(children.Killed):
        run("print(os.getppid(), subprocess.Popen(['sleep', '30']).pid)" + WAIT, on_line=kill_watchdog)
    eventually(lambda: is_gone(*jobs), timeout=10)


def test_the_family_and_the_server_die_with_their_worker(tmp_path):
    (tmp_path / "script.py").write_text(shell(FAMILY) + WAIT)
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
    with subprocess.Popen([sys.executable, "-c", WORKER, "script.py"], cwd=tmp_path, env=environment) as worker:
        try:
            eventually(lambda: len(pids_in(tmp_path / "pids")) == 3)
            descendants = psutil.Process(worker.pid).children(recursive=True)
        finally:
            worker.kill()
    eventually(lambda: family_is_gone(tmp_path) and all(map(is_gone, descendants)))
