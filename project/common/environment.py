"""Reading settings from the environment. A malformed one stops the program with its name."""

import os
import re

from project.common.errors import Invalid

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_MAX_DURATION_LENGTH = 64  # searching takes cubic time in a run of digits
_DURATION_PART = re.compile(rf"(\d+\.?\d*|\.\d+)({'|'.join(_UNITS)})")


def text(*names: str, default: str = "") -> str:
    """The first of these variables that is set and not empty."""
    return next((value for name in names if (value := os.environ.get(name, "").strip())), default)


def items(name: str) -> list[str]:
    return [item.strip() for item in text(name).split(",") if item.strip()]


def pairs(name: str, default: str) -> dict[str, str]:
    parts = [item.partition("=") for item in items(name) or [default]]
    if not all(key and equals for key, equals, _ in parts):
        raise Invalid(f"{name} must be a list such as a=1,b=2, not {text(name)!r}.")
    return {key.strip(): value.strip() for key, _, value in parts}


def flag(name: str) -> bool:
    value = text(name, default="false").lower()
    if value not in ("true", "1", "yes", "false", "0", "no"):
        raise Invalid(f"{name} must be true or false, not {value!r}.")
    return value in ("true", "1", "yes")


def choice(name: str, *options: str) -> str:
    """In any case. The first is the default."""
    if found := {option.lower(): option for option in options}.get(text(name, default=options[0]).lower()):
        return found
    raise Invalid(f"{name} must be {', '.join(options[:-1])} or {options[-1]}.")


def integer(*names: str, default: int, minimum: int = 0) -> int:
    value = text(*names, default=str(default))
    if not value.isdecimal() or int(value) < minimum:
        raise Invalid(f"{names[0]} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def seconds(name: str, default: str, *, may_be_zero: bool = False) -> float:
    value = text(name, default=default)
    duration = parse_duration(f"{value}s" if value.isdecimal() else value.lower())
    if duration is None or not (duration or may_be_zero):
        raise Invalid(f"{name} must be a duration such as 90s or 5m, not {value!r}.")
    return duration


def parse_duration(value: str) -> float | None:
    """Seconds in a Go duration such as `1h30m`, or None if it is not one."""
    parts = _DURATION_PART.findall(value) if len(value) <= _MAX_DURATION_LENGTH else []
    if not parts or "".join(number + unit for number, unit in parts) != value:
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in parts)
