"""Before a Helm release changes: its premises, and what the later steps of an upgrade have to do."""

import base64
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from django.conf import settings

from project.clusters import access
from project.common.errors import Invalid, TooLarge
from project.common.trees import digest
from project.kube import health
from project.operations.checklist import Checklist
from project.operations.lanes import SHARED
from project.operations.planning import Entry, Plan
from project.storage import keys
from releases_app.charts import ordering
from releases_app.guards import checklist, declarations, premises, upgrade_order
from releases_app.guards.declarations import Declaration
from releases_app.guards.premises import App
from releases_app.guards.semver_ranges import SEMVER
from releases_app.helm import archives, store
from releases_app.helm.charts import Chart
from releases_app.helm.manifests import WORKLOADS, Rendered
from releases_app.helm.records import Damaged, Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.live_objects import checkup
from releases_app.plans import losses
from releases_app.plans.intents import Deploy, Rollback
from releases_app.plans.planner import Draft
from releases_app.releases.desired import Gate
from releases_app.releases.observed import neighbours
from releases_app.releases.plan.guard import GuardPlan, PlannedScript

MAX_SCRIPT_BYTES = 256 << 10
# Only warnings for a release that declares nothing, so that a fix is never locked out.
GENERIC = ("same-application", "same-source", "no-downgrade", "healthy")
SKIP_SET_GATE = "skip the health gate that an admin has set for a release"

_USUAL_GATE = Gate()


@dataclass(frozen=True)
class Assessment:
    checklist: Checklist
    notes: list[str]
    guard: GuardPlan

    def add_to(self, plan: Plan) -> GuardPlan:
        plan.checklist, plan.notes = self.checklist, [*plan.notes, *self.notes]
        return self.guard


def _declared_for_upgrade(release: ReleaseRef, chart: Chart, base: Record) -> tuple[Declaration, list[str]]:
    """A mistake that is installed already must not lock out a change of values."""
    text = neighbours.settings_of(release)
    try:
        return declarations.read(declarations.annotation_of(chart.metadata), text, release.namespace), []
    except Invalid as problem:
        if chart.label != base.chart_label:
            raise
        return declarations.read("", text, release.namespace), [f"{problem} It is ignored."]


def inputs(release: ReleaseRef) -> dict[str, str]:
    return {"the guard's settings": digest(neighbours.settings_of(release))}


def has_set_gate(release: ReleaseRef) -> bool:
    declared = declarations.read("", neighbours.settings_of(release), release.namespace)
    return bool(declared.timeout or declared.stable_for or declared.on_failure)


def needed_lanes(release: ReleaseRef, chart: Chart) -> dict[str, bool]:
    """What a release needs must not change between the check of its premises and the end of its upgrade."""
    names = (need.name for need in neighbours.needs_of(release, chart.metadata))
    return {
        neighbours.ref(release.cluster, name).key: SHARED for name in names if neighbours.is_seen(release.cluster, name)
    }


def _committed(release: ReleaseRef, history: list[Header]) -> Header:
    """The revision whose version counts as installed: the newest that deployed and is not waiting at its gate."""
    for each in reversed(history):
        with suppress(Damaged):  # Helm also supersedes a revision that failed
            if each.is_good and (each.status == "deployed" or not release.read(each.revision).flaw):
                return each
    return store.last_deployed(history)


def of_install(draft: Draft, overrides: Mapping[str, str], gate: Gate = _USUAL_GATE) -> Assessment:
    assert isinstance(draft.intent, Deploy) and draft.output
    release, chart = draft.intent.release, draft.intent.chart
    # Any settings are those of an earlier release of this name.
    declaration = declarations.read(declarations.annotation_of(chart.metadata), "", release.namespace)
    target = App(str(release), chart.name, "", chart.version, declaration.needs)
    others = neighbours.around(release, target.needs)
    shown = _checklist(release, None, target, others, overrides, ()) if target.needs or others else Checklist()
    guard = _gate(declaration, gate, neighbours.rolling(draft.output.objects), is_watched=True)
    guard.versions = chart.version, chart.version
    return _assessed(shown, guard)


