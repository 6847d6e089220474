"""helmfile's side of a comparison, and who spends the processors' time on ours."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

import psutil

from benchmarks.harness import Bench, timed
from benchmarks.module_tree import ModuleTree
from benchmarks.rest import come_to_rest
from benchmarks.usage import cpu_seconds
from project.processes import tools
from tests.support.cluster import helm_binary
from tests.support.server import Server

HELMFILE = "helmfile sync"

Samples = dict[str, list[float]]


def sync_twice(bench: Bench, tree: ModuleTree, samples: Samples) -> None:
    state = bench.new_folder("helmfile") / "helmfile.yaml"
    state.write_text(tree.helmfile())
    command = [tools.ensure("helmfile") / "helmfile", "--file", state, "--helm-binary", helm_binary()]
    command += ["sync", "--skip-deps", "--concurrency", "4"]
    environment = {**os.environ, **bench.cluster.environment, "HELMFILE_CACHE_HOME": str(state.parent)}
    environment["HELMFILE_UPGRADE_NOTICE_DISABLED"] = "1"  # or its time would include asking GitHub

    def sync() -> None:
        finished = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr

    for name in ("sync", "resync"):
        come_to_rest()
        cpu = cpu_seconds(os.getpid())
        samples[name].append(timed(sync))
        samples[f"{name} cpu"].append(cpu_seconds(os.getpid()) - cpu)


def cpu_by_party(server: Server) -> dict[str, float]:
    """So far. Ours includes that of `ctl`, Helm's its watchdogs', and the cluster's that of the benchmark itself."""
    ours = cpu_seconds(server.process.pid) + sum(os.times()[2:4])
    callers = (*server.processes("qcluster"), *server.processes("quarterdeck web"))
    ended = sum(sum(process.cpu_times()[2:4]) for process in callers)
    for kept in server.processes("watchdog.py"):  # it passes its time on to its caller only when it ends
        with suppress(psutil.NoSuchProcess):
            ended += cpu_seconds(kept.pid)
    return {"own": ours - ended, "helm": ended, "cluster": cpu_seconds(os.getpid()) - ours}


def cpu_note(typical: Mapping[str, float]) -> str:
    return (
        f"CPU: {typical['own cpu']:.1f} s ours, {typical['helm cpu']:.1f} s Helm's, {typical['cluster cpu']:.1f} s the "
        f"cluster's, beside {typical['sync cpu']:.1f} s in all"
    )
