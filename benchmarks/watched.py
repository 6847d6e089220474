"""Numbered changes of ConfigMaps, and hooks that report each one that they are started for."""

import os
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Bench
from project.kube.client import KubeClient, resource_path
from tests.support.server import Server
from tests.support.waiting import eventually

PYTHON_HOOK = """
import os, time
from modules_app.sdk import Kubernetes, hook

@hook(kubernetes=[Kubernetes("maps", "ConfigMap", namespaces=["python"], labels={"watched": "yes"},
                             include_snapshots_from=[])])
def run(ctx):
    started = time.time()
    with open(os.environ["REPORTS"], "w", buffering=1) as reports:
        for event in ctx.events:
            if event.watch_event == "Modified":
                reports.write(f"hook {event.object['metadata']['name']} {event.object['data']['number']} {started}\\n")
"""
SHELL_HOOK = """#!/bin/bash
started=${EPOCHREALTIME/,/.}
if [[ $1 == --config ]]; then
  echo '{"configVersion": "v1", "kubernetes": [{"kind": "ConfigMap", "labelSelector": {"matchLabels":
    {"watched": "yes"}}, "namespace": {"nameSelector": {"matchNames": ["shell"]}}}]}'
elif [[ $(<"$BINDING_CONTEXT_PATH") =~ \\"Modified\\".*\\"number\\":\\ \\"([0-9]+)\\".*\\"(map-[0-9]+)\\" ]]; then
  echo "hook ${BASH_REMATCH[2]} ${BASH_REMATCH[1]} $started" >"$REPORTS"
fi
"""
HOOKS = {"python": ("report.py", PYTHON_HOOK), "shell": ("report.sh", SHELL_HOOK)}  # by the namespace that each watches


class Report(NamedTuple):
    by: str
    name: str
    number: int
    started_at: float


class Reports:
    """A FIFO, so that nobody polls."""

    def __init__(self, bench: Bench) -> None:
        self.path = bench.new_folder("reports") / "fifo"
        os.mkfifo(self.path)
        self._heard: queue.SimpleQueue[Report] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[os.open(self.path, os.O_RDWR)], daemon=True).start()

    def next(self, timeout: float = 60) -> Report | None:
        try:
            return self._heard.get(timeout=timeout)
        except queue.Empty:
            return None

    def _listen(self, descriptor: int) -> None:
        for by, name, number, started_at in map(str.split, os.fdopen(descriptor)):
            self._heard.put(Report(by, name, int(number), float(started_at)))


def create(api: KubeClient, namespace: str, count: int) -> list[str]:
    def one(name: str) -> None:
        body = {"metadata": {"name": name, "labels": {"watched": "yes"}}, "data": {"number": "0"}}
        api.create(resource_path("v1", "configmaps", namespace), body)

    names = [f"map-{number}" for number in range(count)]
    api.create(resource_path("v1", "namespaces"), {"metadata": {"name": namespace}})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(one, names))
    return names


def change(api: KubeClient, namespace: str, name: str, number: int) -> None:
    api.patch(resource_path("v1", "configmaps", namespace, name), {"data": {"number": str(number)}})


@contextmanager
def serving(bench: Bench, reports: Reports, *namespaces: str, **environment: object) -> Iterator[Server]:
    """A server whose hooks for these namespaces have had their Synchronization."""
    folder = bench.new_folder("hooks")
    for name, text in map(HOOKS.__getitem__, namespaces):
        Path(folder, name).write_text(text)
        Path(folder, name).chmod(0o755)
    with bench.server(SHELL_OPERATOR_HOOKS_DIR=folder, REPORTS=reports.path, **environment) as server:
        eventually(lambda: server.api.get("/operations", kind="shell.start", state="succeeded")["count"], 300)
        yield server
