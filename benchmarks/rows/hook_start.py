"""From the request that changes an object to the first line of a hook, beside a Kopf handler on the same events."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from benchmarks import watched
from benchmarks.harness import Bench
from benchmarks.results import Result

OBJECTS = 1000
EVENTS = 40  # in each round
WARM_UP = 8  # each worker's first run starts its fork server
APART_SECONDS = 0.2  # so that an event does not queue behind the run for the one before


def measure(bench: Bench) -> Iterator[Result]:
    reports, count = watched.Reports(bench), bench.scaled(OBJECTS)
    names = {namespace: watched.create(bench.cluster.api, namespace, count) for namespace in watched.HOOKS}
    _start_kopf(bench, reports, sum(map(len, names.values())))
    with watched.serving(bench, reports, *watched.HOOKS):
        for namespace, title, target in (("python", "Python", 4), ("shell", "shell", None)):
            numbers = range(1, WARM_UP + EVENTS * bench.rounds + 1)
            delays = [_delays(bench, reports, namespace, names[namespace][each % count], each) for each in numbers]
            ours, kopf = zip(*delays[WARM_UP:], strict=True)
            note = f"{count:,} objects watched; p95 {quantiles(ours, n=20)[-1]:.0f} ms"
            yield Result(f"Object changed, to a {title} hook", median(ours), "ms", median(kopf), "Kopf", target, note)


def _start_kopf(bench: Bench, reports: watched.Reports, objects: int) -> None:
    operator = Path(watched.__file__).with_name("kopf_operator.py")
    namespaces = (f"--namespace={namespace}" for namespace in watched.HOOKS)
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "--quiet", *namespaces, str(operator)]
    environment = {**os.environ, **bench.cluster.environment, "REPORTS": str(reports.path)}
    bench.callback(bench.enter_context(subprocess.Popen(command, env=environment, cwd=bench.folder)).terminate)
    for _ in range(objects):
        assert reports.next(), "Kopf did not list the objects. `make bench` installs it."


def _delays(bench: Bench, reports: watched.Reports, namespace: str, name: str, number: int) -> tuple[float, float]:
    time.sleep(APART_SECONDS)
    sent_at, started_at = time.time(), {}
    watched.change(bench.cluster.api, namespace, name, number)
    while len(started_at) < 2:
        report = reports.next()
        assert report and (report.name, report.number) == (name, number), (report, started_at)
        started_at[report.by] = report.started_at
    return (started_at["hook"] - sent_at) * 1000, (started_at["kopf"] - sent_at) * 1000
