"""Schedules in shell-operator's grammar: five fields, or six with the seconds first."""

from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from project.common.environment import parse_duration

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_LONGEST_INTERVAL = timedelta(days=36_500)


def next_after(crontab: str, moment: datetime, local_zone: tzinfo = UTC) -> datetime:
    """Raises ValueError with the cause if the schedule is not valid."""
    fields, zone = crontab.split(), local_zone
    if fields and fields[0].upper().startswith(("TZ=", "CRON_TZ=")):
        zone = _zone(fields.pop(0).partition("=")[2])
    if fields and fields[0].lower() == "@every":
        if not 0 < (seconds := parse_duration("".join(fields[1:]).lower()) or 0) < _LONGEST_INTERVAL.total_seconds():
            raise ValueError("`@every` takes a duration such as 90s")
        return moment.replace(microsecond=0) + timedelta(seconds=max(int(seconds), 1))
    expression = " ".join(fields)
    expression = _NAMED.get(expression.lower(), expression).replace("?", "*")
    try:
        return next(CronSim(expression, moment.astimezone(zone))).astimezone(UTC)
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()}; it takes five fields, or six with the seconds first") from None
    except StopIteration:
        raise ValueError("no date matches it") from None


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name} is not a time zone") from None
