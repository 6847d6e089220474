"""The sandbox's directory, which is the keeper's working directory: who holds it, its port, its files."""

import fcntl
import os
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

from project.common.errors import Unavailable
from project.processes.watchdog import readable
from project.sandbox import layout

LOCK = Path("lock")
LAST_PORT = Path("port")
LIVE_HOLDER_SECONDS = 1
DYING_HOLDER_SECONDS = 30
TAIL_LINES = 6
TAIL_BYTES = 1500


def claim(owner: int) -> int:
    """Takes the directory and returns the lock's descriptor. Waits for a crashed sandbox to finish going down."""
    lock = os.open(LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    started = time.monotonic()
    while not _try_lock(lock):
        holders = _holders(lock)
        in_use = bool(holders) and all(map(_is_alive, holders))
        if time.monotonic() - started > (LIVE_HOLDER_SECONDS if in_use else DYING_HOLDER_SECONDS):
            who = f"Another process (id {holders[0]})" if in_use else "Another process"
            raise Unavailable(f"{who} already uses the sandbox in {Path.cwd()}. Stop it, or use another directory.")
        time.sleep(0.05)
    os.ftruncate(lock, 0)
    os.pwrite(lock, f"{owner} {os.getpid()}\n".encode(), 0)
    shutil.rmtree(layout.SCRATCH, ignore_errors=True)
    for folder in (layout.CONFIG, layout.CREDENTIALS, layout.SCRATCH):
        folder.mkdir(exist_ok=True)
    return lock


def wait_until_free(lock: int, keeper: int) -> bool:
    """Takes the lock from a keeper that has ended. False if the directory is, or has become, another keeper's."""
    deadline = time.monotonic() + DYING_HOLDER_SECONDS
    while _holders(lock)[1:] == [keeper] and time.monotonic() < deadline:
        if _try_lock(lock):
            return True
        time.sleep(0.02)
    return False


def _holders(lock: int) -> list[int]:
    """The process ids of the last owner and its keeper."""
    return [int(word) for word in os.pread(lock, 64, 0).split() if word.isdigit()]


def _try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_alive(pid: int) -> bool:
    try:
        process = os.pidfd_open(pid)
    except OSError:
        return False
    try:
        return not readable([process], 0)
    finally:
        os.close(process)


def reserve_port() -> socket.socket:
    """A loopback socket on the last run's port, if that is free.

    While it is bound and not listening, the API server can listen there too, but the kernel hands the port to nobody.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with suppress(OSError, ValueError, OverflowError):
        reservation.bind(("127.0.0.1", int(LAST_PORT.read_text())))
    if not reservation.getsockname()[1]:
        reservation.bind(("127.0.0.1", 0))
    write_private(LAST_PORT, str(reservation.getsockname()[1]))
    return reservation


def write_private(path: Path, text: str) -> Path:
    """Readers see the old content or the new, never a part."""
    draft = path.with_name(f".{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    return draft.replace(path)


def log_tail(path: Path) -> str:
    try:
        with path.open("rb") as log:
            log.seek(max(0, path.stat().st_size - TAIL_BYTES))
            lines = log.read().decode(errors="replace").strip().splitlines()
    except OSError:
        lines = []
    return "\n".join(lines[-TAIL_LINES:]) or "(nothing)"
