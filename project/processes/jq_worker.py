"""The process in which jq filters run. It is started as a script, and so imports nothing of the project.

A request is a JSON line `[program, [length, ...]]` followed by the documents. The answer is one line for the program
and, if that compiled, one for each document. A line starts with one of the marks below.
"""

import functools
import importlib
import json
import os
import resource
import select
import signal
import sys
from typing import Any

CPU_SECONDS = 2.0
MEMORY_BYTES = 512 << 20
OUTPUT_BYTES = 8 << 20

DONE, FAILED, TOO_MUCH_OUTPUT, OUT_OF_MEMORY = b"=", b"!", b">", b"M"


@functools.lru_cache(maxsize=256)
def _compile(program: str) -> Any:
    library = importlib.import_module("jq")
    library.compile(program)  # so that an error points into the program as it was written
    # jq's own text keeps large integers whole; the binding's conversion rounds them to doubles.
    return library.compile(f"({program}\n\n) | tojson")


def _filter(program: str, document: bytes | None) -> bytes:
    compiled = _compile(program)
    outputs, size = [], 0
    for output in () if document is None else compiled.input_text(document.decode(errors="replace")):
        outputs.append(output.encode(errors="replace"))
        if (size := size + len(outputs[-1]) + 1) > OUTPUT_BYTES:
            return TOO_MUCH_OUTPUT
    return DONE + (b"[%b]" % b",".join(outputs) if len(outputs) > 1 else outputs[0] if outputs else b"null")


def _answer(program: str, document: bytes | None) -> bytes:
    # jq never returns to Python while it works, so the limit is SIGPROF's default action, which ends the process.
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        line = _filter(program, document)
    except (ValueError, RecursionError) as error:
        line = FAILED + json.dumps(str(error)[:2000]).encode()
    except MemoryError:
        line = OUT_OF_MEMORY
    signal.setitimer(signal.ITIMER_PROF, 0)
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
    return line[:1]


def _confine() -> None:
    os.environ.clear()  # Python itself sets LC_CTYPE
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the documents
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    memory = MEMORY_BYTES if hard == resource.RLIM_INFINITY else min(hard, MEMORY_BYTES)
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


def main(parent: int, library_folder: str) -> None:
    _confine()
    sys.path.append(library_folder)
    requests = sys.stdin.buffer
    # The parent's end closes the connection, unless a fork has caught a copy of it.
    while os.getppid() == parent:
        if not select.select([requests], [], [], 5)[0]:
            continue
        if not (header := requests.readline()):
            return
        program, lengths = json.loads(header)
        documents = [requests.read(length) for length in lengths]
        if _answer(program, None) == DONE:
            for document in documents:
                _answer(program, document)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
