"""A new image for every host of an installation, beside the schedule in which only the pods' starts take time."""

import math
import time
from collections.abc import Iterator
from datetime import datetime

from benchmarks.harness import Bench
from benchmarks.results import Result
from project.common.trees import Tree
from project.kube.client import resource_path
from project.sandbox.simulated_pods import START_SECONDS
from tests.releases_app.installations import site as sites

SHARDS, REPLICAS = 50, 2
POD_START_SECONDS = 5
THREADS, PERCENT = 5, 50  # the default limits on shards at a time
NAMESPACE = "analytics"
PATIENCE_SECONDS = 7200


def measure(bench: Bench) -> Iterator[Result]:
    """One round only: it takes minutes, and is a sum over many waves already."""
    shards = bench.scaled(SHARDS)
    width = max(1, min(THREADS, math.floor(shards * PERCENT / 100 + 0.5)))
    waves = REPLICAS * (1 + math.ceil((shards - 1) / width))  # the first shard goes alone
    bench.cluster.api.create(resource_path("v1", "namespaces"), {"metadata": {"name": NAMESPACE}})
    with bench.server(QUARTERDECK_CONTROLLERS="installations", QUARTERDECK_CLICKHOUSE_SQL="off") as server:
        site = sites.Site(server, bench.cluster, NAMESPACE)
        site.roll_out(_manifest(shards, "server:1", 0), PATIENCE_SECONDS)
        site.settles()
        with site.watching_pods() as states:
            asked_at = time.time()
            operation = site.submit(_manifest(shards, "server:2", POD_START_SECONDS))
            while not (current := server.api.get(f"/operations/{operation['id']}/wait"))["finished_at"]:
                assert time.time() - asked_at < PATIENCE_SECONDS, current
    assert current["state"] == "succeeded", current
    hosts = shards * REPLICAS
    restarted = sites.restarts(states)
    assert len(set(restarted)) == hosts, restarted
    assert sites.always_served(states, shards), "a shard had no host"
    assert hosts - min(len(sites.serving(pods)) for pods in states) <= width, "too many hosts were out at once"
    seconds = datetime.fromisoformat(current["finished_at"]).timestamp() - asked_at
    note = f"{waves} waves of up to {width} hosts; a pod starts in {POD_START_SECONDS} s"
    yield Result(f"Rollout of {hosts:,} hosts", seconds, "s", waves * POD_START_SECONDS, "ideally", 1.12, note)
    yield Result("Pods made beyond one for each host", len(restarted) - hosts, "", target=0)


def _manifest(shards: int, image: str, start_seconds: float) -> Tree:
    manifest = sites.manifest(shards, REPLICAS, image)
    manifest["spec"]["templates"]["podTemplates"][0]["metadata"] = {"annotations": {START_SECONDS: str(start_seconds)}}
    return manifest
