"""Many clusters: their pages beside those of one cluster, the cost of idling, and a change while some are dead.

One API server stands for all, and each cluster is limited to one of its namespaces. The cluster that changes has its
namespace to itself. The others share the rest, which saves seeding and leaves Quarterdeck the same work.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from statistics import median

import httpx

from benchmarks import browsers, seeding, usage
from benchmarks.harness import Bench, timed
from benchmarks.rest import come_to_rest
from benchmarks.results import Result
from benchmarks.rows.releases import PAGES, SEARCH
from project.kube.client import resource_path
from releases_app.helm import records
from tests.project.clusters.support import SwallowingProxy, kubeconfig
from tests.support.server import Api, Server
from tests.support.waiting import eventually

CLUSTERS, DEAD, NAMESPACES = 100, 20, 10
RELEASES_EACH, REVISIONS = 100, 2
IDLE_SECONDS = 60  # every watch is renewed in it
DEAD_SECONDS = 15  # of changes after the last cluster is marked unreachable, while all are tried again
APART_SECONDS = 0.3
CHANGING = "edge-0"
COMPARED = {"A searched and sorted page": ("/releases", SEARCH), "The overview": ("/", {})}


def measure(bench: Bench) -> Iterator[Result]:
    dead, namespaces = max(2, bench.scaled(DEAD)), max(2, bench.scaled(NAMESPACES))
    clusters = max(dead + 2, bench.scaled(CLUSTERS))
    keys = seeding.seed_releases(bench.cluster, namespaces * RELEASES_EACH, REVISIONS, RELEASES_EACH)
    own, *shared = dict.fromkeys(namespace for namespace, _ in keys)
    refusing, hanging = (bench.enter_context(SwallowingProxy(bench.cluster.api.server)) for _ in range(2))
    size = f"{clusters:,} clusters of {RELEASES_EACH} releases"
    with bench.server(QUARTERDECK_NAMESPACES=shared[0]) as fleet:
        started = time.perf_counter()
        for number in range(clusters - 1):  # `default` is one of them
            address = (refusing, hanging)[number % 2].url if 0 < number <= dead else None
            watched = shared[number % len(shared)] if number else own
            cluster = {"name": f"edge-{number}", "kubeconfig": kubeconfig(bench.cluster, address)}
            fleet.api.post("/clusters", {**cluster, "namespaces": [watched]}, 201)
        _until_healthy(fleet.api, clusters * RELEASES_EACH)
        yield Result(f"First mirror of {size}", time.perf_counter() - started, note="with their health")
        yield from _pages(bench, fleet, size, len(keys))
        yield from _idle(bench, fleet, size)
        refusing.go_down()
        with hanging.swallowing():
            delays = [1000 * delay for delay in _delays(bench, fleet.api, keys[0], dead)]
    work = f"A change shows while {dead} other clusters are dead"
    note = f"the slowest of {len(delays)}; median {median(delays):.0f} ms"
    yield Result(work, max(delays), "ms", target=1000, note=note)


def _until_healthy(api: Api, releases: int) -> None:
    eventually(lambda: api.get("/releases", health="healthy", limit=1)["count"] == releases, 1800)


def _pages(bench: Bench, fleet: Server, size: str, releases: int) -> Iterator[Result]:
    with bench.server() as single, ExitStack() as stack:
        _until_healthy(single.api, releases)
        both = [
            stack.enter_context(httpx.Client(base_url=each.url, headers=browsers.log_in(each, 1)[0], trust_env=False))
            for each in (fleet, single)
        ]
        come_to_rest()
        for page, (path, query) in COMPARED.items():
            # In turns, so that a change in the machine's load falls on both.
            pairs = [[_milliseconds(browser, path, query) for browser in both] for _ in range(PAGES)]
            ours, peer = map(median, zip(*pairs, strict=True))
            yield Result(f"{page} of {size}", ours, "ms", peer, f"one cluster of {releases:,}", 2)


def _milliseconds(browser: httpx.Client, path: str, query: dict[str, str]) -> float:
    return 1000 * timed(lambda: browser.get(path, params=query).raise_for_status())


def _idle(bench: Bench, fleet: Server, size: str) -> Iterator[Result]:
    pid = fleet.process.pid
    before = usage.cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    resting, memory = 100 * (usage.cpu_seconds(pid) - before) / IDLE_SECONDS, usage.pss_megabytes(pid)
    (controller,) = fleet.processes("quarterdeck controller")
    has_target = bench.scale <= 1  # the limits are absolute, and set for this size
    yield Result(f"Idle with {size}: CPU", resting, "% of a core", target=15 if has_target else None)
    note = f"the controller has {controller.num_threads()} threads and {controller.num_fds()} open files"
    yield Result(f"Idle with {size}: PSS", memory, "MB", target=700 if has_target else None, note=note)


def _delays(bench: Bench, api: Api, key: seeding.Key, dead: int) -> Iterator[float]:
    """From the request for a new revision until the API shows it, both while the others die and once they have."""
    secrets, revisions = resource_path("v1", "secrets", key[0]), count(REVISIONS + 1)
    payload = records.decode(bench.cluster.api.get(f"{secrets}/sh.helm.release.v1.{key[1]}.v{REVISIONS}")).payload

    def change() -> None:
        revision, give_up_at = next(revisions), time.monotonic() + 60
        bench.cluster.api.create(secrets, seeding.secret_of({**payload, "version": revision}))
        while api.get("/clusters/{}/releases/{}/{}".format(CHANGING, *key))["revision"] != revision:
            assert time.monotonic() < give_up_at, "the change never showed"

    def unreachable() -> int:
        return sum(each["status"] == "unreachable" for each in api.get("/clusters", limit=1000)["items"])

    give_up_at = time.monotonic() + 120
    while unreachable() < dead:
        assert time.monotonic() < give_up_at, "not every dead cluster was marked unreachable"
        yield timed(change)
        time.sleep(APART_SECONDS)
    until = time.monotonic() + DEAD_SECONDS
    while time.monotonic() < until:
        yield timed(change)
        time.sleep(APART_SECONDS)
    assert unreachable() == dead, "a cluster that answers is marked unreachable"
