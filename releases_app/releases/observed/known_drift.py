"""What comparisons with the cluster have found. Each edit goes on the timeline once, however often it is seen."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.functional import cached_property

from project.common.masking import Masker
from project.common.trees import Path, Tree, at, digest, pointer
from project.live import feed
from project.operations.models import Operation
from project.operations.planning import listed
from project.storage.prepared import one_of, prepared
from project.storage.transactions import storable, writing
from project.timeline import recording
from project.timeline.models import TOPIC, Entry
from releases_app.helm import comparison, field_sets, manifests
from releases_app.helm.drift import Finding
from releases_app.helm.field_sets import HELM, Writer
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.releases.models import DriftedObject, Release
from releases_app.releases.observed import secrecy

KIND = "drift"
# A controller that keeps rewriting the same fields gets this many entries, and then one a day.
MOST_REPEATS, REPEAT_GAP = 5, timedelta(days=1)

_of_release = prepared(
    lambda cluster, namespace, name: DriftedObject.objects.filter(cluster=cluster, namespace=namespace, name=name)
)


@prepared
def _of_names(names: set[str]) -> QuerySet[DriftedObject, tuple[str, str, str, int]]:
    rows = DriftedObject.objects.filter(name__in=one_of(names)).order_by()
    return rows.values_list("cluster", "namespace", "name", "revision")


def annotate(releases: Sequence[Release]) -> None:
    """What was found against an earlier revision says nothing of this one."""
    counts = Counter(_of_names({each.name for each in releases}))
    for each in releases:
        each.drifted = counts[each.cluster_id, each.namespace, each.name, each.revision] * (each.status == "deployed")


def of(release: ReleaseRef) -> list[DriftedObject]:
    return _of_release(release.cluster, release.namespace, release.name)


def edited_paths(finding: Finding) -> list[Path]:
    """Without a dry run, a field that no one but Helm has set may differ by a default or a webhook."""
    live, seen = finding.live, finding.seen
    if not (live and seen):
        return []
    paths = comparison.differing(finding.wanted, seen)
    return [
        path for path in paths if not finding.is_guess or field_sets.last_writer(live, [path], seen, but=HELM).manager
    ]


def overlaps(one: Sequence[str], others: Iterable[Sequence[str]]) -> bool:
    """Whether a path is one of the others, or leads to or through one."""
    return any(all(a == b for a, b in zip(one, other, strict=False)) for other in others)


@dataclass
class _Look:
    """One object as it is now, and as it was known."""

    finding: Finding
    row: DriftedObject | None
    revision: int

    @cached_property
    def seen(self) -> Tree:
        """Unlike a finding's own view, it does not depend on whether a dry run was allowed."""
        if not (live := self.finding.live):
            return {}
        view: Tree = comparison.view(comparison.claimed(self.finding.item.body), live, lenient=False)
        return view

    @cached_property
    def paths(self) -> list[Path]:
        return edited_paths(self.finding)

    @property
    def has_drifted(self) -> bool:
        return self.finding.state == "missing" or bool(self.paths)

    @cached_property
    def known(self) -> DriftedObject | None:
        """An edit that Helm left in place keeps its time. Any other that follows a revision is a new one."""
        if not (row := self.row) or row.revision == self.revision:
            return row
        return row if row.edited_at and row.edited_at == self._writer(self.paths).at else None

    @cached_property
    def new_paths(self) -> list[Path]:
        if not (self.known and self.known.seen):
            return self.paths
        changed = list(comparison.differing(self.known.seen, self.seen))
        return [path for path in self.paths if overlaps(path, changed)]

    @property
    def is_news(self) -> bool:
        return self.has_drifted and (not self.known or self.known.state != self.finding.state or bool(self.new_paths))

    @property
    def is_as_known(self) -> bool:
        if not (row := self.row):
            return not self.has_drifted
        is_same = (row.revision, row.seen) == (self.revision, self.seen)
        return is_same and (self.has_drifted or self.finding.is_guess)  # a guess does not overrule a dry run

    def store(self, release: ReleaseRef, masker: Masker) -> None:
        if self.row and not (self.known and self.has_drifted):
            self.row.delete()
        if not self.has_drifted:
            return
        item, now, writer = self.finding.item, timezone.now(), self._writer(self.new_paths)
        entry = self._entry(release, masker, writer) if self.is_news else None
        row = self.known or DriftedObject(cluster_id=release.cluster, namespace=release.namespace, name=release.name)
        if entry:
            manner = digest(writer.manager, self.new_paths)
            row.manner, row.repeats = manner, row.repeats + 1 if manner == row.manner else 0
            if row.repeats >= MOST_REPEATS and now - row.recorded_at < REPEAT_GAP:
                entry = None
            else:
                row.recorded_at = now
        row.key, row.label = _key(self.finding), storable(masker.text(f"{item.kind} {item.name}"), 400)
        row.revision, row.state, row.seen = self.revision, self.finding.state, self.seen
        kept = row.paths if self.finding.is_guess else []  # a guess misses a field that was removed
        row.paths, row.edited_at = sorted({*map(tuple, kept), *self.paths}), self._writer(self.paths).at
        row.save()
        if entry:
            entry.number = row.id
            recording.record(entry)

    def _writer(self, paths: list[Path]) -> Writer:
        return field_sets.last_writer(self.finding.live or {}, paths, self.finding.seen, but=HELM)

    def _entry(self, release: ReleaseRef, masker: Masker, writer: Writer) -> Entry:
        finding, item = self.finding, self.finding.item
        is_further = self.known and self.known.seen and finding.live
        sides = (self.known.seen, self.seen) if self.known and is_further else (finding.wanted, finding.seen)
        before, after = (side and masker.object(comparison.shown(side)) for side in sides)
        what = f"edited at {listed(map(pointer, self.new_paths))}" if finding.live else "deleted"
        names = {"kind": item.kind, "name": item.name, "namespace": item.namespace, "api_version": item.api_version}
        read_in = at(finding.live, "metadata", "namespace") if finding.live else release.namespace
        shown = {"diff": manifests.diff(before, after), "read_in": read_in or ""}
        return recording.entry(
            KIND,
            release.target,
            [finding.key, timezone.now().isoformat()],  # its row is what tells whether it was seen before
            masker.text(f"{item.kind} {item.name} was {what}"),
            at=writer.moment,
            by=writer.manager,
            detail={"object": names, "paths": self.new_paths, "is_further": bool(self.known), **shown},
        )


