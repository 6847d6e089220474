"""The timeline's entries about drift. Reverting one repairs its object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from django.db.models import OuterRef, Subquery

from project.accounts import confinement
from project.accounts.roles import Actor
from project.common.errors import Conflict, Forbidden
from project.common.targets import Target
from project.common.trees import pointer
from project.controls.changes import Change
from project.operations.planning import Plan, listed
from project.storage import keys
from project.timeline import kinds
from project.timeline.models import Entry
from releases_app.helm.store import ReleaseRef
from releases_app.releases.desired import Asked
from releases_app.releases.models import DriftedObject, Release
from releases_app.releases.observed import known_drift
from releases_app.releases.observed.objects import ObjectName
from releases_app.releases.plan.survey import Survey
from releases_app.releases.requests import RepairRequest
from releases_app.releases.service import changes

IS_AS_RELEASED = "The object was put back as the release has it."
ONLY_OTHERS = "This edit was undone, and the object has other edits by now. Repair the release to undo those."
GONE = "This edit is no longer there: it was undone, or the release has changed since."


@dataclass
class _Revert(Change[RepairRequest]):
    paths: list[list[str]]  # that the entry is about; none for a deletion
    earlier: bool  # whether the object had drifted already

    @property
    def is_planned_at_once(self) -> bool:
        return True

    def draw_up(self) -> tuple[Plan, RepairRequest]:
        masker = keys.new_masker()
        survey = Survey.take(self.request.release, self.request.objects, masker)
        [finding] = survey.findings
        if finding.problem:
            raise finding.problem
        if other := survey.release.other_owner_of(finding.live):
            raise Conflict(f"This change cannot be reverted. The object now belongs to the release {other}.")
        edited = known_drift.edited_paths(finding)
        others = [path for path in edited if not known_drift.overlaps(path, self.paths)]
        if finding.live and others == edited:
            raise Conflict(f"This change cannot be reverted. {ONLY_OTHERS if edited else IS_AS_RELEASED}")
        plan = replace(survey.draft(masker).plan, inputs=survey.inputs)
        if others:
            plan.notes.insert(0, masker.text(f"This also undoes other edits, at {listed(map(pointer, others))}."))
        elif self.paths and not finding.live:
            plan.notes.insert(0, "The object was deleted since. This also undoes that.")
        elif self.earlier:
            plan.notes.insert(0, "This puts back what the release has, so the object's earlier edits are undone too.")
        return plan, self.request


def _diff(entry: Entry) -> str:
    if not confinement.sees(entry.cluster, entry.detail["read_in"]):
        raise Forbidden("The object lies outside the namespaces that you are limited to.")
    return str(entry.detail["diff"])


def _revert(actor: Actor, entry: Entry, asked: kinds.Asked) -> Change:
    release = ReleaseRef(entry.subject.cluster, entry.subject.namespace, entry.subject.name)
    only = [ObjectName(**entry.detail["object"])]
    repair = changes.repairing(actor, release, Asked(asked.plan, asked.accept_refusals), only)
    about = entry.detail["paths"], entry.detail["is_further"]
    return _Revert(actor, repair.kind, repair.target, repair.title, repair.request, *about, named=repair.named)


def _obstacles(entries: Sequence[Entry]) -> Mapping[int, str]:
    same = {field: OuterRef(field) for field in ("cluster", "namespace", "name", "revision")}
    status = Subquery(Release.objects.filter(**same).values("status"))
    rows = DriftedObject.objects.filter(id__in=[each.number for each in entries]).annotate(status=status).defer("seen")
    # With its release, since a restored database can use an id again.
    known = {(row.id, Target.release(row.cluster_id, row.namespace, row.name).key): row for row in rows}

    def obstacle(entry: Entry) -> str:
        if not (row := known.get((entry.number or 0, entry.target))):
            return GONE
        if row.status != "deployed":
            return "The release has changed since."
        is_there = row.state == "missing" or any(known_drift.overlaps(it, row.paths) for it in entry.detail["paths"])
        return "" if is_there else ONLY_OTHERS

    return {each.id: obstacle(each) for each in entries}


kinds.register(
    kinds.Kind(
        known_drift.KIND,
        "Drift",
        _diff,
        _revert,
        _obstacles,
        undoes=(known_drift.KIND,),
        overlaps=lambda entry, later: entry.number == later.number,
        is_found_late=True,
    )
)
