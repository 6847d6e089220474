"""How long a takeover takes, and how many connections all copies hold: `python -m benchmarks.takeover [ROUNDS]`."""

import io
import itertools
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from pathlib import Path

import psutil

from project.sandbox.cluster import Sandbox
from tests.support.cluster import Cluster
from tests.support.files import write_files
from tests.support.fleet import CHART, Fleet, frozen
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

FAULTS = ("process killed", "process frozen", "copy killed", "copy frozen")
CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
_numbers = itertools.count(1)


def inflict(fault, server, process, undoing):
    if fault == "process killed":
        process.kill()
    elif fault == "process frozen":
        process.suspend()
    elif fault == "copy frozen":
        undoing.enter_context(frozen(server))
    else:
        undoing.callback(server.start)
        for each in [psutil.Process(server.process.pid), *server.processes()]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


def takeover(fleet, role, lease, fault):
    """Seconds from the signal until the database names another holder."""
    server, process = fleet.holder(role, lease)
    before = lease()[0]
    with ExitStack() as undoing:
        started = time.monotonic()
        inflict(fault, server, process, undoing)
        eventually(lambda: lease()[0] not in ("", before))
        return time.monotonic() - started


def held_upgrade(fleet, cluster, chart):
    namespace = f"takeover-{next(_numbers)}"
    cluster.helm("install", "note", chart, "--namespace", namespace, "--create-namespace")
    fleet.api.wait_for(f"/clusters/default/releases/{namespace}/note", status="deployed")
    return fleet.hold_upgrade(cluster, namespace)


def measure(fleet, cluster, chart, rounds):
    for fault in FAULTS:
        controller, worker = [], []
        for _ in range(rounds):
            controller.append(takeover(fleet, "controller", fleet.controller_lease, fault))
            operation = held_upgrade(fleet, cluster, chart)
            worker.append(takeover(fleet, "worker", partial(fleet.worker_lease, operation), fault))
            fleet.api.succeeded(operation)
        for role, seconds in (("controller", controller), ("worker", worker)):
            yield f"{role:10} {fault:14} {min(seconds):4.1f} to {max(seconds):4.1f} s"
    yield f"Connections at rest: {fleet.row(CONNECTIONS)[0]}"
    for _ in range(8):
        held_upgrade(fleet, cluster, chart)
    yield f"Connections with eight upgrades running: {fleet.row(CONNECTIONS)[0]}"


def main(rounds):
    results = sys.stdout
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        stack.enter_context(redirect_stdout(io.StringIO()))  # the servers' logs
        cluster = Cluster(stack.enter_context(Sandbox(folder / "sandbox", "simulated")))
        (folder / "modules").mkdir()
        everything_on = {
            "MODULES_DIR": folder / "modules",
            "ADDON_OPERATOR_NAMESPACE": "default",
            "QUARTERDECK_CONTROLLERS": "installations,dogus",
            "REDIS_URL": "",
        }
        postgres = stack.enter_context(Postgres())
        fleet = stack.enter_context(Fleet(folder, postgres, **everything_on, **cluster.environment))
        for line in measure(fleet, cluster, write_files(folder / "chart", CHART), rounds):
            print(line, file=results, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
