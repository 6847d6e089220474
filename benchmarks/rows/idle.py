"""What all of Quarterdeck's processes use while nothing happens, after each worker has had work."""

import time
from collections.abc import Iterator

from benchmarks.harness import Bench
from benchmarks.module_tree import NAMESPACE, ModuleTree
from benchmarks.rest import come_to_rest
from benchmarks.results import Result
from benchmarks.seeding import seed_releases
from benchmarks.usage import cpu_seconds, pss_megabytes
from benchmarks.witnesses import until_deployed
from tests.support.waiting import eventually

MODULES, RELEASES = 50, 1000
WINDOW_SECONDS = 60  # every timer comes round in it, and idle workers are renewed
DRIFT_INTERVAL_SECONDS = 300  # the default


def measure(bench: Bench) -> Iterator[Result]:
    cluster, modules, releases = bench.cluster, bench.scaled(MODULES), bench.scaled(RELEASES)
    seed_releases(cluster, releases)
    tree = ModuleTree(bench.new_folder("modules"), cluster, modules)
    # The comparison with the cluster is too rare for the window, so it is kept out of it and added afterwards.
    with bench.server(QUARTERDECK_DRIFT_INTERVAL="24h", **tree.environment) as server:
        pid, api = server.process.pid, server.api
        until_deployed(cluster, NAMESPACE, modules, tree.enable_all)
        eventually(lambda: api.get("/clusters/default/releases", limit=1)["count"] == modules + releases, 600)
        come_to_rest(server)

        after_work, window, before = pss_megabytes(pid), WINDOW_SECONDS, cpu_seconds(pid)
        time.sleep(window)
        resting, memory = 100 * (cpu_seconds(pid) - before) / window, pss_megabytes(pid)

        before = cpu_seconds(pid)
        for name in tree.names:
            api.get(f"/modules/{name}/drift")
        comparing = 100 * (cpu_seconds(pid) - before) / DRIFT_INTERVAL_SECONDS
        processes = len(server.processes()) + 1

    work = f"Idle with {modules:,} modules and {releases:,} releases"
    has_target = bench.scale <= 1  # the limits are absolute, and set for this size
    note = f"{resting:.2f} over {window} s, and {comparing:.2f} for drift checks"
    yield Result(f"{work}: CPU", resting + comparing, "% of a core", target=2 if has_target else None, note=note)
    note = f"{processes} processes; {after_work:.0f} MB right after the work"
    yield Result(f"{work}: PSS", memory, "MB", target=400 if has_target else None, note=note)
