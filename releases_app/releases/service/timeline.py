"""Showing and reverting a release's entries of the timeline. Values and manifests stay in Helm's records."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from project.accounts.roles import Actor
from project.clusters import access
from project.common.errors import Conflict, NotFound
from project.controls.changes import Change
from project.operations.planning import Plan
from project.timeline import kinds, recording
from project.timeline.models import Entry
from releases_app.helm import archives, manifests, sides
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases.controller.timeline import KIND, REPAIR, UNINSTALL, identity
from releases_app.releases.desired import Asked
from releases_app.releases.models import Revision
from releases_app.releases.observed import known_drift, secrecy
from releases_app.releases.service import changes

Kept = Header | Revision


@dataclass(frozen=True)
class WayBack:
    """Without a revision or an obstacle it is an uninstall."""

    revision: int | None = None
    obstacle: str = ""


def way_back(entry: Entry, history: Sequence[Kept]) -> WayBack:
    """`history` is oldest first: the mirror's for a list, and the cluster's own for a revert."""
    if not (own := _own(entry, history)):
        return WayBack(obstacle=_why_gone(entry))
    is_gone = history[-1].status == "uninstalled"
    if entry.detail.get(UNINSTALL):
        return WayBack(own.revision) if is_gone else WayBack(obstacle="The release has been installed again.")
    if entry.detail.get(REPAIR):
        return WayBack(obstacle="It only corrected Helm's record. The one before names an API that is gone.")
    earlier = [each for each in history if each.revision < own.revision]
    before = next((each for each in reversed(earlier) if each.is_good or each.status == "uninstalled"), None)
    if before and before.is_good:
        return WayBack(before.revision)
    if before or own.revision == 1:
        return WayBack(obstacle="The release is uninstalled already." * is_gone)
    if earlier:
        return WayBack(obstacle="No earlier revision that Helm keeps was deployed and passed its health gate.")
    return WayBack(obstacle="Helm no longer keeps the revision before it.")


def _own(entry: Entry, history: Sequence[Kept]) -> Kept | None:
    """A release that was installed anew has other records under the same numbers."""
    for each in (each for each in history if each.revision == entry.number):
        its = identity(each.uid, is_uninstall=UNINSTALL in entry.detail)
        return each if recording.identity_of(KIND, entry.target, its) == entry.identity else None
    return None


def _why_gone(entry: Entry) -> str:
    if entry.detail.get(UNINSTALL):
        return "Helm no longer keeps the release's records, which held its chart and its values."
    return f"Helm no longer keeps the record of this revision {entry.number}."


def _obstacles(entries: Sequence[Entry]) -> dict[int, str]:
    targets, histories = [each.subject for each in entries], defaultdict(list)
    where = {f"{field}__in": {getattr(each, field) for each in targets} for field in ("cluster", "namespace", "name")}
    light = Revision.objects.only("cluster", "namespace", "name", "revision", "uid", "status", "gate", "damage")
    for row in light.filter(**where).order_by("revision"):
        histories[row.key].append(row)
    return {each.id: way_back(each, histories[each.target]).obstacle for each in entries}


def _read(entry: Entry) -> tuple[ReleaseRef, list[Header]]:
    access.require_reachable(entry.cluster)
    release = ReleaseRef(entry.cluster, entry.namespace, entry.subject.name)
    return release, release.history()


def _revert(actor: Actor, entry: Entry, asked: kinds.Asked) -> Change:
    release, history = _read(entry)
    if (way := way_back(entry, history)).obstacle:
        raise Conflict(f"Change {entry.id} cannot be reverted. {way.obstacle}")
    given = (asked.plan, asked.accept_refusals, asked.overrides)
    if way.revision:
        wanted = Asked(*given, revision=way.revision, force_conflicts=asked.force_conflicts)
        return changes.rolling_back(actor, release, wanted)
    return changes.uninstalling(actor, release, Asked(*given, keep_history=True))  # so that it can be reverted in turn


def _diff(entry: Entry) -> str:
    release, history = _read(entry)
    if not (own := _own(entry, history)):
        raise NotFound(_why_gone(entry))
    record = release.read(own.revision)
    previous = next((each for each in history if each.revision == own.revision - 1), None)
    if entry.detail.get(UNINSTALL):
        pair: tuple[Record | None, Record | None] = record, None
    elif previous or own.revision == 1:
        pair = release.read(previous.revision) if previous and previous.status != "uninstalled" else None, record
    else:
        raise NotFound("Helm no longer keeps the revision before it, so there is nothing to compare with.")
    before, after = (archives.side_of(each) if each else sides.Side() for each in pair)
    plan = sides.compare(before, after, secrecy.masker_for(release, history))
    chart = manifests.diff(*(each and {"chart": each.chart_label} for each in pair))
    return "\n".join(sections(plan, chart=chart))


def sections(plan: Plan, *, chart: str = "") -> Iterator[str]:
    """Each part's diff, with its name in the headers of its hunks."""
    for name, diff in (
        ("Chart", chart),
        ("Values", plan.values_diff),
        *((each.label, each.diff) for each in plan.changes),
    ):
        yield from (f"{line} {name}" if line.startswith("@@") else line for line in diff.splitlines())


kinds.register(kinds.Kind(KIND, "Helm revision", _diff, _revert, _obstacles, undoes=(KIND, known_drift.KIND)))
