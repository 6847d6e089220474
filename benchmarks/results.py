"""What a benchmark found, and how it is shown."""

import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass(frozen=True)
class Result:
    """`target` is an upper limit: of the ratio to the peer, or of our own figure if there is no peer."""

    work: str
    ours: float
    unit: str = "s"
    peer: float | None = None
    beside: str = ""
    target: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.peer is None else self.ours / self.peer

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        return (self.ours if self.ratio is None else self.ratio) <= self.target

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "ratio": self.ratio, "met": self.met}


HEADER = "| Work | Quarterdeck | Beside | Ratio | Target | | Note |\n|---|---|---|---|---|---|---|"


def table_row(result: Result) -> str:
    limit_unit = result.unit if result.peer is None else ""
    cells = (
        result.work,
        _figure(result.ours, result.unit),
        f"{_figure(result.peer, result.unit)} {result.beside}".strip(),
        _figure(result.ratio),
        "" if result.target is None else f"≤ {_figure(result.target, limit_unit)}",
        {True: "met", False: "**missed**", None: ""}[result.met],
        result.note,
    )
    return f"| {' | '.join(cells)} |"


def _figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:,.0f} {unit}".strip() if abs(value) >= 100 else f"{value:.3g} {unit}".strip()


def hardware() -> str:
    names = (line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    processor = next(names, f": {platform.machine()}").partition(": ")[2]
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GB, Python {platform.python_version()}, "
        f"load {os.getloadavg()[0]:.1f} at the start"
    )
