"""Measures Quarterdeck beside the tools that it replaces. Exits with 1 if a target is missed."""

import argparse
import io
import json
import pkgutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from benchmarks import rows
from benchmarks.harness import Bench
from benchmarks.results import HEADER, Result, hardware, table_row
from tests.support.ambient import isolate

NAMES = [module.name for module in pkgutil.iter_modules(rows.__path__)]
LOG_LINES_SHOWN = 60


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"out of {', '.join(NAMES)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="of the work's size, such as 0.1 or 10")
    parser.add_argument("--rounds", type=int, default=3, help="a figure is the median of so many")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - set(NAMES)):
        parser.error(f"no benchmark is named {', '.join(unknown)}; there are {', '.join(NAMES)}")
    if arguments.scale <= 0 or arguments.rounds < 1:
        parser.error("--scale and --rounds must be positive")
    return arguments


def run(name: str, scale: float, rounds: int) -> Iterator[Result]:
    logs = io.StringIO()  # a server prints its log as it ends
    try:
        with tempfile.TemporaryDirectory(prefix="quarterdeck-bench-") as folder, redirect_stdout(logs):
            isolate(folder)
            with Bench(Path(folder), scale, rounds) as bench:
                yield from import_module(f"{rows.__name__}.{name}").measure(bench)
    except Exception:
        print(*logs.getvalue().splitlines()[-LOG_LINES_SHOWN:], sep="\n", file=sys.stderr)
        raise


def main() -> int:
    arguments, terminal, machine = parse_arguments(), sys.stdout, hardware()
    print(f"{machine}; scale {arguments.scale:g}, {arguments.rounds} rounds\n\n{HEADER}", flush=True)
    report = {"hardware": machine, "scale": arguments.scale, "rounds": arguments.rounds, "results": []}
    for name in arguments.names or NAMES:
        for result in run(name, arguments.scale, arguments.rounds):
            print(table_row(result), file=terminal, flush=True)
            report["results"].append({"benchmark": name, **result.as_json()})
            if arguments.json:
                arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    return int(any(result["met"] is False for result in report["results"]))


if __name__ == "__main__":
    sys.exit(main())
