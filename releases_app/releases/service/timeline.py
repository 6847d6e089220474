"""Showing and reverting a release's entries of the timeline. Values and manifests stay in Helm's records."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from django.db.models import Q

from project.accounts.roles import Actor
from project.clusters import access
from project.clusters.models import Cluster
from project.common.errors import Conflict, NotFound
from project.controls.changes import Change
from project.operations.planning import ObjectChange, Plan
from project.timeline import kinds, recording
from project.timeline.models import Entry
from releases_app.helm import archives, manifests, records, sides
from releases_app.helm.records import Damaged, Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases.controller.timeline import KIND, UNINSTALL, identity
from releases_app.releases.desired import Asked
from releases_app.releases.models import Revision
from releases_app.releases.observed import known_drift, revisions, secrecy
from releases_app.releases.service import changes

Kept = Header | Revision


@dataclass(frozen=True)
class Past:
    """A release's revisions: the mirror's for a list, and the cluster's own for a revert.

    A status does not tell what became of a revision, since Helm also supersedes those that failed or were uninstalled.
    """

    kept: Mapping[int, Kept]  # by number
    describe: Callable[[int], str | None]  # None for a damaged record

    @classmethod
    def mirrored(cls, rows: Sequence[Revision]) -> "Past":
        kept = {row.revision: row for row in rows}
        return cls(kept, lambda number: None if kept[number].damage else kept[number].description)

    @classmethod
    def read(cls, release: ReleaseRef, history: Sequence[Header]) -> "Past":
        return cls({each.revision: each for each in history}, cache(partial(_description, release)))

    def own(self, entry: Entry) -> Kept | None:
        """A release that was installed anew has other records under the same numbers."""
        if not (found := self.kept.get(entry.number or 0)):
            return None
        its = identity(found.uid, is_uninstall=UNINSTALL in entry.detail)
        return found if recording.identity_of(KIND, entry.target, its) == entry.identity else None

    def was_uninstalled(self, number: int) -> bool:
        return self.kept[number].status == "uninstalled" or self.describe(number) in records.UNINSTALLED

    def is_sound(self, number: int) -> bool:
        """As a revision without a `Record.flaw`."""
        if not self.kept[number].is_good or (description := self.describe(number)) is None:
            return False
        repeated = None if self.kept[number].gate else self.kept.get(self.origin(number))
        return not records.tells_of_failure(description) and not (repeated and repeated.is_at_gate)

    def origin(self, number: int) -> int:
        """The revision that a rollback repeats, through any number of them."""
        while number in self.kept and not self.kept[number].writer:
            if not (target := records.rollback_target(self.describe(number) or "")) or target >= number:
                break
            number = target
        return number


def _description(release: ReleaseRef, revision: int) -> str | None:
    try:
        return release.read(revision).info("description")
    except Damaged:
        return None


@dataclass(frozen=True)
class WayBack:
    """Without a revision or an obstacle it is an uninstall."""

    revision: int | None = None
    obstacle: str = ""
    warning: str = ""


def way_back(entry: Entry, past: Past) -> WayBack:
    if not (own := past.own(entry)):
        return WayBack(obstacle=_why_gone(entry))
    newest = past.kept[max(past.kept)]
    is_gone = newest.status == "uninstalled"
    if entry.detail.get(UNINSTALL):
        return WayBack(own.revision) if is_gone else WayBack(obstacle="The release has been installed again.")
    if (past.describe(own.revision) or "").startswith(records.REPAIR_OF):
        return WayBack(obstacle="It only corrected Helm's record. The one before names an API that is gone.")
    earlier = sorted((number for number in past.kept if number < own.revision), reverse=True)
    before = next((number for number in earlier if past.was_uninstalled(number) or past.is_sound(number)), None)
    if not before and own.revision > 1:
        lack = "No earlier revision that Helm keeps was deployed and passed its health gate."
        return WayBack(obstacle=lack if earlier else "Helm no longer keeps the revision before it.")
    passed = ""
    if before and before != own.revision - 1:
        why = "did not succeed" if own.revision - 1 in past.kept else "is no longer kept"
        passed = f"Revision {own.revision - 1}, the one before this change, {why}. So this goes further back."
    if not before or past.was_uninstalled(before):
        return WayBack(obstacle="The release is uninstalled already." * is_gone, warning=passed)
    if newest.status == "deployed" and past.origin(newest.revision) == past.origin(before):
        return WayBack(obstacle=f"A rollback has already brought back what revision {before} had.")
    return WayBack(before, warning=passed)


def _why_gone(entry: Entry) -> str:
    if entry.detail.get(UNINSTALL):
        return "Helm no longer keeps the release's records, which held its chart and its values."
    return "Helm no longer keeps the record of this revision."


def _obstacles(entries: Sequence[Entry]) -> dict[int, str]:
    targets, histories = [each.subject for each in entries], defaultdict(list)
    where = {f"{field}__in": {getattr(each, field) for each in targets} for field in ("cluster", "namespace", "name")}
    for row in Revision.objects.filter(**where).defer("workloads", "declaration"):
        histories[row.key].append(row)
    clusters = Cluster.objects.in_bulk(where["cluster__in"])

    def obstacle(entry: Entry) -> str:
        if not ((cluster := clusters.get(entry.cluster)) and cluster.covers(entry.namespace)):
            return f"Quarterdeck no longer watches the namespace {entry.namespace} in the cluster {entry.cluster}."
        return way_back(entry, Past.mirrored(histories[entry.target])).obstacle

    return {each.id: obstacle(each) for each in entries}


def _read(entry: Entry) -> tuple[ReleaseRef, list[Header]]:
    access.require_namespace(entry.cluster, entry.namespace)
    access.require_reachable(entry.cluster)
    release = ReleaseRef(entry.cluster, entry.namespace, entry.subject.name)
    return release, release.history()


def _revert(actor: Actor, entry: Entry, asked: kinds.Asked) -> Change:
    release, history = _read(entry)
    if (way := way_back(entry, Past.read(release, history))).obstacle:
        raise Conflict(f"Change {entry.id} cannot be reverted. {way.obstacle}")
    given = (asked.plan, asked.accept_refusals, asked.overrides)
    if way.revision:
        wanted = Asked(*given, revision=way.revision, force_conflicts=asked.force_conflicts)
        change = changes.rolling_back(actor, release, wanted)
    else:
        change = changes.uninstalling(actor, release, Asked(*given, keep_history=True))  # to be reverted in turn
    change.warnings = [way.warning] if way.warning else []
    return change


def _diff(entry: Entry) -> str:
    release, history = _read(entry)
    if not (own := (past := Past.read(release, history)).own(entry)):
        raise NotFound(_why_gone(entry))
    record = release.read(own.revision)
    if entry.detail.get(UNINSTALL):
        pair: tuple[Record | None, Record | None] = record, None
    elif own.revision - 1 in past.kept:
        previous = release.read(own.revision - 1)
        pair = None if previous.uninstalled_at else previous, record
    elif own.revision == 1:
        pair = None, record
    else:
        raise NotFound("Helm no longer keeps the revision before it, so there is nothing to compare with.")
    before, after = (archives.side_of(each) if each else sides.Side() for each in pair)
    plan = sides.compare(before, after, masker := secrecy.masker_for(release, history))
    old, new = (_hooks(each) if each else [] for each in pair)
    plan.changes += [ObjectChange(**each) for each in manifests.changes(old, new, masker)]
    chart = manifests.diff(*(each and {"chart": each.chart_label} for each in pair))
    return "\n".join(sections(plan, chart=chart))


def _hooks(record: Record) -> list[manifests.Rendered]:
    """Without tests, which no change runs and which often have random names."""
    hooks = [hook for hook in record.hooks if hook not in record.tests]
    return revisions.hook_objects(Record(record.header, {"hooks": hooks}))


def _numbered_later(entry: Entry) -> Q:
    """A revision has the time of the machine that made it, whose clock may be behind."""
    return Q(kind=KIND, number__gte=entry.number, id__gt=entry.id)


def sections(plan: Plan, *, chart: str = "") -> Iterator[str]:
    """Each part's diff, with its name in the headers of its hunks."""
    for name, diff in (
        ("Chart", chart),
        ("Values", plan.values_diff),
        *((each.label, each.diff) for each in plan.changes),
    ):
        yield from (f"{line} {name}" if line.startswith("@@") else line for line in diff.splitlines())


kinds.register(
    kinds.Kind(
        KIND, "Helm revision", _diff, _revert, _obstacles, undoes=(KIND, known_drift.KIND), also_later=_numbered_later
    )
)
