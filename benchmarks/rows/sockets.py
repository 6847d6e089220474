"""From a new revision of a release to the WebSockets of many people, beside a bare watch of Helm's Secrets."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing
from statistics import median, quantiles

from websockets.asyncio.client import ClientConnection, connect

from benchmarks import browsers, seeding
from benchmarks.harness import Bench
from benchmarks.results import Result
from project.common.trees import Tree
from project.kube.client import KubeClient, resource_path
from releases_app.helm import records

SOCKETS = 100
CHANGES = 20  # in each round
APART_SECONDS = 0.3  # so that each change is a message of its own


def measure(bench: Bench) -> Iterator[Result]:
    ((namespace, name),) = seeding.seed_releases(bench.cluster, 1, revisions=1)
    with bench.server() as server:
        people = browsers.log_in(server, bench.scaled(SOCKETS))
        server.api.wait_for("/clusters/default", status="connected")
        path = f"/clusters/default/releases/{namespace}/{name}"
        server.api.wait_for(path, health="healthy")
        url, changes = f"ws{server.url.removeprefix('http')}ws/live", CHANGES * bench.rounds
        delays = asyncio.run(_delays(bench.cluster.api, namespace, url, people, changes))
        assert server.api.get(path)["revision"] == changes + 1
    work = f"Change in the cluster, to {len(people):,} WebSockets"
    note = f"later than a bare watch, at p95; median {median(delays):.0f} ms"
    yield Result(work, quantiles(delays, n=20)[-1], "ms", target=100, note=note)


async def _delays(api: KubeClient, namespace: str, url: str, people: list[dict[str, str]], changes: int) -> list[float]:
    path, delays = resource_path("v1", "secrets", namespace), []
    listing = api.get(path, records.SELECTORS)
    payload = records.decode(listing["items"][0]).payload
    query = {**records.SELECTORS, "watch": "true", "resourceVersion": listing["metadata"]["resourceVersion"]}
    async with AsyncExitStack() as stack:
        watch = iter(stack.enter_context(closing(api.open("GET", path, query=query))))
        sockets = [
            await stack.enter_async_context(connect(url, additional_headers=person, proxy=None)) for person in people
        ]
        for socket in sockets:
            await socket.send(json.dumps({"topics": ["releases"]}))
            while "alive" not in json.loads(await socket.recv()):
                pass
        for revision in range(2, changes + 2):
            arrivals = [asyncio.create_task(_arrival(socket)) for socket in sockets]
            await asyncio.sleep(APART_SECONDS)
            assert not any(each.done() for each in arrivals), "a socket was told of a change that was not made"
            creating = asyncio.to_thread(api.create, path, seeding.secret_of({**payload, "version": revision}))
            (seen_at, event), _ = await asyncio.gather(asyncio.to_thread(_next_event, watch), creating)
            assert event["object"]["metadata"]["labels"]["version"] == str(revision)
            delays += [(at - seen_at) * 1000 for at in await asyncio.gather(*arrivals)]
    return delays


def _next_event(watch: Iterator[bytes]) -> tuple[float, Tree]:
    line = next(watch)
    return time.perf_counter(), json.loads(line)


async def _arrival(socket: ClientConnection) -> float:
    async with asyncio.timeout(30):
        assert json.loads(await socket.recv()) == {"changed": ["releases"]}
    return time.perf_counter()
