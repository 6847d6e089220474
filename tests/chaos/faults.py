"""Each strikes on entry, when the traps still hold, and ends on exit."""

import errno
import sqlite3
from contextlib import closing, contextmanager, suppress
from functools import partial

import psutil

from tests.support.processes import is_gone
from tests.support.waiting import eventually


@contextmanager
def worker(world, trials, random):
    """That of each trial. If it has none just now, any process of the pools."""
    for trial in trials:
        busy = [each for each in world.server.processes() if each.pid == getattr(trial.trap.sighting, "pid", None)]
        _kill(busy[0] if busy else random.choice(eventually(lambda: _pools(world))))
    yield


@contextmanager
def controller(world, trials, random):
    _kill(*eventually(lambda: world.server.processes("quarterdeck controller")))
    yield


@contextmanager
def everything(world, trials, random):
    _kill_everything(world)
    yield
    world.server.start()


@contextmanager
def api_restart(world, trials, random):
    yield  # first, or the held steps would only go on once it is back
    world.cluster.sandbox.restart_api_server()


@contextmanager
def _api_trouble(trouble, world, trials, random):
    before = world.proxy.spoilt
    with world.proxy.troubled(trouble, random.random()):
        yield
        eventually(lambda: world.proxy.spoilt > before)


@contextmanager
def database_stop(world, trials, random):
    world.database.postgres.stop()
    try:
        yield
    finally:
        world.database.postgres.start()


@contextmanager
def database_wipe(world, trials, random):
    _kill_everything(world)
    world.database.wipe()
    yield
    world.traps.forget_operations()
    world.server.start()


@contextmanager
def disk_full(world, trials, random):
    with closing(sqlite3.connect(world.data / "quarterdeck.sqlite3", timeout=30)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or writes would still find room in its old log
    ballast = world.data / "ballast"
    try:
        with ballast.open("wb", buffering=0) as file:
            for _ in range(200):  # twice the disk's size
                file.write(bytes(1 << 20))
    except OSError as error:
        assert error.errno == errno.ENOSPC
        yield
    else:
        raise AssertionError("The data folder has no small disk of its own.")
    finally:
        ballast.unlink()


def _pools(world):
    return world.server.processes("quarterdeck worker") + world.server.processes("qcluster")


def _kill(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()
    eventually(lambda: is_gone(process))


def _kill_everything(world):
    """Helm, hooks and their watchdogs are spared, to show that they end by themselves."""
    own = world.server.processes("quarterdeck ")
    world.server.kill()
    eventually(lambda: all(map(is_gone, own)))


KILLS = {"worker": worker, "controller": controller, "everything": everything}
OUTAGES = {
    "api-delay": partial(_api_trouble, "delay"),
    "api-429": partial(_api_trouble, 429),
    "api-500": partial(_api_trouble, 500),
    "api-410": partial(_api_trouble, 410),
    "database-stop": database_stop,
    "disk-full": disk_full,
}
ALL = {**KILLS, "api-restart": api_restart, "database-wipe": database_wipe, **OUTAGES}
