"""What the mirror puts on the timeline: each revision, whoever made it, and each uninstall."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from project.common.targets import Target
from project.common.trees import Tree, mappings_at
from project.kube.health import Health
from project.operations.models import Operation
from project.timeline import health, recording, retention
from project.timeline.models import Entry, HealthTurn
from project.web.authorship import CONTROLLER, PERSON, UNKNOWN
from releases_app.helm.records import Record
from releases_app.plans.locks import SKEW
from releases_app.plans.memo import HelmMemo
from releases_app.releases.models import Revision

KIND = "release"
UNINSTALL, REPAIR = "uninstall", "repair"
JUST_NOW = timedelta(minutes=1)


@dataclass(frozen=True)
class Sighting:
    """What the timeline needs of a record beyond its row, so that the record itself need not be kept in memory."""

    made_at: datetime
    replayed: int | None = None
    is_install: bool = False
    program: str = ""
    uninstalled_at: datetime | None = None
    is_repair: bool = False

    @classmethod
    def of(cls, record: Record, secret: Tree) -> "Sighting":
        is_install = record.header.status == "pending-install" or record.info("description") == "Install complete"
        writes = (each for each in mappings_at(secret, "metadata", "managedFields") if each.get("time"))
        first = min(writes, key=lambda each: each["time"], default={})
        program = str(first.get("manager", ""))
        made_at, replayed = record.deployed_at, record.replayed_revision
        return cls(made_at, replayed, is_install, program, record.uninstalled_at, record.is_repair)


@dataclass
class _Found:
    row: Revision
    seen: Sighting
    is_uninstall: bool = False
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
            detail={UNINSTALL: True} if self.is_uninstall else {REPAIR: True} if self.seen.is_repair else None,
        )

    @property
    def _title(self) -> str:
        row = self.row
        name, chart = f"{row.namespace}/{row.name}", f", with {row.chart} {row.chart_version}" * bool(row.chart)
        if self.is_uninstall:
            return f"Uninstall {name}"
        if self.seen.is_repair:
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
    return None if (found.filter(namespace=namespace) if namespace else found).exists() else retention.horizon()


def note(stored: Sequence[tuple[Revision, Sighting]], vanished: Sequence[Revision], *, quietly: bool) -> None:
    """Inside the mirror's transaction. `vanished` has the last revision of each release that has none left."""
    now = timezone.now()
    found = [_Found(row, seen) for row, seen in stored]
    found += [_Found(row, Sighting(seen.uninstalled_at), True) for row, seen in stored if seen.uninstalled_at]
    found += [_Found(row, Sighting(now), True) for row in vanished]
    horizon = retention.horizon()
    found = [each for each in found if each.entry.at >= horizon]
    unrecorded = {each.identity for each in recording.unrecorded([each.entry for each in found])}
    news = list({each.entry.identity: each for each in found if each.entry.identity in unrecorded}.values())
    _name_authors(news)
    recording.add([each.entry for each in news], quietly=quietly)
    if not quietly:
        _note_failures({each.entry.identity: each.row for each in found if not each.is_uninstall})
    health.note({row.key: Health(HealthTurn.GONE) for row in vanished})


def _note_failures(rows: Mapping[str, Revision]) -> None:
    if failed := [key for key, row in rows.items() if row.status == "failed" or row.gate_failure]:
        for entry in Entry.objects.filter(identity__in=failed).exclude(turns__health=HealthTurn.FAILED):
            row = rows[entry.identity]
            health.add(entry, Health(HealthTurn.FAILED, row.gate_failure or row.description))


def _name_authors(news: Sequence[_Found]) -> None:
    """An install or upgrade has a label. A rollback or an uninstall is known by what its operation noted."""
    labelled = [each for each in news if each.row.writer and not each.is_uninstall]
    unlabelled = [each for each in news if each.is_uninstall or each.seen.replayed]
    writers, meanwhile = _writers(labelled), _meanwhile(unlabelled)
    for each in labelled:
        each.entry.source, each.entry.by = UNKNOWN, ""
        _credit(each.entry, writers.get(each.row.writer))
    for each in unlabelled:
        _credit(each.entry, next((operation for operation in meanwhile if _has_made(operation, each)), None))


def _writers(news: Sequence[_Found]) -> dict[str, Operation]:
    labels = {}
    for each in news:
        with suppress(ValueError):
            labels[uuid.UUID(each.row.writer)] = each.row.writer
    return {labels[each.uid]: each for each in Operation.objects.filter(uid__in=labels).only("uid", "requested_by")}


def _meanwhile(news: Sequence[_Found]) -> list[Operation]:
    if not news:
        return []
    earliest = min(each.entry.at for each in news) - JUST_NOW
    found = Operation.objects.filter(target__in={target for each in news for target in _targets(each.row)})
    found = found.filter(Q(finished_at=None) | Q(finished_at__gte=earliest)).exclude(started_at=None)
    return list(found.only("target", "requested_by", "memo", "created_at", "finished_at"))


def _targets(row: Revision) -> list[str]:
    return [row.key, *([Target.module(row.module).key] if row.module else [])]


def _has_made(operation: Operation, found: _Found) -> bool:
    if operation.target not in _targets(found.row):
        return False
    if found.is_uninstall:
        return HelmMemo.read(operation.memo).uninstalling_record == found.row.uid
    at = found.seen.made_at
    was_at_work = operation.created_at - SKEW <= at <= (operation.finished_at or at) + SKEW
    return was_at_work and found.row.revision in HelmMemo.read(operation.memo).rollback_revisions


def _credit(entry: Entry, operation: Operation | None) -> None:
    if operation:
        entry.source, entry.by = PERSON if operation.requested_by else CONTROLLER, operation.requested_by
        entry.operation_id = operation.id
