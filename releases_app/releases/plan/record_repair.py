"""The plan of a revision that differs from the deployed one only in naming no API that is gone."""

from collections.abc import Iterator
from dataclasses import dataclass

from project.clusters import access
from project.common.errors import Problem, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.kube import api_warnings, discovery
from project.operations.planning import CREATE, UPDATE, ObjectChange, Plan, Refusal, listed
from releases_app.helm import archives, conversions, live, manifests, records, rehearsal, stale_owners, store
from releases_app.helm.api_lifecycle import Served
from releases_app.helm.conversions import Correction
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import entries, locks
from releases_app.releases.plan import chart_choice, common
from releases_app.releases.plan.common import Planned
from releases_app.releases.requests import ReleaseRequest

SERVED = "the APIs that the cluster serves"


@dataclass(frozen=True)
class Repaired:
    base: Record
    payload: Tree
    of_objects: list[Correction]
    of_hooks: list[Correction]
    served: Served

    @classmethod
    def of(cls, release: ReleaseRef, history: list[Header]) -> "Repaired":
        base = chart_choice.base_of(release, history)
        served = Served.of(discovery.api_versions(access.client(release.cluster)))
        manifest, of_objects = conversions.corrected(base.manifest, release.namespace, served)
        hooks, of_hooks = [], []
        for hook in base.hooks:
            text, made = conversions.corrected(str(hook.get("manifest") or ""), release.namespace, served)
            hooks += [{**hook, "manifest": text}] * bool(text.strip() or not made)
            of_hooks += made
        unread = {version.rpartition("/")[0] for version in served.unread}
        if doubtful := {each.before.group for each in (*of_objects, *of_hooks) if not each.after} & unread:
            raise Unavailable(f"The cluster does not say which kinds it serves in {listed(sorted(doubtful))}.")
        return cls(base, {**base.payload, "manifest": manifest, "hooks": hooks}, of_objects, of_hooks, served)

    @property
    def corrections(self) -> list[Correction]:
        return [*self.of_objects, *self.of_hooks]

    @property
    def moved(self) -> list[Rendered]:
        return [each.after for each in self.of_objects if each.after]

    @property
    def inputs(self) -> dict[str, str]:
        moves = [(each.before.identity, each.after and each.after.api_version) for each in self.corrections]
        return {SERVED: digest(moves)}

    def labels(self, release: ReleaseRef, history: list[Header]) -> dict[str, str]:
        """The new revision has our stamp, so it may take over only what held for the very revision that it copies."""
        header = self.base.header
        inputs = header.labels.get(records.INPUTS_LABEL) if header.writer else header.declared
        return {
            records.CHART_LABEL: chart_choice.kept_chart(release, self.base, history) or "none",
            records.INPUTS_LABEL: inputs or "none",
            records.GATE_LABEL: header.gate or records.NO_GATE,
        }


def of_repair(request: ReleaseRequest, history: list[Header], masker: Masker) -> Planned:
    repaired = Repaired.of(release := request.release, history)
    base, newest, revision = repaired.base.header, history[-1], locks.next_revision(history)
    archives.side_of(repaired.base).teach(masker)
    staying = len(repaired.base.objects) - sum(not each.after for each in repaired.of_objects)
    plan = Plan(unchanged=staying, chart=repaired.base.chart_label, from_revision=base.revision)
    plan.inputs, plan.notes = repaired.inputs, common.notes_on(history)
    if not repaired.corrections:
        plan.notes.append(f"The cluster serves every API that revision {base.revision} names. Nothing needs repair.")
        return Planned(plan)
    secret, because = ("v1", "Secret", release.namespace), "It is Helm's record of the corrected revision."
    diff = "\n".join(_diff(each, masker) for each in repaired.corrections)
    name = records.secret_name(release.name, revision)
    plan.changes.append(ObjectChange(*secret, name, CREATE, diff=diff, because=because))
    if base.status == "deployed":
        diff = manifests.diff({"status": "deployed"}, {"status": "superseded"})
        plan.changes.append(ObjectChange(*secret, base.secret_name, UPDATE, diff=diff))
    plan.notes.append(
        f"Revision {revision} is added as a corrected copy of revision {base.revision}, whose record is kept. No pod "
        "restarts, nothing is deleted, and no hook runs. The chart stays as it is, so upgrade next to one that "
        "renders only what the cluster serves."
    )
    if base != newest and not newest.is_locked:
        plan.notes.append(f"Revision {newest.revision} is {newest.status}. What it has changed in the cluster stays.")
    plan.notes += map(masker.text, _notes(repaired.corrections))
    with api_warnings.listening() as heard:
        _rehearse(release, repaired, plan, masker)
    plan.notes += heard.notes(masker.text)
    return Planned(plan)


