"""What is wrong with a section of values, field by field. Nothing here quotes a value, which may be a secret."""

import json
import re

from project.common.errors import Invalid

Location = tuple[str | int, ...]
Found = list[tuple[Location, str]]

LISTED = 5
_PLAIN_KEY = re.compile(r"[\w-]+")


class Violations(Invalid):
    """`found` pairs a path inside the section with what is wrong there, such as "must be at least 1"."""

    def __init__(self, text: str, found: Found | None = None) -> None:
        super().__init__(text)
        self.found = found or []


def dotted(path: Location) -> str:
    """Such as `gateway.hosts[0].labels["app.kubernetes.io/name"]`."""
    parts = (
        f".{part}" if isinstance(part, str) and _PLAIN_KEY.fullmatch(part) else f"[{json.dumps(part)[:100]}]"
        for part in path
    )
    return "".join(parts).removeprefix(".")


def listed(found: Found, *prefix: str) -> str:
    lines = [f"{dotted((*prefix, *path)) or 'the section'} {message}" for path, message in found[:LISTED]]
    if len(found) > LISTED:
        lines.append(f"and {len(found) - LISTED} more")
    return "; ".join(lines)
