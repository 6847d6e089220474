"""Whether a stage has stayed healthy, from one look after another. The pods tell what happened between two looks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from project.common.errors import Problem

LONGEST_GAP = 120  # seconds without a look, after which nobody can vouch for the time before


class SoakFailed(Problem):
    code = "soak-failed"
    title = "The stage did not stay healthy"


@dataclass(frozen=True)
class Pod:
    where: str
    restarts: int
    ready_since: str  # empty while it is not ready


@dataclass(frozen=True)
class Look:
    pods: Mapping[str, Pod] = field(default_factory=dict)  # by uid, without those that are being deleted
    down: Sequence[str] = ()  # why, for each workload that does not serve at all
    unsteady: Sequence[str] = ()  # the same for each other that is not healthy
    unread: Sequence[str] = ()


@dataclass(frozen=True)
class Soak:
    since: datetime | None = None  # from when all has been healthy
    troubled_since: datetime | None = None
    looked_at: datetime | None = None
    pods: Mapping[str, Pod] = field(default_factory=dict)
    has_begun: bool = False  # all was healthy once, so a setback is no longer a part of starting


def after(soak: Soak, look: Look, now: datetime, patience: float) -> Soak:
    """Raises once it has failed. Trouble that is no failure yet may last for `patience` seconds."""
    since = soak.since
    if soak.has_begun and (setbacks := [*_setbacks(soak.pods, look.pods), *look.down]):
        when = f"After {(now - since).total_seconds():.0f} s of" if since else "During"
        raise SoakFailed(f"{when} the soak: {setbacks[0]}")
    trouble = [*look.unread, *look.down, *look.unsteady]
    troubled_since = (soak.troubled_since or now) if trouble else None
    if troubled_since and (now - troubled_since).total_seconds() > patience:
        raise SoakFailed(f"Not seen healthy for {patience:g} s. {trouble[0]}")
    is_late = soak.looked_at and (now - soak.looked_at).total_seconds() > LONGEST_GAP
    has_lost_a_pod = look.unsteady and soak.pods.keys() - look.pods.keys()  # one that only scales up has not
    if is_late or look.unread or has_lost_a_pod:
        since = None
    pods = {**soak.pods, **look.pods} if look.unread else look.pods
    return Soak(since or (None if trouble else now), troubled_since, now, pods, soak.has_begun or not trouble)


def remaining(soak: Soak, seconds: float, now: datetime) -> float:
    """Zero or less once it has passed."""
    left = seconds - (now - soak.since).total_seconds() if soak.since else seconds
    return max(left, 1) if soak.troubled_since else left


def outlook(soak: Soak, seconds: float) -> str:
    assert soak.since
    end = soak.since + timedelta(seconds=seconds)
    shown = "%H:%M:%S" if end.date() == soak.since.date() else "%Y-%m-%d %H:%M:%S"
    return f"Healthy since {soak.since:{shown}} UTC. That has to last until {end:{shown}} UTC."


def _setbacks(before: Mapping[str, Pod], now: Mapping[str, Pod]) -> list[str]:
    found = []
    for uid, pod in now.items():
        earlier = before.get(uid, Pod("", 0, ""))
        if pod.restarts > earlier.restarts:
            found.append(f"{pod.where} restarted.")
        elif earlier.ready_since not in ("", pod.ready_since):
            found.append(f"{pod.where} stopped being ready.")
    return found
