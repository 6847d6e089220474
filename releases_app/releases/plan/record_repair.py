"""The plan of a revision that differs from the deployed one only in naming no API that is gone."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from project.clusters import access
from project.common.errors import Conflict, Forbidden, Problem, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.kube import api_warnings, discovery
from project.kube.client import METADATA_LIST, KubeClient, resource_path
from project.kube.errors import ignoring
from project.operations.planning import CREATE, UPDATE, ObjectChange, Plan, Refusal, listed
from releases_app.helm import (
    archives,
    conversions,
    crd_specs,
    crd_usage,
    live,
    manifests,
    patches,
    records,
    rehearsal,
    stale_owners,
    store,
)
from releases_app.helm.api_lifecycle import REMOVED_IN, Served
from releases_app.helm.conversions import Correction
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Damaged, Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import entries, locks
from releases_app.plans.crds import kind_defined_by
from releases_app.releases.plan import chart_choice, common
from releases_app.releases.plan.common import Planned
from releases_app.releases.requests import ReleaseRequest

SERVED = "the APIs that the cluster serves"

_CRDS = resource_path(crd_specs.API_VERSION, "customresourcedefinitions")


@dataclass(frozen=True)
class Repaired:
    base: Record
    payload: Tree
    of_objects: list[Correction]
    of_hooks: list[Correction]
    served: Served

    @classmethod
    def of(cls, release: ReleaseRef, history: list[Header]) -> "Repaired":
        """Of the record that an upgrade starts from, or else of a failed one after it, as a rollback does."""
        served = Served.of(discovery.api_versions(client := access.client(release.cluster)))
        repaired, newest = cls._of(chart_choice.base_of(release, history), served), history[-1]
        if not repaired.corrections and newest != repaired.base.header and not newest.is_pending:
            repaired = cls._of(release.read(newest.revision), served)
        _require_gone(client, repaired.corrections, served)
        return repaired

    @classmethod
    def _of(cls, base: Record, served: Served) -> "Repaired":
        manifest, of_objects = conversions.corrected(base.manifest, namespace := base.header.namespace, served)
        hooks, of_hooks = [], []
        for hook in base.hooks:
            text, made = conversions.corrected(str(hook.get("manifest") or ""), namespace, served)
            hooks += [{**hook, "manifest": text}] * bool(text.strip() or not made)
            of_hooks += made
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
        """The new revision has our stamp, so it may take over only what held for the very revision that it copies.

        Whose the release is stands on its newest record, from which Helm too copies the labels.
        """
        header, newest = self.base.header, history[-1].labels
        owners = {name: newest[name] for name in (records.STACK_LABEL, records.MODULE_LABEL) if name in newest}
        inputs = header.labels.get(records.INPUTS_LABEL) if header.writer else header.declared
        return {
            **{name: text for name, text in newest.items() if name not in (*header.labels, "modifiedAt")},
            **owners,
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
        plan.notes.append(masker.text(_left_by(release, newest, repaired.base)))
    if flux := repaired.base.flux:
        plan.notes.append(f"Flux manages this release as {flux}, and may answer the new revision with an upgrade.")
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


def _require_gone(client: KubeClient, corrections: list[Correction], served: Served) -> None:
    """An API that is only away for now may still have objects, which the release would lose."""
    unread = {version.rpartition("/")[0] for version in served.unread}
    if doubtful := {each.before.group for each in corrections if not each.after} & unread:
        raise Unavailable(f"The cluster does not say which kinds it serves in {listed(sorted(doubtful))}.")
    custom = [
        each for each in corrections if not (_is_removed(each.before) or patches.is_built_in(each.before.api_version))
    ]
    definitions = _definitions(client, {each.before.group for each in custom}) if custom else {}
    for each in custom:
        item, api = each.before, f"{each.before.api_version} {each.before.kind}"
        if definitions is None:
            if not each.after:
                raise Forbidden(f"Only someone who may read CRDs can tell whether {api} is gone, and repair this.")
        elif crd := definitions.get((item.group, item.kind)):
            name, versions = crd["metadata"]["name"], crd_usage.served(crd)
            if item.api_version.rpartition("/")[2] in versions:
                raise Unavailable(f"{api} is not gone: the CRD {name} has it, but is not in force just now.")
            if not each.after:
                raise Conflict(
                    f"The CRD {name} still exists, so its objects may too, but the cluster serves no version of it. "
                    "Have it serve one, or delete it, and then repair the record."
                )


def _definitions(client: KubeClient, groups: set[str]) -> dict[tuple[str, str], Tree] | None:
    """The CRDs of these groups, by group and kind. None if they may not be read."""
    with ignoring(403):
        names = (each["metadata"]["name"] for each in client.items(_CRDS, accept=METADATA_LIST))
        found = (client.find(f"{_CRDS}/{name}") for name in names if name.partition(".")[2] in groups)
        return {kind_defined_by(crd): crd for crd in found if crd}
    return None


def _is_removed(item: Rendered) -> bool:
    return (item.api_version, item.kind) in REMOVED_IN


def _left_by(release: ReleaseRef, failed: Header, base: Record) -> str:
    said = f"Revision {failed.revision} is {failed.status}. What it has changed in the cluster stays."
    with suppress(Damaged):
        own = {(item.kind, item.name) for item in base.objects}
        objects = release.read(failed.revision).objects
        if left := [f"{item.kind} {item.name}" for item in objects if (item.kind, item.name) not in own]:
            return f"{said} An uninstall will no longer delete what only that revision lists: {listed(left)}."
    return said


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
            dropped = f"{kind} {listed(some)}: dropped from the manifest, since no version of the kind is served."
            yield dropped if (old, kind) in REMOVED_IN else f"{dropped} If `{old}` is to come back, wait for that."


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