def left_deployed(release: ReleaseRef, history: list[Header]) -> list[Header]:
    """What a repair that was cut short has not marked as superseded yet."""
    older = [each for each in history if each.status == "deployed"][:-1]
    is_repair = older and release.read(store.last_deployed(history).revision).is_repair
    return older if is_repair else []


def _diff(correction: Correction, masker: Masker) -> str:
    before, after = (each and masker.object(each.body) for each in (correction.before, correction.after))
    return f"@@ {correction.before.kind} {masker.text(correction.before.name)} @@\n{manifests.diff(before, after)}"


def _notes(corrections: list[Correction]) -> Iterator[str]:
    names: dict[tuple[str, str, str], list[str]] = {}
    for each in corrections:
        move = each.before.kind, each.before.api_version, each.after.api_version if each.after else ""
        names.setdefault(move, []).append(each.before.name)
    for (kind, old, new), some in names.items():
        if new:
            yield f"{kind} {listed(some)}: `{old}` becomes `{new}`."
        else:
            yield f"{kind} {listed(some)}: dropped from the manifest, since `{old}` has no successor with this kind."


def _rehearse(release: ReleaseRef, repaired: Repaired, plan: Plan, masker: Masker) -> None:
    """An upgrade only compares with the record. A rollback or a repair of drift would apply it."""
    client = access.client(release.cluster)
    trial = rehearsal.Rehearsal(client, release.annotations, server_side=True)
    # As a creation, which the server validates before it finds the name taken.
    for forecast in live.in_parallel(lambda item: trial.of_hook(item, None), repaired.moved):
        label = masker.text(f"{forecast.item.kind} {forecast.item.name}")
        for finding in forecast.findings:
            words = masker.text(finding.message)[: entries.MAX_MESSAGE]
            if finding.reason == rehearsal.INVALID:
                plan.notes.append(
                    f"The fields of {label} do not fit its new version. An upgrade can start from this revision, but "
                    f"a rollback to it or a repair of its drift would fail. {words}"
                )
            else:
                plan.unknowns.append(f"Whether the fields of {label} fit its new version is not known. {words}")
    for each in live.read(client, repaired.moved):
        names = {**each.item.summary(), "name": masker.text(each.item.name)}
        if each.problem:
            why = masker.text(str(each.problem))
            plan.unknowns.append(f"{each.item.kind} {names['name']} cannot be read, so it is left as it is. {why}")
        elif stale := stale_owners.of(each, repaired.served):
            sides = (
                [{"apiVersion": name} for name in side]
                for side in (stale.values(), [each.item.api_version] * len(stale))
            )
            diff = manifests.diff(*({"metadata": {"managedFields": side}} for side in sides))
            plan.changes.append(ObjectChange(**names, action=UPDATE, diff=diff))
            plan.unchanged -= 1
            try:
                stale_owners.move(client, each, repaired.served, {"dryRun": "All"})
            except Problem as problem:
                finding = trial.judged(each.item, problem)
                if finding.reason != rehearsal.UNKNOWN:
                    plan.refusals.append(Refusal(**names, reason=finding.reason, message=masker.text(finding.message)))
