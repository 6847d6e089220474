"""Surprises in an upgrade that its diff alone would not explain."""

import re
from typing import Any

from project.common.trees import Tree, merge, pointer, scalars
from releases_app.helm.charts import Chart, SourceNeeded
from releases_app.helm.records import Record

_GO_FLOAT = re.compile(r"\b\d(?:\.\d+)?e\+\d\d\b")


def printed_as_floats(before: str, values: Tree, manifest: str) -> list[str]:
    """`--set` gives Helm an integer, but a values file or its own record gives it a float."""
    printed = {float(text) for text in set(_GO_FLOAT.findall(manifest)) - set(_GO_FLOAT.findall(before))}
    return [
        f"The chart will print {pointer(path)} as a float, like 1.5e+06. Quote the number to keep its digits."
        for path, value in scalars(values)
        if isinstance(value, int) and abs(value) in printed
    ]


def _switches_on(path: tuple[str, ...], before: Any, after: Any) -> bool:
    if before is False and after is True:
        return True
    # A subchart whose condition is not set at all is on.
    is_condition = path[-1] == "enabled" or path[0] == "tags"
    return is_condition and ((before is False and after is None) or (before is None and after is True))


def dormant_subcharts(base: Record, rebuilt: Chart, values: Tree, *, creates_objects: bool) -> list[str]:
    """A disabled subchart can leave no trace in the record. Switching it on would then succeed, and do nothing."""
    before, after = (dict(scalars(merge(base.defaults, side))) for side in (base.values, values))
    switched_on = [path for path in {**before, **after} if _switches_on(path, before.get(path), after.get(path))]
    if unread := [path for path in switched_on if not rebuilt.may_read(path[0])]:
        raise SourceNeeded(base, f"no template in it reads {pointer(unread[0])}, which may switch on a subchart")
    return [
        f"Switching on {pointer(path)} creates no object. If it enables a subchart, name the chart's address: "
        "Helm's record holds no subcharts."
        for path in switched_on
        if path[-1] == "enabled" and not creates_objects
    ]
