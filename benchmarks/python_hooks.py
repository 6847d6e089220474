"""Compares a warm run of a Python hook with the same hook in a new interpreter: python benchmarks/python_hooks.py"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from project.processes import children, warm  # noqa: E402

RUNNER = "modules_app.sdk.runner"
HOOK = """
from modules_app.sdk import Kubernetes, hook

@hook(before_helm=10, kubernetes=[Kubernetes("pods", "Pod", jq_filter=".metadata.name")])
def run(ctx):
    ctx.values.set("web.internal.pods", [pod.filter_result for pod in ctx.snapshots["pods"]])
"""
PODS = [f"web-{number}" for number in range(100)]
INPUTS = {
    "BINDING_CONTEXT_PATH": [{"binding": "beforeHelm", "snapshots": {"pods": [{"filterResult": p} for p in PODS]}}],
    "VALUES_PATH": {"web": {"internal": {}}},
}


def milliseconds(start: Callable[[], children.Finished], patch: Path) -> float:
    patch.write_text("")
    began = time.perf_counter()
    finished = start()
    elapsed = time.perf_counter() - began
    if finished.exit_code or json.loads(patch.read_text())["value"] != PODS:
        sys.exit(f"The hook did not do its work: {finished.stderr.decode()}")
    return elapsed * 1000


def measure(folder: Path, runs: int) -> None:
    hook, patch = folder / "pods.py", folder / "patch"
    hook.write_text(HOOK)
    for name, content in INPUTS.items():
        (folder / name).write_text(json.dumps(content))
    environment = {name: str(folder / name) for name in INPUTS} | {"VALUES_JSON_PATCH_PATH": str(patch)}
    options: dict[str, Any] = {"name": "The hook", "permit": children.Unconditional(), "timeout": 60}

    def run_warm() -> children.Finished:
        return warm.run(hook, [], preload=RUNNER, env=environment, **options)

    def run_cold() -> children.Finished:
        return children.run([sys.executable, "-m", RUNNER, hook], env=environment, cwd=REPOSITORY, **options)

    first = milliseconds(run_warm, patch)
    # In turns, so that a change in the machine's load falls on both.
    pairs = [(milliseconds(run_warm, patch), milliseconds(run_cold, patch)) for _ in range(runs)]
    warm_median, cold_median = map(statistics.median, zip(*pairs, strict=True))
    print(f"first run, which starts the fork server: {first:.1f} ms")
    print(f"warm: {warm_median:.1f} ms, cold: {cold_median:.1f} ms (medians of {runs})")
    print(f"warm / cold: {warm_median / cold_median:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), parser.parse_args().runs)
