"""The first mirror of many releases, and a page of them, beside `helm list`."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

import httpx

from benchmarks import browsers, seeding, usage
from benchmarks.harness import Bench, timed
from benchmarks.results import Result
from tests.support.cluster import helm_binary
from tests.support.server import Server
from tests.support.waiting import eventually

RELEASES, REVISIONS = 1000, 5
PAGES = 30
SEARCH = {"q": "team in", "sort": "-updated"}  # `in` is in the names of a fifth of them
PEER = "`helm list -A`"


def measure(bench: Bench) -> Iterator[Result]:
    keys = seeding.seed_releases(bench.cluster, bench.scaled(RELEASES), REVISIONS)
    rounds = [(*_helm_list(bench, keys), *_quarterdeck(bench, keys)) for _ in range(bench.rounds)]
    helm, helm_peak, listed, rated, peak, total, api, page = map(median, zip(*rounds, strict=True))
    size = f"{len(keys):,} releases"
    yield Result(f"First mirror of {size}", listed, "s", helm, PEER, 1.0, f"with their health, {rated:.1f} s")
    note = f"peak RSS of the controller; all of `serve` then has {total:.0f} MB PSS"
    yield Result("Its memory", peak, "MB", helm_peak, PEER, 0.25, note)
    yield Result(f"A searched and sorted page of {size}", page * 1000, "ms", helm * 1000, PEER, 0.01)
    yield Result("The same from the API", api * 1000, "ms", helm * 1000, PEER, 0.01)


def _helm_list(bench: Bench, keys: list[seeding.Key]) -> tuple[float, float]:
    output, peak = bench.folder / "list.json", 0.0
    command = [helm_binary(), "list", "--all-namespaces", "--max=0", "--output=json"]
    started = time.perf_counter()
    with (
        output.open("w") as file,
        subprocess.Popen(command, env={**os.environ, **bench.cluster.environment}, stdout=file) as helm,
    ):
        while helm.returncode is None:
            peak = max(peak, _peak_megabytes(helm.pid))
            with suppress(subprocess.TimeoutExpired):
                helm.wait(0.01)
    seconds = time.perf_counter() - started
    found = {(row["namespace"], row["name"], int(row["revision"])) for row in json.loads(output.read_text())}
    assert found == {(*key, REVISIONS) for key in keys}, "Helm does not list what was seeded"
    return seconds, peak


def _peak_megabytes(pid: int) -> float:
    """`wait4` would count the memory of the benchmark itself, from before the `exec`."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0


def _quarterdeck(bench: Bench, keys: list[seeding.Key]) -> tuple[float, ...]:
    """The cluster is registered with a running server, so that the mirror has a start that can be timed."""
    with bench.server(KUBECONFIG=bench.folder / "no-cluster") as server:
        api, (person,) = server.api, browsers.log_in(server, 1)
        started = time.perf_counter()
        api.post("/clusters", {"name": "seeded", "kubeconfig": bench.cluster.kubeconfig.read_text()}, 201)
        api.wait_for("/clusters/seeded", 1800, status="connected")
        listed = time.perf_counter() - started
        assert api.get("/releases", status="deployed", limit=1)["count"] == len(keys)
        eventually(lambda: api.get("/releases", health="healthy", limit=1)["count"] == len(keys), 600)
        rated = time.perf_counter() - started
        (controller,) = server.processes("quarterdeck controller")
        memory = _peak_megabytes(controller.pid), usage.pss_megabytes(server.process.pid)
        assert api.get("/clusters/seeded/releases/{}/{}/history".format(*keys[-1]))["count"] == REVISIONS
        return listed, rated, *memory, *_pages(server, person, [name for _, name in keys if "in" in name])


def _pages(server: Server, person: dict[str, str], matching: list[str]) -> tuple[float, float]:
    """`matching` is newest first."""

    def from_api() -> None:
        assert [row["name"] for row in server.api.get("/releases", **SEARCH)["items"]] == matching[:100]

    def as_html() -> None:
        text = browser.get("/releases", params=SEARCH).raise_for_status().text
        shown = re.findall(r'<tr id="release-.*?<a [^>]*>([^<]*)', text, re.DOTALL)
        assert shown and shown == matching[: len(shown)]

    with httpx.Client(base_url=server.url, headers=person, trust_env=False) as browser:
        return median(timed(from_api) for _ in range(PAGES)), median(timed(as_html) for _ in range(PAGES))
