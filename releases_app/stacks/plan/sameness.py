"""Whether a record holds what a stack declares, told without Helm."""

import base64
import codecs
import re
from typing import Any

from project.common.trees import equal, mappings_at, side_by_side
from releases_app.helm.charts import Chart
from releases_app.helm.records import Record

# What Helm keeps elsewhere than among a record's files, or not at all.
_APART = re.compile(r"Chart\.(yaml|lock)|values\.(yaml|schema\.json)|\.helmignore|charts/.*")


def are_equal(one: Any, other: Any) -> bool:
    def opens(left: Any, right: Any) -> bool:
        return isinstance(left, dict | list) and type(left) is type(right)

    return all(equal(left, right) for _, left, right in side_by_side(one, other, opens))


def has_chart(record: Record, chart: Chart, *, is_published: bool) -> bool | None:
    """None if only a rendering can tell, since a record lacks subcharts. A published version is taken not to change."""
    if (record.chart_label, record.chart_metadata.get("appVersion", "")) != (chart.label, chart.fact("appVersion")):
        return False
    if not are_equal(record.chart_metadata.get("annotations") or {}, chart.metadata.get("annotations") or {}):
        return False
    entries = [*mappings_at(record.chart, "templates"), *mappings_at(record.chart, "files")]
    recorded = {str(each.get("name")): base64.b64decode(each.get("data") or "") for each in entries}
    if _compared(recorded) != _compared(chart.files):
        return False
    if any(name.startswith("charts/") for name in chart.files):
        return True if is_published and record.kept_chart in ("", "none") else None
    return are_equal(record.defaults, next(iter(chart.defaults), {}))


def _compared(files: dict[str, bytes]) -> dict[str, bytes]:
    return {name: text.removeprefix(codecs.BOM_UTF8) for name, text in files.items() if not _APART.fullmatch(name)}
