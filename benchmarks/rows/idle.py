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
WINDOW_SECONDS = 300  # every timer comes round in it, the drift check too


def measure(bench: Bench) -> Iterator[Result]:
    cluster, modules, releases = bench.cluster, bench.scaled(MODULES), bench.scaled(RELEASES)
    seed_releases(cluster, releases)
    tree = ModuleTree(bench.new_folder("modules"), cluster, modules)
    with bench.server(**tree.environment) as server:
        pid, api = server.process.pid, server.api
        until_deployed(cluster, NAMESPACE, modules, tree.enable_all)
        eventually(lambda: api.get("/clusters/default/releases", limit=1)["count"] == modules + releases, 600)
        come_to_rest(server)

        after_work, before = pss_megabytes(pid), cpu_seconds(pid)
        time.sleep(WINDOW_SECONDS)
        resting, memory = 100 * (cpu_seconds(pid) - before) / WINDOW_SECONDS, pss_megabytes(pid)
        processes = len(server.processes()) + 1

    work = f"Idle with {modules:,} modules and {releases:,} releases"
    has_target = bench.scale <= 1  # the limits are absolute, and set for this size
    yield Result(f"{work}: CPU", resting, "% of a core", target=2 if has_target else None)
    note = f"{processes} processes; {after_work:.0f} MB right after the work"
    yield Result(f"{work}: PSS", memory, "MB", target=400 if has_target else None, note=note)
