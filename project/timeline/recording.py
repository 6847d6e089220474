"""Putting changes on the timeline. Each is put there once, however often it is seen."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from project.common.targets import Target
from project.common.trees import Tree, digest
from project.live import feed
from project.storage import prepared
from project.storage.prepared import one_of
from project.storage.transactions import storable, writing
from project.timeline import announcing, kinds
from project.timeline.models import TOPIC, Entry, HealthTurn
from project.web.authorship import OUTSIDE

FOUND_WITHIN = timedelta(seconds=30)

_recorded = prepared.prepared(
    lambda identities: (
        Entry.objects.filter(identity__in=one_of(identities)).order_by().values_list("identity", flat=True)
    )
)
_turns_since = prepared.prepared(
    lambda targets, since: HealthTurn.objects.filter(after__target__in=one_of(targets), at__gte=since).values_list(
        "id", "at", "after__target", "after__at"
    )
)


def entry(
    kind: str,
    target: Target,
    identity: object,
    title: str,
    *,
    at: datetime | None = None,
    source: str = OUTSIDE,
    by: str = "",
    operation_id: int | None = None,
    number: int | None = None,
    detail: Tree | None = None,
    places: Iterable[str] = (),
) -> Entry:
    """`identity` is any JSON that tells this change from the target's others. Each place is `cluster/namespace`."""
    return Entry(
        identity=identity_of(kind, target.key, identity),
        kind=kind,
        target=target.key,
        cluster=target.cluster,
        namespace=target.namespace,
        places="".join(f" {place} " for place in sorted(set(places))),
        at=min(at, timezone.now()) if at else timezone.now(),  # another machine's clock may be ahead
        title=storable(title, 500),
        source=source,
        by=storable(by, 200),
        operation_id=operation_id,
        number=number,
        detail=detail or {},
    )


def identity_of(kind: str, target: str, identity: object) -> str:
    return digest(kind, target, identity)


def record(*entries: Entry, quietly: bool = False) -> None:
    """`quietly` is for what a first look finds, of which nobody is notified."""
    with writing():
        add(unrecorded(entries), quietly=quietly)


def unrecorded(entries: Collection[Entry]) -> list[Entry]:
    distinct = {each.identity: each for each in entries}
    known = set(_recorded(set(distinct))) if distinct else set()
    return [each for identity, each in distinct.items() if identity not in known]


def add(entries: Collection[Entry], *, quietly: bool = False) -> None:
    """Inside the transaction that found them `unrecorded`."""
    if not entries:
        return
    prepared.insert(entries := sorted(entries, key=lambda each: each.at))
    feed.publish(TOPIC, *(each.target for each in entries))
    if not quietly:
        _take_turns(entries)
        announcing.announce(entries)


def _take_turns(entries: Sequence[Entry]) -> None:
    """A change can be found after the turn of health that followed it, as drift is. `entries` are oldest first."""
    since = min(map(_earliest, entries))
    for turn_id, turned_at, target, after in _turns_since({each.target for each in entries}, since):
        if between := [it for it in entries if it.target == target and after < it.at and _earliest(it) <= turned_at]:
            HealthTurn.objects.filter(id=turn_id).exclude(health=HealthTurn.FAILED).update(after=between[-1])


def _earliest(entry: Entry) -> datetime:
    """What leaves no trace of its writer, as a deletion does, has only the time at which it was found."""
    return entry.at - FOUND_WITHIN * (kinds.named(entry.kind).is_found_late and not entry.by)
