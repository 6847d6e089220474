"""Runs `manage.py` in a fork of a process that has already imported its libraries, which is most of a start."""

import multiprocessing
import subprocess
from importlib import import_module

_PRELOADED = "tests.support.preloaded"
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([_PRELOADED])


def _manage(*arguments):
    import_module(_PRELOADED).manage(*arguments)  # never imported by the tests' own process


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, environment, folder, log):
        self._process = _context.Process(target=_manage, args=(arguments, environment, folder, log))
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self._process.exitcode is None:
            raise subprocess.TimeoutExpired("manage.py", timeout)
        return self._process.exitcode