def of_uninstall(release: ReleaseRef, overrides: Mapping[str, str]) -> Checklist:
    others = neighbours.around(release, ())
    if not others:
        return Checklist()
    found = checklist.of(premises.for_removal(str(release), others), overrides=overrides)
    return replace(found, beyond=_beyond(release, others))


def of_upgrade(
    draft: Draft,
    overrides: Mapping[str, str],
    gate: Gate = _USUAL_GATE,
    source: str = "",
    earlier: GuardPlan | None = None,
) -> Assessment:
    """`source` is the chart's repository, if that is known.

    `earlier` is that of an attempt which Helm left half done. What that did to the pods is not how they were before.
    """
    intent = draft.intent
    assert isinstance(intent, Deploy) and intent.base and draft.output
    release, base, chart, objects = intent.release, intent.base, intent.chart, draft.output.objects
    declaration, notes = _declared_for_upgrade(release, chart, base)
    checked = checkup.health_of(access.client(release.cluster), neighbours.rolling(base.objects))
    deployed = neighbours.app_of(release, base, checked)
    deployed = replace(
        deployed, health_reason=archives.side_of(base).teach(keys.new_masker()).text(deployed.health_reason)
    )
    if earlier and earlier.was_healthy:
        deployed = replace(deployed, healthy=True, health_reason="")
    target = App(str(release), chart.name, source, chart.version, declaration.needs)
    warnings = () if declaration.is_strict or deployed.needs else GENERIC
    shown = _checklist(release, deployed, target, neighbours.around(release, target.needs), overrides, warnings)

    good = _committed(release, intent.history)
    installed = str((base if good == base.header else release.read(good.revision)).chart_metadata.get("version"))
    touched = _touched(draft, objects) | {each.identity for each in (earlier.workloads if earlier else ())}
    gated = _gated(objects, base, checked, touched)
    is_watched = declaration.is_strict or any(item.identity in touched for item in gated)
    guard = _gate(declaration, gate, gated, is_watched=is_watched)
    guard.versions, guard.running_version, guard.basis = (installed, chart.version), deployed.version, good.uid
    guard.scripts = {} if ordering.is_same(*guard.versions) else _scripts(declaration, chart, base, objects)
    guard.on_failure, guard.is_strict = declaration.on_failure, declaration.is_strict
    guard.was_held, guard.was_healthy = good != base.header, bool(deployed.healthy)
    guard.good_revision = good.revision if good.is_good else None
    guard.frees_pods, guard.adds_data = base.header.is_at_gate, _adds_data(base.objects, objects)
    if guard.was_held:
        notes.append(
            f"Revision {base.header.revision} never passed its gate, so {installed} still counts as installed."
        )
    return _assessed(shown, guard, *notes)


def of_rollback(draft: Draft, gate: Gate) -> Assessment:
    """It is a remedy, so it has no premises, and its pods are watched only if its target has failed before."""
    intent = draft.intent
    assert isinstance(intent, Rollback) and intent.base
    release, base, target = intent.release, intent.base, intent.target
    checked = checkup.health_of(access.client(release.cluster), neighbours.rolling(base.objects))
    gated = _gated(target.objects, base, checked, _touched(draft, target.objects))
    declaration = declarations.read("", "", release.namespace)
    with suppress(Invalid):
        annotation = declarations.annotation_of(target.chart_metadata)
        declaration = declarations.read(annotation, neighbours.settings_of(release), release.namespace)
    patient = replace(declaration, timeout=max(declaration.timeout or 0, settings.GATE_TIMEOUT), stable_for=None)
    guard, good = _gate(patient, gate, gated, is_watched=bool(target.flaw)), _committed(release, intent.history)
    guard.versions = str(base.chart_metadata.get("version")), str(target.chart_metadata.get("version"))
    guard.is_rollback = guard.frees_pods = True
    guard.good_revision = good.revision if good.is_good else None
    return _assessed(Checklist(), guard)


def _assessed(premises: Checklist, guard: GuardPlan, *notes: str) -> Assessment:
    skipped = ["The health gate is skipped, so it succeeds whether or not the pods get ready."] * guard.skips_gate
    return Assessment(replace(premises, guard=guard.shown()), [*notes, *skipped], guard)


