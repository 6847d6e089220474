"""A host's figures as lines. The template draws them, in a box that is `WIDTH` by `HEIGHT` and is stretched to fit."""

from dataclasses import dataclass
from itertools import groupby

from releases_app.installations.server_metrics.history import CURRENT, FAILING, History

WIDTH, HEIGHT = 1000, 100
BYTES, SECONDS, COUNT = "bytes", "seconds", "count"
_DRAWN = {
    "queries": ("Running queries", COUNT),
    "parts": ("Active parts", COUNT),
    "lag": ("Replication lag", SECONDS),
    "memory_bytes": ("Tracked memory", BYTES),
    "data_bytes": ("Data on disk", BYTES),
    "free_bytes": ("Free on the fullest disk", BYTES),
}
_BINARY = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_ROUND = (1, 2, 3, 4, 5, 6, 8, 10)


@dataclass(frozen=True)
class Plot:
    figure: str
    title: str
    now: str = ""  # empty unless it is current
    peak: str = ""
    top: str = ""  # of the scale, which starts at 0
    line: str = ""
    area: str = ""
    absence: str = ""  # why there is no line


def of(history: History) -> list[Plot]:
    """Empty if nothing at all was measured in that time."""
    plots = [_plot(history, figure, *how) for figure, how in _DRAWN.items()]
    return plots if any(plot.line for plot in plots) else []


def _plot(history: History, figure: str, title: str, unit: str) -> Plot:
    values = [point[figure] for point in history.points if point[figure] is not None]
    if not values:
        absence = "The server does not report it" if history.state == CURRENT else "No readings in this time"
        return Plot(figure, title, absence=absence)
    top, lines, areas = _top(max(values), unit), [], []
    for is_known, run in groupby(history.points, lambda point: point[figure] is not None):
        if is_known:
            shares = [
                ((each["at"] - history.since) / (history.until - history.since), each[figure] / top) for each in run
            ]
            spots = [(f"{WIDTH * across:.1f}", f"{HEIGHT * (1 - up):.1f}") for across, up in shares]
            path = "M" + "L".join(map(",".join, spots))
            lines.append(f"{path}h0")  # so that a lone reading shows as a dot
            areas.append(f"{path}V{HEIGHT}H{spots[0][0]}Z")
    last = history.points[-1][figure] if history.state in (CURRENT, FAILING) else None
    now = "" if last is None else spelt(last, unit)
    return Plot(figure, title, now, spelt(max(values), unit), spelt(top, unit), "".join(lines), "".join(areas))


def _top(peak: int, unit: str) -> int:
    """A round number that is at least the peak."""
    step = 1024 ** _power(peak) if unit == BYTES else 1
    while peak > step * _ROUND[-1]:
        step *= 10
    return next(step * each for each in _ROUND if step * each >= peak)


def _power(size: int) -> int:
    return max(size.bit_length() - 1, 0) // 10


def spelt(value: int, unit: str) -> str:
    if unit == BYTES:
        return f"{value / 1024 ** _power(value):,.1f}".removesuffix(".0") + f" {_BINARY[_power(value)]}"
    return f"{value:,}" + " s" * (unit == SECONDS)
