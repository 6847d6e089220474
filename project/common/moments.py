"""A moment as people type it: a duration from now such as `90d` or `1h30m`, or an ISO 8601 date or time."""

import re
from datetime import UTC, datetime, timedelta

from project.common.environment import parse_duration
from project.common.errors import Invalid

_DAYS = re.compile(r"^(\d+)d")
_LONGEST = 64


def ahead(text: str, what: str) -> datetime | None:
    return _read(text, what, direction=1)


def behind(text: str, what: str) -> datetime | None:
    return _read(text, what, direction=-1)


def _read(text: str, what: str, direction: int) -> datetime | None:
    """None for blank text. A time without a zone is in UTC."""
    if not (text := text.replace("\ufeff", "").strip()[:_LONGEST]):
        return None
    try:
        seconds = parse_duration(_DAYS.sub(lambda days: f"{int(days[1]) * 24}h", text.lower()))
        if seconds is not None:
            return datetime.now(UTC) + direction * timedelta(seconds=seconds)
        moment = datetime.fromisoformat(text.upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Invalid(
            f"{what} must be a duration such as 2h or 90d, or a time in UTC such as 2031-01-31 18:00, not {text!r}."
        ) from None
