import subprocess
import sys

from tests.support.server import REPOSITORY

SUITE = """
import signal, threading, pytest

pytestmark = pytest.mark.time_limit(1)

@pytest.fixture
def stuck_afterwards():
    yield
    threading.Event().wait()  # in the teardown

def test_hangs(stuck_afterwards):
    signal.setitimer(signal.ITIMER_REAL, 0)  # as a step does when it ends
    threading.Event().wait()  # in the body

@pytest.mark.time_limit(60)
def test_next():
    pass
"""


def test_a_hang_is_shown_where_it_is_and_the_run_goes_on(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.time_limits", "-p", "xdist", "--numprocesses", "1"]
    environment = {"PYTHONPATH": str(REPOSITORY), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed, 1 error" in output
    assert "still here after the time limit of 1 s" in output
    assert ">       threading.Event().wait()  # in the body" in output
    assert ">       threading.Event().wait()  # in the teardown" in output
