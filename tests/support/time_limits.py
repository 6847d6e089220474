"""Fails a test that hangs, and lets the run go on. Its set-up, its body and its teardown each have the whole limit.

pytest-timeout either takes SIGALRM, which steps need for their own deadlines, or ends the process without a teardown.
"""

import faulthandler
import signal
import threading
from contextlib import contextmanager

import pytest

QUICK_SECONDS = 180
SLOW_SECONDS = 600
AGAIN_SECONDS = 30  # a clean-up that the failure sets off may hang too


def pytest_configure(config):
    config.addinivalue_line("markers", "time_limit(seconds): in place of the limit for quick or for slow tests")


@contextmanager
def _limit(seconds):
    ended, main = threading.Event(), threading.get_ident()

    def interrupt():
        pause = seconds
        while not ended.wait(pause):
            signal.pthread_kill(main, signal.SIGUSR2)
            pause = min(seconds, AGAIN_SECONDS)

    def fail(*_):
        __tracebackhide__ = True
        if not ended.is_set():
            faulthandler.dump_traceback(2)  # of every thread, into the test's captured output
            pytest.fail(f"It is still here after the time limit of {seconds} s.")

    signal.signal(signal.SIGUSR2, fail)
    threading.Thread(target=interrupt, name="time limit", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item):
    usual = SLOW_SECONDS if item.get_closest_marker("slow") else QUICK_SECONDS
    with _limit(own.args[0] if (own := item.get_closest_marker("time_limit")) else usual):
        return (yield)


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call
