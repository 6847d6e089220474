"""Values from files, and the schemas' defaults, against the schemas. What hooks will add is not known here."""

from itertools import takewhile
from pathlib import Path
from typing import Any

from modules_app.validation.report import ERROR, WARNING, Report
from modules_app.values import keywords
from modules_app.values.layers import Layers
from modules_app.values.schemas import CONFIG_FILE, VALUES_FILE
from modules_app.values.violations import Location, dotted

_MISSING = "is required"
_UNKNOWN = "is not in the schema"


def check(report: Report, layers: Layers, sources: dict[str, Path]) -> None:
    """`sources` has the file behind each source that `layers` may name."""
    schemas, seen = layers.schemas, set()
    for schema, name, section in (
        (schemas.values, VALUES_FILE, layers.unpatched),
        (schemas.config, CONFIG_FILE, layers.inherited),
    ):
        for path, message in keywords.check(schema, section) if schema is not None else ():
            # The config schema lists what people may set. Files may hold more, such as `internal`.
            is_extra = name == CONFIG_FILE and message.startswith(_UNKNOWN)
            is_allowed = is_extra and (schemas.values is not None or path == ("internal",))
            if message.startswith(_MISSING) or is_allowed or (path, message) in seen:
                continue
            seen.add((path, message))
            may_be_filled = _MISSING in message or (not message.startswith(_UNKNOWN) and _is_blank(section, path))
            source = _source(layers, path)
            text = f"{source}: {dotted((layers.key, *path))} {message} ({schemas.folder}/{name})."
            if may_be_filled:
                text += " A hook or the ConfigMap has to set it."
            report.add(WARNING if may_be_filled or is_extra else ERROR, sources[source], text)


def _source(layers: Layers, path: Location) -> str:
    keys = tuple(map(str, takewhile(lambda part: isinstance(part, str), path)))
    return layers.origin(keys).source


def _is_blank(value: Any, path: Location) -> bool:
    for part in path:
        value = value[part]
    return value is None or value in ("", [], {})
