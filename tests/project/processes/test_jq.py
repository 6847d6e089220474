import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from project.processes import jq, jq_worker
from tests.support.processes import command_line, is_gone
from tests.support.waiting import eventually

ENDLESS = "until(false; .)"


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if not is_gone(child) and jq_worker.__file__ in command_line(child)]


def test_no_output_one_output_several_and_a_failure():
    none, one, failed, several, broken = jq.apply(".[] # all", [b"[]", b'["\\u00e9\\n"]', b"3", b"[1,\n{}]", b"{"])
    assert (none, one, several) == (None, "é\n", [1, {}])
    assert isinstance(failed, jq.FilterError) and "Cannot iterate over number" in str(failed)
    assert "not JSON" in str(broken)


def test_numbers_stay_whole_and_finite():
    assert jq.apply(".", [b"9007199254740993", b"1e999"]) == [2**53 + 1, sys.float_info.max]


def test_a_long_list_keeps_its_order():
    documents = [json.dumps({"n": n, "padding": "x" * 3000}).encode() for n in range(1500)]
    assert [result["n"] for result in jq.apply(".", documents)] == list(range(1500))


@pytest.mark.parametrize(
    ("program", "reason"),
    [(".a |", "syntax error"), ("nope", "nope/0 is not defined"), ("", "not given"), (".\0", "NUL"), (".) | (.", "")],
)
def test_a_filter_that_does_not_compile(program, reason):
    with pytest.raises(jq.FilterError, match=f"does not compile: .*{reason}"):
        jq.check(program)
    with pytest.raises(jq.FilterError):
        jq.apply(program, [b"1"])
    assert jq.apply("def twice: . * 2; twice", [b"1"]) == [2]


def test_the_environment_is_empty():
    assert jq.apply("$ENV, env", [b"1"]) == [[{}, {}]]


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (".a.b", "Cannot index string with"),
        (".a as $a | 1 | .[$a]", "Cannot index number with string"),
        (".a[]", "Cannot iterate over string"),
        (".a + 1", "string and number cannot be added"),
        (".a | tonumber", ""),
        (".a | fromjson", "fromjson"),
        ("error(.a)", "not shown"),
        ("error", "not shown"),
        ('error("no replicas")', "no replicas"),
    ],
)
def test_an_error_never_quotes_the_document(program, said):
    [error] = jq.apply(program, [b'{"a": "hunter2"}'])
    assert isinstance(error, jq.FilterError) and said in str(error) and "hunt" not in str(error)


@pytest.mark.parametrize(
    ("program", "limit"),
    [
        (ENDLESS, "2 s of CPU"),
        ('"x" * 1000000000', "512 MiB of memory"),
        ('"x" * 100000 | repeat(.)', "8 MiB of output"),
        ('"x" * 1000000', "larger than all its input"),
    ],
)
def test_a_runaway_filter_fails_alone(program, limit, monkeypatch):
    monkeypatch.setattr(jq, "MAX_GROWTH_BYTES", 2 << 20)
    with ThreadPoolExecutor() as threads:
        runaway = threads.submit(jq.apply, program, [b"1"] * 5)
        assert jq.apply(". + 1", [b"1"]) == [2]
        with pytest.raises(jq.Runaway, match=limit):
            runaway.result()
    assert jq.apply(". + 1", [b"2"]) == [3]


def test_threads_share_a_few_processes_that_outlive_them():
    with ThreadPoolExecutor(12) as threads:
        results = list(threads.map(lambda n: jq.apply(f". + {n % 7}", [b"%d" % n]), range(200)))
    assert results == [[n + n % 7] for n in range(200)]
    running = workers()
    assert 1 <= len(running) <= jq.POOL_SIZE
    assert (jq.apply(".", [b"1"]), workers()) == ([1], running)


def test_a_killed_process_is_replaced():
    jq.check(".")
    for worker in workers():
        worker.kill()
    assert jq.apply(".", [b"1"]) == [1]


def test_an_interrupted_call_leaves_no_answer_for_the_next():
    class Interrupted(BaseException):
        pass

    def interrupt(*_):
        raise Interrupted

    def once_busy():
        eventually(lambda: any(sum(worker.cpu_times()[:2]) > spent[worker] + 0.1 for worker in spent))
        os.kill(os.getpid(), signal.SIGUSR1)

    jq.check(".")
    spent = {worker: sum(worker.cpu_times()[:2]) for worker in workers()}
    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with ThreadPoolExecutor() as threads, pytest.raises(Interrupted):
            threads.submit(once_busy)
            jq.apply(ENDLESS, [b"1"])
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert len(workers()) == len(spent) - 1
    assert jq.apply(".", [b"7"]) == [7]


FORKING = """
import os, sys
from project.processes import jq

jq.check(".")
child = os.fork()
mine = os.getpid()
assert all(jq.apply(".", [b"%d" % mine]) == [mine] for _ in range(300))
os.write(1, b"%d\\n" % mine)
sys.stdin.read()
"""


def test_a_fork_has_processes_of_its_own_and_each_dies_with_its_parent():
    with subprocess.Popen([sys.executable, "-c", FORKING], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        [child] = {int(parent.stdout.readline()) for _ in range(2)} - {parent.pid}
        [parents], [childs] = workers(parent.pid), workers(child)

        parent.kill()
        eventually(lambda: is_gone(parents))
        assert not is_gone(childs)
    eventually(lambda: is_gone(childs))
