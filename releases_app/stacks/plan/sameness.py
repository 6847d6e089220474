"""Whether a record holds what a stack declares, told without Helm."""

import base64
import codecs
import re
from typing import Any

from project.common import yaml
from project.common.trees import equal, leaves, lookup, mappings_at, side_by_side
from releases_app.helm.charts import Chart
from releases_app.helm.records import Record

# What Helm keeps elsewhere than among a record's files, or not at all.
_APART = re.compile(r"Chart\.(yaml|lock)|values\.(yaml|schema\.json)|\.helmignore|charts/.*")


def are_equal(one: Any, other: Any) -> bool:
    def opens(left: Any, right: Any) -> bool:
        return isinstance(left, dict | list) and type(left) is type(right)

    return all(equal(_as_read(left), _as_read(right)) for _, left, right in side_by_side(one, other, opens))


def _as_read(value: Any) -> Any:
    """Helm reads every number as a float, which rounds the largest."""
    return float(value) if type(value) is int and abs(value) < 1 << 64 else value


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
    defaults = yaml.load_mapping(chart.files.get("values.yaml", b""), "values.yaml")
    if record.kept_chart not in ("", "none"):  # and it is another archive
        return None
    if not any(name.startswith("charts/") for name in chart.files):
        return are_equal(record.defaults, defaults) and ("/charts/" not in record.manifest or None)
    # Helm adds the subcharts' defaults to the chart's. After `--reuse-values` it keeps those of the old version.
    has_defaults = all(
        value == {} or are_equal(lookup(record.defaults, path), value) for path, value in leaves(defaults)
    )
    return (is_published and has_defaults) or None


def _compared(files: dict[str, bytes]) -> dict[str, bytes]:
    return {name: text.removeprefix(codecs.BOM_UTF8) for name, text in files.items() if not _APART.fullmatch(name)}
