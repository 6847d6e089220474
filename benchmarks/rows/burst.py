"""Changes made as fast as the API server takes them: what a hook hears of them, and how the API answers meanwhile."""

import multiprocessing
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import pairwise
from statistics import quantiles

from benchmarks import watched
from benchmarks.harness import Bench, timed
from benchmarks.results import Result
from project.kube.client import KubeClient
from tests.support.server import Server

OBJECTS, CHANGES_OF_EACH = 100, 50
WRITERS = 4
IDLE_SECONDS = 10
ASKED_EVERY_SECONDS = 0.03
ROUTES = ("/hooks", "/operations?limit=10", "/releases")


def measure(bench: Bench) -> Iterator[Result]:
    reports, kubeconfig = watched.Reports(bench), str(bench.cluster.kubeconfig)
    names = watched.create(bench.cluster.api, "python", bench.scaled(OBJECTS))
    watched.create(bench.cluster.api, "unwatched", len(names))
    events = len(names) * CHANGES_OF_EACH
    # In a process of their own, the writers do not compete with the timed requests for the interpreter.
    writer = bench.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
    with watched.serving(bench, reports, "python") as server, ThreadPoolExecutor(1) as listener:
        _p95_until(server, _after(1))  # routes are built at first use
        beside_unwatched = _p95_until(server, writer.submit(_write, kubeconfig, "unwatched", names).done)
        written, hearing = writer.submit(_write, kubeconfig, "python", names), listener.submit(_hear, reports, events)
        busy = _p95_until(server, hearing.done)
        (began_at, ended_at), heard = written.result(), hearing.result()
        # Afterwards, so that the lists are as long as they were during the burst.
        idle = _p95_until(server, _after(IDLE_SECONDS))
    numbers = defaultdict(list)
    for report in heard:
        numbers[report.name].append(report.number)
    lost = events - sum(len(set(each)) for each in numbers.values())
    disordered = sum(later <= earlier for each in numbers.values() for earlier, later in pairwise(each))
    behind = max((report.started_at for report in heard), default=ended_at) - ended_at
    note = f"written in {ended_at - began_at:.1f} s; the last run started {behind:.2f} s later"
    yield Result(f"Events lost, of {events:,} in a burst", lost, "", target=0, note=note)
    yield Result("Events repeated or out of order", disordered, "", target=0)
    note = f"{beside_unwatched:.0f} ms under the same burst on objects that nothing watches"
    yield Result("The API's p95 during the burst", busy, "ms", idle, "idle", 3, note)


def _write(kubeconfig: str, namespace: str, names: list[str]) -> tuple[float, float]:
    def share(first: int) -> None:
        for number in range(1, CHANGES_OF_EACH + 1):
            for name in names[first::WRITERS]:
                watched.change(api, namespace, name, number)

    api, began_at = KubeClient(kubeconfig), time.time()
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(share, range(WRITERS)))
    return began_at, time.time()


def _hear(reports: watched.Reports, events: int) -> list[watched.Report]:
    heard: list[watched.Report] = []
    while len(heard) < events and (report := reports.next()):
        heard.append(report)
    return heard


def _after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def _p95_until(server: Server, is_over: Callable[[], bool]) -> float:
    seconds: list[float] = []
    while len(seconds) < 2 or not is_over():
        route = ROUTES[len(seconds) % len(ROUTES)]
        seconds.append(timed(lambda route=route: server.api.http.get(route).raise_for_status()))
        time.sleep(ASKED_EVERY_SECONDS)
    return quantiles(seconds, n=20, method="inclusive")[-1] * 1000
