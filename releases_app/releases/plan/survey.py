"""A release against the cluster: the report, and the plan to repair it."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils import timezone

from project.clusters import access
from project.common.errors import Conflict
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.kube.client import KubeClient
from project.kube.errors import Unreachable
from project.storage import keys
from releases_app.helm import drift, records, store
from releases_app.helm.drift import Finding
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import planner
from releases_app.plans.intents import Repair
from releases_app.releases.observed import known_drift, secrecy
from releases_app.releases.plan import common

_ON_RECREATING = {
    "Job": "will run again",
    "PersistentVolumeClaim": "comes back without its data, unless its volume was retained and can be bound again",
}


def report(release: ReleaseRef) -> Tree:
    """Against the last deployed revision."""
    began, client, history = timezone.now(), access.client(release.cluster), release.existing_history()
    if (deployed := store.last_deployed(history)).status != "deployed":
        raise Conflict(f"The release {release} has no deployed revision to compare the cluster with.")
    record, masker = release.read(deployed.revision), secrecy.masker_for(release, history)
    findings = drift.survey(client, record.objects, masker)
    known_drift.note(release, history, findings, began)
    items = [
        {**each.entry(masker), "reason": masker.text(str(each.problem or ""))}
        for each in findings
        if each.state != "unchanged"
    ]
    return {
        "revision": deployed.revision,
        "drifted": any(each.has_drifted for each in findings),
        "compared": sum(each.state != "unknown" for each in findings),
        "items": items,
        "count": len(items),
        "exempt": [item.summary() for item in record.objects if drift.is_exempt(item)],
        "repair_refusal": repair_refusal(release, history),
    }


def repair_refusal(release: ReleaseRef, history: list[Header]) -> str:
    if not history:
        return f"The release {release} no longer exists."
    if (newest := history[-1]).status == "deployed":
        return ""
    advice = "Wait for that change, or recover the release." if newest.is_locked else "Upgrade or roll back first."
    return f"The release {release} cannot be repaired while revision {newest.revision} is {newest.status}. {advice}"


def fingerprint(finding: Finding) -> str:
    """Of the drift alone, since a live object's status and version change all the time."""
    return digest(finding.state, keys.new_masker().object(finding.seen or {}))


@dataclass(frozen=True)
class Survey:
    """What a repair would work on, as the cluster has it now."""

    release: ReleaseRef
    client: KubeClient
    history: list[Header]
    record: Record
    findings: list[Finding]

    @classmethod
    def take(cls, release: ReleaseRef, only: Sequence[str] | None, masker: Masker) -> "Survey":
        """`only` holds keys. The masker learns the release's secrets."""
        client, history = access.client(release.cluster), release.history()
        if refusal := repair_refusal(release, history):
            raise Conflict(refusal)
        record = release.read(history[-1].revision)
        secrecy.teach(masker, release, history)
        wanted = set(only or ())
        chosen = None if only is None else [item for item in record.objects if "/".join(item.identity) in wanted]
        findings = drift.survey(client, record.objects, masker, chosen)
        if passing := next((each.problem for each in findings if isinstance(each.problem, Unreachable)), None):
            raise passing
        return cls(release, client, history, record, findings)

    @property
    def due(self) -> list[Finding]:
        return [each for each in self.findings if each.has_drifted and not self.release.other_owner_of(each.live)]

    @property
    def fingerprints(self) -> dict[str, str]:
        return {each.key: fingerprint(each) for each in self.due}

    @property
    def inputs(self) -> dict[str, str]:
        return {**common.inputs(self.history), "the drift": digest(self.fingerprints)}

    def draft(self, masker: Masker, findings: Sequence[Finding] | None = None) -> planner.Draft:
        """By default of what is due."""
        intent = Repair(self.release, self.history, self.record, self.due if findings is None else findings)
        draft = planner.draft(intent, None, masker)
        draft.plan.from_revision = self.record.header.revision
        draft.plan.unchanged = sum(each.state == "unchanged" for each in self.findings)
        draft.plan.notes[:0] = map(masker.text, self._notes())
        draft.plan.unknowns += [
            masker.text(
                f"{each.item.kind} {each.item.name} is left alone, because it could not be read. {each.problem}"
            )
            for each in self.findings
            if each.problem
        ]
        return draft

    def _notes(self) -> list[str]:
        notes = []
        if module := self.record.header.labels.get(records.MODULE_LABEL):
            notes.append(f"The module {module} manages this release. This restores what it last deployed.")
        if flux := self.record.flux:
            notes.append(f"Flux manages this release, as the HelmRelease {flux}. This restores what it last deployed.")
        for finding in (each for each in self.findings if not each.problem):
            name = f"{finding.item.kind} {finding.item.name}"
            if finding.has_drifted and (other := self.release.other_owner_of(finding.live)):
                notes.append(f"{name} is left alone, because it now belongs to the release {other}.")
            elif finding.has_drifted and finding.is_autoscaled:
                notes.append(f"The replicas of {name} are left to its autoscaler.")
            elif finding.state == "missing" and finding.item.kind in _ON_RECREATING:
                notes.append(f"{name} {_ON_RECREATING[finding.item.kind]}.")
        return notes
