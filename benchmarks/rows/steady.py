"""One hook run after another: the database and the memory must stop growing."""

import time
from collections.abc import Iterator

from benchmarks import usage, watched
from benchmarks.harness import Bench
from benchmarks.results import Result
from tests.support.server import Server

RUNS = 3000
KEPT_OPERATIONS = 500  # a tenth of the default, which only a run ten times as long would get past
SAMPLES = 30
LEVEL = 1.1


def measure(bench: Bench) -> Iterator[Result]:
    reports, runs = watched.Reports(bench), max(bench.scaled(RUNS), SAMPLES)
    names, samples = watched.create(bench.cluster.api, "python", 10), []
    with watched.serving(bench, reports, "python", QUARTERDECK_KEEP_OPERATIONS=KEPT_OPERATIONS) as server:
        started = time.perf_counter()
        for number in range(1, runs + 1):
            watched.change(bench.cluster.api, "python", names[number % len(names)], number)
            report = reports.next()
            assert report and report.number == number, report
            if number % (runs // SAMPLES) == 0:
                samples.append((_database_megabytes(server), usage.pss_megabytes(server.process.pid)))
        rate = runs / (time.perf_counter() - started)
    third, target = len(samples) // 3, LEVEL if runs >= RUNS else None  # fewer runs do not fill the history
    for what, sizes in zip(("Database", "Memory"), zip(*samples, strict=True), strict=True):
        first, middle, last = max(sizes[:third]), max(sizes[third:-third]), max(sizes[-third:])
        note = f"{first:.1f} MB in the first third; {rate:.0f} runs a second"
        work = f"{what} in the last third of {runs:,} hook runs"
        yield Result(work, last, "MB", middle, "in the middle third", target, note)


def _database_megabytes(server: Server) -> float:
    """With its write-ahead log."""
    return sum(file.stat().st_size for file in (server.folder / "data").glob("quarterdeck.sqlite3*")) / 1e6
