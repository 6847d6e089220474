"""A page of changes as a picture: one lane for each target, along a common axis of time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Max, Q
from django.utils import timezone

from project.common.targets import Target
from project.kube.health import HEALTHY
from project.timeline.models import Entry, HealthTurn

MOST_LANES = 12
_SHORTEST = timedelta(seconds=30)
_MARGIN = 0.03  # of the axis, before the first mark and after the last
_THINNEST = 0.5  # in percent, or a short spell on a long axis would not show


@dataclass(frozen=True)
class Axis:
    start: datetime
    end: datetime

    def place(self, moment: datetime) -> float:
        """In percent."""
        return round(100 * min(max((moment - self.start) / (self.end - self.start), 0), 1), 2)

    @property
    def ticks(self) -> list[str]:
        length = self.end - self.start
        form = (
            "%H:%M:%S" if length < timedelta(minutes=10) else "%H:%M" if length < timedelta(days=1) else "%b %d %H:%M"
        )
        return [f"{self.start + length * part / 4:{form}}" for part in range(5)]


@dataclass(frozen=True)
class Spell:
    """A time for which a target was unwell."""

    turn: HealthTurn
    x: float
    width: float


@dataclass(frozen=True)
class Lane:
    target: Target
    marks: list[tuple[float, Entry]]
    spells: list[Spell]


@dataclass(frozen=True)
class Picture:
    axis: Axis
    lanes: list[Lane]
    left_out: int


def of(entries: Sequence[Entry], *, reaches_now: bool) -> Picture | None:
    """`entries` are newest first, and have their turns."""
    if not entries:
        return None
    own = (turn.at for entry in entries for turn in entry.turns.all())
    last = timezone.now() if reaches_now else max([entries[0].at, *own])
    margin = (length := max(last - entries[-1].at, _SHORTEST)) * _MARGIN
    axis, by_target = Axis(last - length - margin, last + margin), defaultdict(list)
    for entry in entries:
        by_target[entry.target].append(entry)
    # Also those after a change that is not on this page, since one of them may begin or end a spell.
    turns = defaultdict(list)
    theirs = HealthTurn.objects.filter(after__target__in=by_target)
    earlier = theirs.filter(at__lt=axis.start).exclude(health=HealthTurn.FAILED).order_by()
    at_the_start = earlier.values("after__target").annotate(last=Max("id")).values("last")
    found = theirs.filter(Q(at__range=(axis.start, axis.end)) | Q(id__in=at_the_start))
    for turn in found.select_related("after").defer("after__detail").order_by("at", "id"):
        turns[turn.after.target].append(turn)
    lanes = [
        Lane(
            Target.parse(key),
            [(axis.place(_latest(each)), each) for each in reversed(alike)],
            [*spells(turns[key], axis)],
        )
        for key, alike in by_target.items()
    ]
    shown = {lane.target for lane in sorted(lanes, key=lambda lane: not lane.spells)[:MOST_LANES]}
    return Picture(axis, [lane for lane in lanes if lane.target in shown], len(lanes) - len(shown))


def _latest(entry: Entry) -> datetime:
    """A deletion has the time at which it was found, but was made before the trouble that it caused."""
    return min([entry.at, *(turn.at for turn in entry.turns.all())])


def spells(turns: Iterable[HealthTurn], axis: Axis) -> Iterator[Spell]:
    """Each lasts until the next turn. A failed revision says nothing of the pods, so it is only a moment."""
    turns = list(turns)
    for position, turn in enumerate(turns):
        if turn.health in (HEALTHY, HealthTurn.GONE):
            continue
        later = (each.at for each in turns[position + 1 :] if each.health != HealthTurn.FAILED)
        start, end = axis.place(turn.at), turn.at if turn.health == HealthTurn.FAILED else next(later, axis.end)
        yield Spell(turn, start, round(max(axis.place(end) - start, _THINNEST), 2))
