"""What a hook writes to `METRICS_PATH`."""

import re
from dataclasses import dataclass, field
from typing import Any

from modules_app.values.patches import json_stream
from project.common.errors import Invalid, TooLarge
from project.common.trees import Tree

MAX_SERIES = 10_000  # of one hook
MAX_BUCKETS = 100
TYPES = {"add": "counter", "set": "gauge", "observe": "histogram"}
EXPIRE = "expire"

_METRIC_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]{0,199}")
_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]{0,199}")


@dataclass(frozen=True)
class Sample:
    action: str
    name: str = ""
    value: float = 0
    labels: dict[str, str] = field(default_factory=dict)
    buckets: tuple[float, ...] = ()
    group: str = ""


def parse(data: bytes, source: str) -> list[Sample]:
    samples = []
    for number, document in enumerate(json_stream(data, source), 1):
        if number > 5 * MAX_SERIES:
            raise TooLarge(f"{source} has more than {5 * MAX_SERIES:,} entries.")
        try:
            samples += _samples(document)
        except ValueError as error:
            raise Invalid(f"{source}, entry {number}: {error}.") from None
    return samples


def _samples(entry: Any) -> list[Sample]:
    if not isinstance(entry, dict):
        raise ValueError("it must be an object")
    shorthand = [action for action in ("add", "set") if entry.get(action) is not None]
    if len(shorthand) > 1:
        raise ValueError("it cannot have both `add` and `set`")
    action, value = (shorthand[0], entry[shorthand[0]]) if shorthand else (entry.get("action"), entry.get("value"))
    group = entry.get("group") or ""
    if not isinstance(group, str) or len(group) > 300 or not group.isprintable():
        raise ValueError("`group` must be a short text")
    if not action or not isinstance(action, str):
        raise ValueError(f"it needs an `action`: {', '.join(TYPES)} or {EXPIRE}")
    if (action := action.lower()) not in TYPES:
        return [Sample(EXPIRE, group=group)] if action == EXPIRE else []
    if not _METRIC_NAME.fullmatch(name := str(entry.get("name") or "")):
        raise ValueError("`name` must be a Prometheus metric name")
    if (value := _number(value, "`value`")) < 0 and action == "add":
        raise ValueError("a counter cannot go down")
    return [Sample(action, name, value, _labels(entry), _buckets(entry) if action == "observe" else (), group)]


def _number(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e300:
        raise ValueError(f"{what} must be a number")
    return float(value)


def _labels(entry: Tree) -> dict[str, str]:
    if not isinstance(labels := entry.get("labels") or {}, dict):
        raise ValueError("`labels` must be an object")
    for name, value in labels.items():
        if not _LABEL_NAME.fullmatch(name) or not isinstance(value, str) or len(value) > 2000 or "\0" in value:
            raise ValueError(f"the label {name[:50]!r} needs a Prometheus label name and a short text as its value")
    return labels


def _buckets(entry: Tree) -> tuple[float, ...]:
    if not isinstance(buckets := entry.get("buckets"), list) or not 0 < len(buckets) <= MAX_BUCKETS:
        raise ValueError(f"`observe` needs 1 to {MAX_BUCKETS} `buckets`")
    return tuple(sorted({_number(bound, "each bucket") for bound in buckets}))
