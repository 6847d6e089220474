"""jq filters, run in a few long-lived processes: jq holds the GIL, cannot be interrupted and reads the environment."""

import atexit
import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from project.common.errors import Invalid, Problem, Unavailable
from project.processes import jq_errors, jq_worker

POOL_SIZE = 4
# All results of one call may be this much larger than its documents.
MAX_GROWTH_BYTES = 64 << 20
_BATCH_BYTES = 1 << 20
_SILENCE_SECONDS = 120.0  # only for a process that gets no CPU at all

_OUT_OF_TIME = f"used over {jq_worker.CPU_SECONDS:g} s of CPU time on one object"
_OUT_OF_MEMORY = f"needed over {jq_worker.MEMORY_BYTES >> 20} MiB of memory"
_LIMITS_BY_SIGNAL: dict[int, str] = {
    signal.SIGPROF: _OUT_OF_TIME,
    signal.SIGABRT: _OUT_OF_MEMORY,
    signal.SIGSEGV: f"{_OUT_OF_MEMORY} or nested values too deeply",
}
_LIMITS_BY_MARK = {
    jq_worker.OUT_OF_MEMORY: _OUT_OF_MEMORY,
    jq_worker.TOO_MUCH_OUTPUT: f"gave over {jq_worker.OUTPUT_BYTES >> 20} MiB of output for one object",
}


class FilterError(Invalid):
    """The filter does not compile, or failed on a document."""


class Runaway(Problem):
    def __init__(self, limit: str) -> None:
        super().__init__(f"The jq filter was stopped because it {limit}.")


class _Lost(Unavailable):
    """The process ended for a reason other than the filter."""


def check(program: str) -> None:
    apply(program, [])


def apply(program: str, documents: Sequence[bytes]) -> list[Any]:
    """For each JSON text: None for no output, the value of one, a list of several, or a `FilterError`."""
    if "\0" in program:  # jq would ignore the rest
        raise FilterError("The jq filter does not compile: it holds a NUL character.")
    results = []
    room = MAX_GROWTH_BYTES + sum(map(len, documents))
    for batch in _batches(documents):
        try:
            answers = _pool.ask(program, batch, room)
        except _Lost:  # a filter has no effects, so it can run again
            _pool.close()  # whatever ended it may be ending the idle ones too
            answers = _pool.ask(program, batch, room)
        compiled, *answers = answers
        if compiled.startswith(jq_worker.FAILED):
            raise FilterError(f"The jq filter does not compile: {jq_errors.of_compiling(json.loads(compiled[1:]))}.")
        room -= sum(map(len, answers))
        results += [_result(answer, program) for answer in answers]
    return results


def _batches(documents: Sequence[bytes]) -> Iterator[list[bytes]]:
    """At least one. A long list gives way to other callers between them."""
    batch: list[bytes] = []
    size = 0
    for document in documents:
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(document)
        size += len(document)
    yield batch


def _result(answer: bytes, program: str) -> Any:
    try:
        value = _DECODER.decode(answer[1:].decode())
    except (ValueError, RecursionError):
        return FilterError("The jq filter failed: its result is nested too deeply or holds too long a number.")
    if answer.startswith(jq_worker.FAILED):
        return FilterError(f"The jq filter failed: {jq_errors.of_running(value, program)}.")
    return value


def _finite(number: str) -> float:
    return max(-sys.float_info.max, min(float(number), sys.float_info.max))


_DECODER = json.JSONDecoder(parse_float=_finite)


class _Worker:
    def __init__(self) -> None:
        library = importlib.util.find_spec("jq")
        assert library and library.origin
        folder = Path(library.origin).parents[1 if library.submodule_search_locations else 0]
        self._unread = bytearray()
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_SILENCE_SECONDS)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", jq_worker.__file__, str(os.getpid()), folder],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,  # `debug` and `stderr` print the document
                env={},
                cwd="/",
                start_new_session=True,
            )

    def ask(self, program: str, documents: list[bytes], room: int) -> list[bytes]:
        header = json.dumps([program, [len(document) for document in documents]]).encode()
        self._socket.sendall(b"".join([header, b"\n", *documents]), socket.MSG_NOSIGNAL)
        answers = [self._answer()]
        for _ in documents if answers[0].startswith(jq_worker.DONE) else ():
            answers.append(self._answer())
            if (room := room - len(answers[-1])) < 0:
                raise Runaway(f"gave output over {MAX_GROWTH_BYTES >> 20} MiB larger than all its input")
        return answers

    def is_running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()

    def disown(self) -> None:
        """After a fork, the process belongs to the other side."""
        self._socket.close()
        self._process.returncode = 0

    def _answer(self) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            if not (chunk := self._socket.recv(1 << 16)):
                code = self._process.wait()
                if limit := _LIMITS_BY_SIGNAL.get(-code):
                    raise Runaway(limit)
                raise _Lost(f"The process that runs jq filters ended with code {code}.")
            self._unread += chunk
        answer = bytes(self._unread[:end])
        del self._unread[: end + 1]
        if limit := _LIMITS_BY_MARK.get(answer[:1]):
            raise Runaway(limit)
        return answer


class _Pool:
    def __init__(self) -> None:
        self._places = threading.Semaphore(POOL_SIZE)
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []

    def ask(self, program: str, documents: list[bytes], room: int) -> list[bytes]:
        with self._places:
            worker = None
            try:
                worker = self._take()
                answers = worker.ask(program, documents, room)
            except BaseException as error:
                if worker:  # its next answer may be one to this request
                    self._stop(worker)
                if isinstance(error, OSError):
                    raise _Lost(f"The process that runs jq filters failed: {error.strerror or error}.") from error
                raise
            self._idle.append(worker)
            return answers

    def close(self) -> None:
        while worker := self._next_idle():
            self._stop(worker)

    def start_afresh(self) -> None:
        for worker in self._workers:
            worker.disown()
        self._places, self._workers, self._idle = threading.Semaphore(POOL_SIZE), set(), []

    def _take(self) -> _Worker:
        while worker := self._next_idle():
            if worker.is_running():
                return worker
            self._stop(worker)
        self._workers.add(worker := _Worker())
        return worker

    def _next_idle(self) -> _Worker | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _stop(self, worker: _Worker) -> None:
        worker.stop()
        self._workers.discard(worker)


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.start_afresh)
atexit.register(_pool.close)