def note(
    release: ReleaseRef,
    history: list[Header],
    findings: Sequence[Finding],
    began: datetime | None,
    transaction: Callable[[], AbstractContextManager[object]] = writing,
) -> None:
    """`began` is from before `history` was read, or None for an operation that holds the release's lane.

    An object that could not be read stays as it was known. So does all of a release that was changed meanwhile.
    """
    if (newest := history[-1]).status != "deployed" or not any(_differences(release, newest, findings)):
        return
    if began and release.history()[-1:] != [newest]:
        return
    masker = secrecy.masker_for(release, history)
    masker.learn_objects(body for each in findings for body in (each.item.body, each.live) if body)
    with transaction():
        if began and _was_worked_on(release, began):
            return
        looks, outdated = _differences(release, newest, findings)
        DriftedObject.objects.filter(id__in=outdated).delete()
        for look in looks:
            look.store(release, masker)
        _publish(release)


def forget(release: ReleaseRef, repaired: Iterable[Finding]) -> None:
    """Inside a transaction. The same edit is news again from here on."""
    rows = DriftedObject.objects.filter(cluster=release.cluster, namespace=release.namespace, name=release.name)
    if rows.filter(key__in=[_key(each) for each in repaired]).delete()[0]:
        _publish(release)


def _differences(release: ReleaseRef, newest: Header, findings: Sequence[Finding]) -> tuple[list[_Look], list[int]]:
    """What is not as it was known, and the ids of rows about objects that only an earlier revision had."""
    rows = {row.key: row for row in of(release)}
    looks = [_Look(each, rows.pop(_key(each), None), newest.revision) for each in findings]
    return (
        [look for look in looks if look.finding.state != "unknown" and not look.is_as_known],
        [row.id for row in rows.values() if row.revision != newest.revision],
    )


def _was_worked_on(release: ReleaseRef, since: datetime) -> bool:
    """A repair leaves no revision to tell by."""
    ended = Operation.objects.filter(target=release.key, finished_at__gte=since)
    return ended.exists() or any(each.lanes.get(release.key) for each in Operation.objects.holding(release.key))


def _key(finding: Finding) -> str:
    return digest(finding.key)


def _publish(release: ReleaseRef) -> None:
    feed.publish("releases", TOPIC, release.key)
