"""Who changed which of a release's supplied values, read from Helm's records and Quarterdeck's operations."""

import uuid
from contextlib import suppress
from datetime import datetime

from project.clusters import access
from project.common import value_changes
from project.common.errors import Invalid, NotFound
from project.common.masking import Masker
from project.common.targets import Target
from project.operations.models import Operation
from project.storage import keys
from project.web import authorship
from project.web.authorship import Author, Edit
from releases_app.helm import archives, records
from releases_app.helm.records import Damaged, Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans.locks import SKEW
from releases_app.plans.memo import HelmMemo
from releases_app.releases.observed import secrecy

MOST_REVISIONS = 50


def edits(release: ReleaseRef, q: str = "") -> list[Edit]:
    """Newest first, each against the revision before it. With `q`, only those that changed such a path."""
    access.require_reachable(release.cluster)
    history = release.existing_history()
    masker = secrecy.masker_for(release, history)
    found = [record for header in history[-MOST_REVISIONS - 1 :] if (record := _read(release, header, masker))]
    every = [_edit(release, before, after, masker, q) for before, after in zip([None, *found], found, strict=False)]
    return [edit for edit in reversed(every[-MOST_REVISIONS:]) if edit.changes or not q.strip()]


def authors_since(release: ReleaseRef, since: datetime) -> list[Author]:
    """Of the revisions that changed the values or the chart, and were not yet deployed then."""
    history = release.existing_history()[-MOST_REVISIONS - 1 :]
    found = [record for header in history if (record := _read(release, header, keys.new_masker()))]
    authors = []
    for before, record in zip([None, *found], found, strict=False):
        operation = _operation_behind(release, record)
        ended = (operation.finished_at or since) if operation else record.deployed_at
        is_change = not before or (before.values, before.chart_label) != (record.values, record.chart_label)
        if is_change and ended >= since:
            by, number = (operation.requested_by, operation.id) if operation else ("", None)
            authors.append(Author.of(_source(record, operation), by, record.deployed_at, number))
    return authors


def _read(release: ReleaseRef, header: Header, masker: Masker) -> Record | None:
    """Without its manifest and its chart's files, which can be large."""
    try:
        record = release.read(header.revision)
    except (Damaged, NotFound):
        return None
    masker.learn_values(record.values)
    with suppress(Invalid):  # a manifest that cannot be parsed
        archives.side_of(record).teach(masker)
    payload = {"info": record.payload["info"], "config": record.values, "chart": {"metadata": record.chart_metadata}}
    return Record(record.header, payload)


def _edit(release: ReleaseRef, before: Record | None, after: Record, masker: Masker, q: str) -> Edit:
    revision, operation = after.header.revision, _operation_behind(release, after)
    is_comparable = before or revision == 1
    sides = (masker.values(before.values if before else {}), masker.values(after.values))
    notes = [masker.text(after.info("description")).partition("\n")[0][:300].rstrip(".") + "."]
    if before and before.chart_label != after.chart_label:
        notes.append(f"The chart went from {before.chart_label} to {after.chart_label}.")
    if not is_comparable:
        notes.append("The revision before it is no longer kept, so there is nothing to compare with.")
    elif before and before.header.revision != revision - 1:
        notes.append(f"Compared with revision {before.header.revision}, since those between cannot be read.")
    return Edit(
        at=after.deployed_at,
        source=_source(after, operation),
        by=operation.requested_by if operation else "",
        operation_id=operation.id if operation else None,
        changes=value_changes.between(*sides, q) if is_comparable else [],
        note=" ".join(notes).removeprefix(".").strip(),
        revision=revision,
    )


def _operation_behind(release: ReleaseRef, record: Record) -> Operation | None:
    """Helm cannot label a rollback, so that is recognised by what its operation noted, and by when it ran."""
    with suppress(ValueError):
        return Operation.objects.brief().filter(uid=uuid.UUID(record.header.writer)).first()
    if not record.replayed_revision:
        return None
    targets = [release.key, Target.module(record.header.labels.get(records.MODULE_LABEL, "")).key]
    meanwhile = Operation.objects.filter(target__in=targets, created_at__lte=record.deployed_at + SKEW)
    meanwhile = meanwhile.exclude(finished_at__lt=record.deployed_at - SKEW).defer("request", "plan")
    revision = record.header.revision
    return next((each for each in meanwhile if revision in HelmMemo.read(each.memo).rollback_revisions), None)


def _source(record: Record, operation: Operation | None) -> str:
    if operation:
        return authorship.PERSON if operation.requested_by else authorship.CONTROLLER
    earlier = Operation.objects.filter(created_at__lte=record.deployed_at)
    may_be_forgotten = record.replayed_revision and not earlier.exists()  # it is older than all that are kept
    return authorship.UNKNOWN if record.header.writer or may_be_forgotten else authorship.OUTSIDE
