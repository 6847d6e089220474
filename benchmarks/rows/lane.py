"""Draining one lane of ten times as many operations, which do nothing, through a real pool."""

import statistics
import sys
from collections.abc import Iterator

from benchmarks.harness import Bench
from benchmarks.results import Result
from tests.support.server import REPOSITORY, Server

PROGRAM = (sys.executable, "-m", "benchmarks.draining")


def measure(bench: Bench) -> Iterator[Result]:
    few, many = bench.scaled(100), bench.scaled(1000)
    environment = {"PYTHONPATH": REPOSITORY, "SPT_NOENV": 1}
    with Server(bench.new_folder("server"), ["--role", "worker"], environment, PROGRAM) as server:

        def seconds(count: int) -> float:
            return float(server.command("drain", str(count)))

        seconds(few)  # the workers' first operations load code
        peer, ours = map(
            statistics.median, zip(*((seconds(few), seconds(many)) for _ in range(bench.rounds)), strict=True)
        )
    note = f"{many / ours:.0f} operations a second"
    yield Result(
        f"Draining {many:,} operations from one lane", ours, peer=peer, beside=f"{few:,}", target=11, note=note
    )
