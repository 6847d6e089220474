"""What makes a release stand out among those of its name in other clusters."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from project.kube.health import DEGRADED, UNHEALTHY
from releases_app.charts import ordering

UNINSTALLED = "uninstalled"
MISSING = "Its stack declares it, and it is not installed."


class State(NamedTuple):
    chart: str
    version: str
    status: str = "deployed"
    health: str = ""
    sync: str = ""  # empty outside a stack

    @property
    def has_version(self) -> bool:
        return bool(self.version) and self.status != UNINSTALLED


def usual(states: Iterable[State]) -> tuple[str, str]:
    """The chart and version that most have. Of several that are as common, the newest."""
    counts = Counter((state.chart, state.version) for state in states if state.has_version)
    ranks = {version: -rank for rank, version in enumerate(ordering.newest_first(version for _, version in counts))}
    return max(counts, key=lambda each: (counts[each], ranks.get(each[1], -len(ranks)), each), default=("", ""))


def has_other_version(state: State, chart: str, version: str) -> bool:
    return state.has_version and not (state.chart == chart and ordering.is_same(state.version, version))


def of(state: State, chart: str, version: str) -> list[str]:
    """A change that is under way is no oddity."""
    reasons = {
        f"It has {state.chart} {state.version}, not {chart} {version}.": has_other_version(state, chart, version),
        f"It is {state.status}.": state.status in ("failed", "held", "stuck", "damaged", "superseded", "unknown"),
        f"Its workloads are {state.health}.": state.health in (DEGRADED, UNHEALTHY),
        "It is out of sync with its stack.": state.sync == "out of sync",
        "Its stack no longer lists it.": state.sync == "orphan",
    }
    return [reason for reason, holds in reasons.items() if holds]
