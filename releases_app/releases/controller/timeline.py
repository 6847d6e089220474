"""What the mirror puts on the timeline: each revision, whoever made it, and each uninstall."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from project.common.targets import Target
from project.common.trees import Tree, mappings_at
from project.kube.health import Health
from project.operations.models import Operation, State
from project.storage.prepared import one_of, prepared
from project.timeline import health, recording, retention
from project.timeline.models import Entry, HealthTurn
from project.web.authorship import CONTROLLER, PERSON, UNKNOWN
from releases_app.helm import records
from releases_app.helm.records import Record
from releases_app.plans.locks import SKEW
from releases_app.plans.memo import HelmMemo
from releases_app.releases.models import Revision

KIND = "release"
UNINSTALL = "uninstall"
JUST_NOW = timedelta(minutes=1)
JUST_BEFORE = timedelta(milliseconds=1)

Histories = Mapping[tuple[str, str], Sequence[Revision]]  # by namespace and name, newest first


@dataclass(frozen=True)
class Sighting:
    """What the timeline needs of a record beyond its row, so that the record itself need not be kept in memory."""

    made_at: datetime
    replayed: int | None = None
    is_install: bool = False
    program: str = ""
    uninstalled_at: datetime | None = None

    @classmethod
    def of(cls, record: Record, secret: Tree) -> "Sighting":
        is_install = record.header.status == "pending-install" or record.info("description") == "Install complete"
        writes = (each for each in mappings_at(secret, "metadata", "managedFields") if each.get("time"))
        first = min(writes, key=lambda each: each["time"], default={})
        program = str(first.get("manager", ""))
        return cls(record.deployed_at, record.replayed_revision, is_install, program, record.uninstalled_at)


@dataclass
class _Found:
    row: Revision
    seen: Sighting
    is_uninstall: bool = False
    is_news: bool = True  # to the mirror
    entry: Entry = field(init=False)

    def __post_init__(self) -> None:
        row = self.row
        self.entry = recording.entry(
            KIND,
            Target.release(row.cluster_id, row.namespace, row.name),
            identity(row.uid, is_uninstall=self.is_uninstall),
            self._title,
            at=self.seen.made_at,
            by=self.seen.program,
            number=row.revision,
            detail={UNINSTALL: True} if self.is_uninstall else None,
        )

    @property
    def _title(self) -> str:
        row = self.row
        name, chart = f"{row.namespace}/{row.name}", f", with {row.chart} {row.chart_version}" * bool(row.chart)
        if self.is_uninstall:
            return f"Uninstall {name}"
        if row.description.startswith(records.REPAIR_OF):
            return f"Repair the record of {name}, as revision {row.revision}"
        if self.seen.replayed:
            return f"Roll back {name} to revision {self.seen.replayed}, as revision {row.revision}"
        if self.seen.is_install or row.revision == 1:
            return f"Install {name}{chart}"
        return f"Upgrade {name} to revision {row.revision}{chart}"


def identity(uid: str, *, is_uninstall: bool = False) -> list[str]:
    return [uid, UNINSTALL] if is_uninstall else [uid]


def lacks_since(cluster: str, namespace: str) -> datetime | None:
    """From when on records are wanted even if they are mirrored already, as by a version without a timeline."""
    found = Entry.objects.filter(kind=KIND, cluster=cluster)
    return None if (found.filter(namespace=namespace) if namespace else found).exists() else retention.kept_since(KIND)


def ended(
    before: Histories, stored: Sequence[tuple[Revision, Sighting]], gone: set[tuple[str, str]]
) -> dict[tuple[str, str], datetime]:
    """By when each release was erased: those that are `gone`, and those that another has replaced unseen."""
    found = dict.fromkeys(gone & before.keys(), timezone.now())
    for row, seen in stored:
        old = before.get(key := (row.namespace, row.name), ())
        if row.revision == 1 and old and seen.made_at > old[0].updated_at and all(it.uid != row.uid for it in old):
            found[key] = seen.made_at - JUST_BEFORE
    return found


def note(
    before: Histories,
    stored: Sequence[tuple[Revision, Sighting]],
    erased: Mapping[tuple[str, str], datetime],
    *,
    is_first_look: bool = False,
    lacking: datetime | None = None,
) -> None:
    """Inside the mirror's transaction.

    What the mirror had `before` is recorded only if it is `lacking`, or an entry that was pruned would come back
    whenever Helm writes its record again.
    """
    horizon = retention.horizon()
    found = [each for each in _changes(before, stored, erased) if each.entry.at >= horizon]
    wanted = [each for each in found if each.is_news or (lacking and each.entry.at >= lacking)]
    unrecorded = {each.identity for each in recording.unrecorded([each.entry for each in wanted])}
    added = list({each.entry.identity: each for each in wanted if each.entry.identity in unrecorded}.values())
    _name_authors(added)
    past = {each.entry.identity for each in added if is_first_look or not each.is_news}
    recording.add([each.entry for each in added if each.entry.identity in past], quietly=True)
    recording.add([each.entry for each in added if each.entry.identity not in past])
    _note_failures({each.entry.identity: each.row for each in found if not each.is_uninstall}, past)
    health.note({before[key][0].key: Health(HealthTurn.GONE) for key in erased})


def _changes(
    before: Histories, stored: Sequence[tuple[Revision, Sighting]], erased: Mapping[tuple[str, str], datetime]
) -> Iterator[_Found]:
    known = {row.uid: row for rows in before.values() for row in rows}
    for key, at in erased.items():
        if (last := before[key][0]).status != "uninstalled":
            yield _Found(last, Sighting(at), is_uninstall=True)
    for row, seen in stored:
        old = known.get(row.uid)
        yield _Found(row, seen, is_news=not old)
        if seen.uninstalled_at:
            is_news = not old or old.status not in ("uninstalled", "superseded")
            yield _Found(row, Sighting(seen.uninstalled_at), is_uninstall=True, is_news=is_news)


def _note_failures(rows: Mapping[str, Revision], past: set[str]) -> None:
    """Helm does not say when a revision failed, so one of the `past` has its own time."""
    failed = [
        key
        for key, row in rows.items()
        if row.status == "failed" or row.gate_failure or records.tells_of_failure(row.description)
    ]
    for entry in Entry.objects.filter(identity__in=failed).exclude(turns__health=HealthTurn.FAILED) if failed else ():
        row, at = rows[entry.identity], entry.at if entry.identity in past else None
        health.add(entry, Health(HealthTurn.FAILED, row.gate_failure or row.description), at)


def _name_authors(news: Sequence[_Found]) -> None:
    """An install or upgrade has a label. A rollback or an uninstall is known by what its operation noted."""
    labelled = [each for each in news if each.row.writer and not each.is_uninstall]
    unlabelled = [each for each in news if each.is_uninstall or each.seen.replayed]
    writers, meanwhile = _writers(labelled), _meanwhile(unlabelled)
    for each in labelled:
        each.entry.source, each.entry.by = UNKNOWN, ""
        _credit(each.entry, writers.get(each.row.writer))
    for each in unlabelled:
        if not each.is_uninstall and " by " in each.row.description:  # only Quarterdeck signs a rollback
            each.entry.source, each.entry.by = UNKNOWN, ""
        _credit(each.entry, operation := next((it for it in meanwhile if _has_made(it, each)), None))
        if each.is_uninstall and operation and operation.finished_at:  # it may have been found much later
            each.entry.at = min(each.entry.at, operation.finished_at)


def _writers(news: Sequence[_Found]) -> dict[str, Operation]:
    labels = {}
    for each in news:
        with suppress(ValueError):
            labels[uuid.UUID(each.row.writer).hex] = each.row.writer
    return {labels[each.uid.hex]: each for each in _operations(set(labels))} if labels else {}


@prepared
def _operations(uids: set[str]) -> QuerySet[Operation]:
    return Operation.objects.filter(uid__in=one_of(uids, "uuid")).only("uid", "requested_by")


def _meanwhile(news: Sequence[_Found]) -> list[Operation]:
    if not news:
        return []
    earliest = min(min(each.entry.at, each.row.updated_at) for each in news) - JUST_NOW
    found = Operation.objects.filter(target__in={target for each in news for target in _targets(each.row)})
    found = found.filter(Q(finished_at=None) | Q(finished_at__gte=earliest)).exclude(started_at=None)
    return list(found.only("target", "requested_by", "memo", "state", "created_at", "finished_at"))


def _targets(row: Revision) -> list[str]:
    return [row.key, *([Target.module(row.module).key] if row.module else [])]


def _has_made(operation: Operation, found: _Found) -> bool:
    if operation.target not in _targets(found.row):
        return False
    at = found.seen.made_at
    if found.is_uninstall:  # someone else may have finished what it began
        gave_up = operation.state != State.SUCCEEDED and (operation.finished_at or at) + JUST_NOW < at
        return not gave_up and HelmMemo.read(operation.memo).uninstalling_record == found.row.uid
    was_at_work = operation.created_at - SKEW <= at <= (operation.finished_at or at) + SKEW
    return was_at_work and found.row.revision in HelmMemo.read(operation.memo).rollback_revisions


def _credit(entry: Entry, operation: Operation | None) -> None:
    if operation:
        entry.source, entry.by = PERSON if operation.requested_by else CONTROLLER, operation.requested_by
        entry.operation_id = operation.id