def _gate(declaration: Declaration, gate: Gate, workloads: Sequence[Rendered], *, is_watched: bool) -> GuardPlan:
    return GuardPlan(
        workloads=[Entry(**item.summary()) for item in workloads if gate.is_on],
        skips_gate=not gate.is_on,
        timeout=gate.timeout or declaration.timeout or settings.GATE_TIMEOUT,
        stable_for=settings.GATE_STABLE_FOR * is_watched if declaration.stable_for is None else declaration.stable_for,
    )


def _touched(draft: Draft, objects: Sequence[Rendered]) -> set[tuple[str, ...]]:
    """A run of Helm that failed may have written a workload already, which then is not among the plan's changes."""
    intent, base = draft.intent, draft.intent.base
    if (start := store.last_deployed(intent.history)).status != "deployed":  # as after a failed rollback
        return {item.identity for item in objects}
    touched: set[tuple[str, ...]] = {change.identity for change in draft.plan.changes}
    for header in intent.history[intent.history.index(start) :]:
        with suppress(Damaged):
            record = base if base and base.header == header else intent.release.read(header.revision)
            was = {item.identity: item.body for item in record.objects}
            touched |= {item.identity for item in objects if item.body != was.get(item.identity)}
    return touched


def _gated(
    objects: Sequence[Rendered], base: Record, checked: Sequence[checkup.Checked], touched: Set[tuple[str, ...]]
) -> list[Rendered]:
    ailing = {each.item.identity for each in checked if each.health.state != health.HEALTHY}
    spared = set() if base.header.is_at_gate else ailing - touched  # what is held stays so until it is healthy
    return [item for item in neighbours.rolling(objects) if item.identity not in spared]


def _adds_data(before: Sequence[Rendered], after: Sequence[Rendered]) -> bool:
    was = {item.identity: item.body for item in before}
    return any(
        losses.claims_that_go(item.body, was[item.identity]) if item.identity in was else losses.holds_data(item)
        for item in after
    )


def _checklist(
    release: ReleaseRef,
    installed: App | None,
    target: App,
    others: Mapping[str, App],
    overrides: Mapping[str, str],
    warnings: Sequence[str],
) -> Checklist:
    found = premises.evaluate(installed, target, others, SEMVER)
    way = []
    if any(each.state == "failed" and each.name not in (*GENERIC, *overrides) for each in found):
        available = partial(neighbours.newer_versions, release.cluster, among={**others, target.name: target})
        way = upgrade_order.upgrades_for(
            target, {**others, **({target.name: installed} if installed else {})}, available, SEMVER
        )
    judged = checklist.of(found, overrides=overrides, warnings=warnings, unblocking=way)
    return replace(judged, beyond=_beyond(release, others))


def _beyond(release: ReleaseRef, others: Mapping[str, App]) -> list[str]:
    return sorted({name.partition("/")[0] for name in others if name != neighbours.UNSEEN} - {release.namespace})


def _scripts(
    declaration: Declaration, chart: Chart, base: Record, objects: Sequence[Rendered]
) -> dict[str, PlannedScript]:
    scripts = {}
    for phase, spec in declaration.scripts.items():
        is_before = phase == declarations.PRE
        workloads = [item for item in (base.objects if is_before else objects) if item.kind in WORKLOADS]
        wanted = spec.workload.replace("{release}", base.header.name)  # annotations are not templates
        named = [item for item in workloads if wanted in ("", f"{item.kind}/{item.name}")]
        if len(named) != 1:
            side = "installed" if is_before else "new"
            known = ", ".join(f"{item.kind}/{item.name}" for item in workloads) or "none"
            raise Invalid(f"The {phase} script needs one `workload` of the {side} version. It has {known}.")
        if spec.script and spec.script not in chart.files:
            raise Invalid(f"The {phase} script {spec.script} is not a file of the chart {chart.label}.")
        if len(content := chart.files.get(spec.script, b"")) > MAX_SCRIPT_BYTES:
            raise TooLarge(f"The {phase} script {spec.script} is over the limit of {MAX_SCRIPT_BYTES >> 10} KiB.")
        encoded, workload = base64.b64encode(content).decode() if spec.script else None, Entry(**named[0].summary())
        timeout = spec.timeout or settings.SCRIPT_TIMEOUT
        scripts[phase] = PlannedScript(spec.script or spec.command, encoded, workload, spec.container, timeout)
    return scripts
