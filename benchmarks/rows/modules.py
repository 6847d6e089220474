"""A first converge, a reload with nothing changed, and one changed value, beside helmfile and Helm."""

import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from statistics import median

from benchmarks.beside_helmfile import HELMFILE, Samples, cpu_by_party, cpu_note, sync_twice
from benchmarks.harness import Bench, timed
from benchmarks.module_tree import NAMESPACE, ModuleTree
from benchmarks.rest import come_to_rest
from benchmarks.results import Result
from benchmarks.usage import pss_megabytes
from benchmarks.witnesses import CountedHelm, until_deployed, writes_served
from project.kube.client import resource_path
from tests.support.cluster import Cluster
from tests.support.server import Server

MODULES = 50
MANY_MODULES = 500
CHANGES = 7
RELOADS = 3


def measure(bench: Bench) -> Iterator[Result]:
    count, samples = bench.scaled(MODULES), defaultdict(list)
    for _ in range(bench.rounds):
        # Each side gets a new cluster, so that neither pays for the other's objects.
        for side in (_helmfile, _quarterdeck):
            with Bench(bench.new_folder("round"), bench.scale, 1) as part:
                tree = ModuleTree(part.new_folder("modules"), part.cluster, count)
                tree.warm_up()
                side(part, tree, samples)
    typical = {name: median(values) for name, values in samples.items()}
    cost = f"{cpu_note(typical)}; then {typical['pss']:.0f} MB"
    yield Result(f"First converge of {count} modules", typical["converge"], "s", typical["sync"], HELMFILE, 0.6, cost)
    yield Result("Reload with nothing changed", typical["reload"], "s", typical["resync"], HELMFILE, 0.05)
    yield Result("Helm processes in such a reload", max(samples["reload helms"]), "", target=0)
    yield Result("Writes to the cluster in such a reload", max(samples["reload writes"]), "", target=0)
    yield Result(
        f"One value changed among {count} modules", typical["change"], "s", typical["upgrade"], "helm upgrade", 2
    )
    with Bench(bench.new_folder("many"), bench.scale, 1) as part:
        yield _one_among_many(part, bench.scaled(MANY_MODULES), bench.rounds)


def _one_among_many(bench: Bench, count: int, rounds: int) -> Result:
    """Only the modules that are changed have a chart, which spares installing the rest. The sides take turns."""
    cluster, samples = bench.cluster, defaultdict(list)
    tree = ModuleTree(bench.new_folder("modules"), cluster, count, charts=CHANGES)
    tree.warm_up()
    with bench.server(**tree.environment) as server:
        tree.enable_all()
        server.api.wait_for(f"/modules/{max(tree.names)}", status="ready", timeout=600)
        for number, name in enumerate(tree.with_chart * rounds):
            greeting = f"hello-{number}"
            come_to_rest(server)
            samples["change"].append(until_deployed(cluster, NAMESPACE, 1, partial(tree.set_greeting, name, greeting)))
            assert cluster.config_map(NAMESPACE, name) == {"greeting": greeting}
            come_to_rest(server)
            samples["upgrade"].append(_upgrade(cluster, tree, tree.names[0], greeting, "warm", "warm"))
    change, upgrade = median(samples["change"]), median(samples["upgrade"])
    return Result(f"One value changed among {count} modules", change, "s", upgrade, "helm upgrade", 1.5)


def _upgrade(cluster: Cluster, tree: ModuleTree, name: str, greeting: str, release: str, namespace: str) -> float:
    arguments = ("upgrade", release, tree.chart(name), "--namespace", namespace, f"--set={name}.greeting={greeting}")
    seconds = timed(partial(cluster.helm, *arguments))
    assert cluster.config_map(namespace, release) == {"greeting": greeting}
    return seconds


def _helmfile(bench: Bench, tree: ModuleTree, samples: Samples) -> None:
    sync_twice(bench, tree, samples)
    for name, greeting in _changes(tree):
        come_to_rest()
        samples["upgrade"].append(_upgrade(bench.cluster, tree, name, greeting, name, NAMESPACE))


def _quarterdeck(bench: Bench, tree: ModuleTree, samples: Samples) -> None:
    cluster, helm = bench.cluster, CountedHelm(bench.new_folder("helm"))
    with bench.server(QUARTERDECK_HELM=helm.path, **tree.environment) as server:
        server.api.wait_for(f"/modules/{tree.names[-1]}", status="disabled")
        come_to_rest(server)
        helms, writes, cpu = helm.starts, writes_served(cluster), cpu_by_party(server)
        samples["converge"].append(until_deployed(cluster, NAMESPACE, len(tree.names), tree.enable_all))
        for party, seconds in cpu_by_party(server).items():
            samples[f"{party} cpu"].append(seconds - cpu[party])
        come_to_rest(server)
        samples["pss"].append(pss_megabytes(server.process.pid))
        assert len(cluster.api.items(resource_path("apps/v1", "deployments", NAMESPACE))) == len(tree.names)
        assert min(helm.starts - helms, writes_served(cluster) - writes) >= len(tree.names), "the counts are blind"

        for _ in range(RELOADS):
            helms, writes = helm.starts, writes_served(cluster)
            come_to_rest(server)
            samples["reload"].append(_reload(server))
            come_to_rest(server)
            samples["reload helms"].append(helm.starts - helms)
            samples["reload writes"].append(writes_served(cluster) - writes)

        for name, greeting in _changes(tree):
            come_to_rest(server)
            samples["change"].append(until_deployed(cluster, NAMESPACE, 1, partial(tree.set_greeting, name, greeting)))
            assert cluster.config_map(NAMESPACE, name) == {"greeting": greeting}


def _reload(server: Server) -> float:
    """A converge ends only after the runs that it started."""
    asked_at = time.time()
    ended = server.api.succeeded(server.api.post("/modules/global/run"), timeout=600)
    return datetime.fromisoformat(ended["finished_at"]).timestamp() - asked_at


def _changes(tree: ModuleTree) -> list[tuple[str, str]]:
    return [(name, f"hello-{number}") for number, name in enumerate(tree.spread(CHANGES))]
