"""Noting when a target turns unwell, and well again, beside its latest change."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from django.db.models import OuterRef, QuerySet, Subquery

from project.kube.health import DEGRADED, HEALTHY, UNHEALTHY, Health
from project.live import feed
from project.storage import prepared
from project.storage.prepared import one_of
from project.storage.transactions import storable, writing
from project.timeline.models import TOPIC, Entry, HealthTurn

UNWELL = (DEGRADED, UNHEALTHY)
# Records and workloads come through different watches, so a new workload can seem missing for a moment.
BLIP = timedelta(seconds=2)
TURNS_PER_ENTRY = 20

_ENDINGS = (HEALTHY, HealthTurn.GONE)


@prepared.prepared
def _turns_of(targets: set[str]) -> QuerySet[HealthTurn, tuple[str, int, str, datetime]]:
    """Oldest first."""
    found = HealthTurn.objects.filter(after__target__in=one_of(targets)).exclude(health=HealthTurn.FAILED)
    return found.values_list("after__target", "id", "health", "at")


def note(healths: Mapping[str, Health]) -> None:
    """Takes the new health of each target whose state has changed. Only a turn for the worse, or from it, is kept."""
    if not healths:
        return
    with writing() as now:
        turns = defaultdict(list)
        for target, turn_id, state, at in _turns_of(set(healths)):
            turns[target].append((turn_id, state, at))
        news, blips = {}, {}
        for target, health in healths.items():
            own = [(0, HEALTHY, now), *turns[target]]
            while health.state not in UNWELL and own[-1][1] in UNWELL and now - own[-1][2] < BLIP:
                blips[own.pop()[0]] = target
            was = own[-1][1]
            if health.state != was and (health.state in UNWELL or (was in UNWELL and health.state in _ENDINGS)):
                news[target] = health
        if blips:
            HealthTurn.objects.filter(id__in=blips).delete()
            feed.publish(TOPIC, *blips.values())
        for entry in _latest_entries(news) if news else ():
            add(entry, news[entry.target])


def add(entry: Entry, health: Health, at: datetime | None = None) -> None:
    """Of a target that keeps turning, the first turns and the latest are kept."""
    with writing() as now:
        HealthTurn.objects.create(after=entry, at=at or now, health=health.state, reason=storable(health.reason, 500))
        if len(turns := list(entry.turns.values_list("id", flat=True))) > TURNS_PER_ENTRY:
            middle = TURNS_PER_ENTRY // 2
            HealthTurn.objects.filter(id__in=turns[middle : middle + 2]).delete()
        feed.publish(TOPIC, entry.target)


def _latest_entries(targets: Collection[str]) -> QuerySet[Entry]:
    latest = Entry.objects.filter(target=OuterRef("target")).values("id")[:1]
    return Entry.objects.filter(target__in=list(targets), id=Subquery(latest)).only("target")
