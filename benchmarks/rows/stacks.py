"""A stack's first `ctl apply` and an unchanged one, beside helmfile, and a first apply of ten times the releases."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from statistics import median

from benchmarks.beside_helmfile import HELMFILE, Samples, cpu_by_party, cpu_note, sync_twice
from benchmarks.harness import Bench, timed
from benchmarks.module_tree import NAMESPACE, ModuleTree
from benchmarks.rest import come_to_rest
from benchmarks.results import Result
from benchmarks.usage import pss_megabytes
from benchmarks.witnesses import CountedHelm, writes_served
from project.kube.client import METADATA_LIST, resource_path
from tests.support.server import AFRESH, Server

RELEASES = 50
MANY_RELEASES = 500  # the most that a stack may have
REPEATS = 3
LOOK_SECONDS = 0.5


def measure(bench: Bench) -> Iterator[Result]:
    count, samples = min(bench.scaled(RELEASES), MANY_RELEASES), defaultdict(list)
    for _ in range(bench.rounds):
        for side in (sync_twice, _quarterdeck):
            with _new_cluster(bench, count) as (part, tree):
                side(part, tree, samples)
    typical = {name: median(values) for name, values in samples.items()}
    note = cpu_note(typical)
    yield Result(f"First apply of {count} releases", typical["apply"], "s", typical["sync"], HELMFILE, 0.9, note)
    yield Result("Apply with nothing changed", typical["repeat"], "s", typical["resync"], HELMFILE, 0.1)
    yield Result("Helm processes in such an apply", max(samples["repeat helms"]), "", target=0)
    yield Result("Writes to the cluster in such an apply", max(samples["repeat writes"]), "", target=0)

    few = min(count, RELEASES)
    (seconds, peak), (more_seconds, more_peak) = (_watched(bench, size) for size in (few, few * 10))
    yield Result(f"First apply of {few * 10} releases", more_seconds, "s", seconds, f"for {few}", 11)
    yield Result("Its peak memory", more_peak, "MB", peak, f"for {few}", 11, "PSS of `serve` and its Helm processes")


@contextmanager
def _new_cluster(bench: Bench, count: int) -> Iterator[tuple[Bench, ModuleTree]]:
    """So that no run pays for another's objects."""
    with Bench(bench.new_folder("round"), bench.scale, 1) as part:
        tree = ModuleTree(part.new_folder("charts"), part.cluster, count)
        tree.warm_up()
        yield part, tree


def _quarterdeck(bench: Bench, tree: ModuleTree, samples: Samples) -> None:
    cluster, helm = bench.cluster, CountedHelm(bench.new_folder("helm"))
    with bench.server(QUARTERDECK_HELM=helm.path) as server:
        apply = _ready_to_apply(server, tree)
        helms, writes, cpu = helm.starts, writes_served(cluster), cpu_by_party(server)
        samples["apply"].append(timed(apply))
        for party, seconds in cpu_by_party(server).items():
            samples[f"{party} cpu"].append(seconds - cpu[party])
        _require_installed(bench, tree)
        assert min(helm.starts - helms, writes_served(cluster) - writes) >= len(tree.names), "the counts are blind"

        for _ in range(REPEATS):
            come_to_rest(server)
            helms, writes = helm.starts, writes_served(cluster)
            come_to_rest(server)
            samples["repeat"].append(timed(apply))
            come_to_rest(server)
            samples["repeat helms"].append(helm.starts - helms)
            samples["repeat writes"].append(writes_served(cluster) - writes)


def _watched(bench: Bench, count: int) -> tuple[float, float]:
    """Seconds and peak memory. Reading memory takes time, so the runs beside helmfile go without."""
    with _new_cluster(bench, count) as (part, tree), part.server() as server, ThreadPoolExecutor(1) as pool:
        applying, peak = pool.submit(timed, _ready_to_apply(server, tree)), 0.0
        while not applying.done():
            peak = max(peak, pss_megabytes(server.process.pid))
            wait([applying], LOOK_SECONDS)
        seconds = applying.result()
        _require_installed(part, tree)
        return seconds, peak


def _ready_to_apply(server: Server, tree: ModuleTree) -> Callable[[], None]:
    (file := tree.folder / "stack.yaml").write_text(tree.stack_file())
    token = server.api.http.headers["Authorization"].removeprefix("Bearer ")
    environment = {**os.environ, "QUARTERDECK_URL": server.url, "QUARTERDECK_TOKEN": token}

    def apply() -> None:
        finished = subprocess.run(
            [*AFRESH, "ctl", "apply", "-f", file], env=environment, capture_output=True, text=True
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr

    server.api.wait_for("/clusters/default", status="connected")
    come_to_rest(server)
    return apply


def _require_installed(bench: Bench, tree: ModuleTree) -> None:
    api, deployed = bench.cluster.api, {"labelSelector": "owner=helm,status=deployed"}
    records = api.items(resource_path("v1", "secrets", NAMESPACE), deployed, METADATA_LIST)
    assert len(records) == len(api.items(resource_path("apps/v1", "deployments", NAMESPACE))) == len(tree.names)
