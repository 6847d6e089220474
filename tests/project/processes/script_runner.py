"""What the tests of warm runs preload."""

import os

IMPORTED_BY = os.getpid()
runs = []


def rehearse():
    """There is nothing worth it."""


def main(path, arguments):
    runs.append(path)
    scope = {"arguments": arguments, "IMPORTED_BY": IMPORTED_BY, "runs": runs, "code": 0}
    exec("import os, signal, subprocess, sys\n" + path.read_text(), scope)
    return scope["code"]
