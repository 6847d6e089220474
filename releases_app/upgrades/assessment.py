"""Before a Helm release changes: its premises, and what the later steps of an upgrade have to do."""

import base64
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from django.conf import settings

from project.clusters import access
from project.common.errors import Invalid, TooLarge
from project.common.trees import Tree, digest
from project.kube import health
from project.operations import limits
from project.operations.lanes import SHARED
from project.storage import keys
from releases_app.catalog import ordering
from releases_app.helm import store
from releases_app.helm.charts import Chart
from releases_app.helm.manifests import WORKLOADS, Rendered
from releases_app.helm.plans import Side
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import checkup
from releases_app.plans import losses
from releases_app.plans.intents import Deploy, Rollback
from releases_app.plans.planner import Draft
from releases_app.releases import options
from releases_app.upgrades import checklist, declarations, neighbours, premises, unblocking
from releases_app.upgrades.declarations import Declaration
from releases_app.upgrades.premises import App
from releases_app.upgrades.semver_ranges import SEMVER

MEMO = "guard"
MAX_SCRIPT_BYTES = 256 << 10
# Only warnings for a release that declares nothing, so that a fix is never locked out.
GENERIC = ("same-application", "same-source", "no-downgrade", "healthy")


@dataclass(frozen=True)
class Assessment:
    shown: Tree  # keys for the plan
    notes: list[str]
    memo: Tree  # for `steps`, under MEMO


@dataclass(frozen=True)
class Gate:
    """What a request asks of the health gate."""

    is_on: bool = True
    timeout: float | None = None


def gate_of(request: Tree) -> Gate:
    return Gate(options.waits(request), request.get("timeout"))


def declared(release: ReleaseRef, chart: Chart) -> Declaration:
    annotation = declarations.annotation_of(chart.metadata)
    return declarations.read(annotation, neighbours.settings_of(release), release.namespace)


def _declared_for_upgrade(release: ReleaseRef, chart: Chart, base: Record) -> tuple[Declaration, list[str]]:
    """A mistake that is installed already must not lock out a change of values."""
    try:
        return declared(release, chart), []
    except Invalid as problem:
        if chart.label != base.chart_label:
            raise
        return declarations.read("", neighbours.settings_of(release), release.namespace), [f"{problem} It is ignored."]


def inputs(release: ReleaseRef) -> dict[str, str]:
    return {"the guard's settings": digest(neighbours.settings_of(release))}


def needed_lanes(release: ReleaseRef, chart: Chart) -> dict[str, bool]:
    """What a release needs must not change between the check of its premises and the end of its upgrade."""
    names = (need.name for need in neighbours.needs_of(release, chart.metadata))
    return {
        neighbours.ref(release.cluster, name).key: SHARED for name in names if neighbours.is_seen(release.cluster, name)
    }


def committed(history: list[Header]) -> Header:
    """The revision whose version counts as installed: the newest that deployed and is not waiting at its gate."""
    passed = (each for each in reversed(history) if each.is_good)
    return next(passed, store.last_deployed(history))


def of_install(
    release: ReleaseRef, chart: Chart, objects: Sequence[Rendered], overrides: Mapping[str, str], gate: Gate
) -> Assessment:
    # Any settings are those of an earlier release of this name.
    declaration = declarations.read(declarations.annotation_of(chart.metadata), "", release.namespace)
    target = App(str(release), chart.name, "", chart.version, declaration.needs)
    others = neighbours.around(release, target.needs)
    shown = _checklist(release, None, target, others, overrides, ()) if target.needs or others else {}
    memo = {
        "versions": [chart.version] * 2,
        "scripts": {},
        "good_revision": None,
        **_gate(declaration, gate, neighbours.rolling(objects), is_watched=True),
    }
    return Assessment({**shown, "guard": _described(memo)}, _notes_on(gate), memo)


def of_uninstall(release: ReleaseRef, overrides: Mapping[str, str]) -> Tree:
    others = neighbours.around(release, ())
    if not others:
        return {}
    return checklist.shown(premises.for_removal(str(release), others), overrides=overrides) | _beyond(release, others)


def of_upgrade(
    draft: Draft, *, source: str = "", overrides: Mapping[str, str] | None = None, gate: Gate | None = None
) -> Assessment:
    """`source` is the chart's repository, if that is known."""
    intent = draft.intent
    assert isinstance(intent, Deploy) and intent.base and draft.output
    release, history, chart, objects = intent.release, intent.history, intent.chart, draft.output.objects
    base, gate = intent.base, gate or Gate()
    declaration, notes = _declared_for_upgrade(release, chart, base)
    checked = checkup.health_of(access.client(release.cluster), neighbours.rolling(base.objects))
    deployed = neighbours.app_of(release, base, checked)
    deployed = replace(deployed, health_reason=Side.of(base).teach(keys.new_masker()).text(deployed.health_reason))
    target = App(str(release), chart.name, source, chart.version, declaration.needs)
    warnings = () if declaration.is_strict or deployed.needs else GENERIC
    shown = _checklist(release, deployed, target, neighbours.around(release, target.needs), overrides or {}, warnings)

    installed = base if (header := committed(history)) == base.header else release.read(header.revision)
    versions = [str(installed.chart_metadata.get("version")), chart.version]
    touched = {change.identity for change in draft.plan.changes}
    gated = _gated(objects, base, checked, touched)
    is_watched = declaration.is_strict or any(item.identity in touched for item in gated)
    good = installed.header
    memo = {
        "versions": versions,
        "running_version": deployed.version,
        "basis": installed.header.uid,
        "was_held": installed.header != base.header,
        "frees_pods": base.header.is_at_gate,
        "scripts": {} if ordering.is_same(*versions) else _scripts(declaration, chart, base, objects),
        **_gate(declaration, gate, gated, is_watched=is_watched),
        "on_failure": declaration.on_failure,
        "good_revision": good.revision if good.is_good else None,
        "adds_data": _adds_data(base.objects, objects),
        "was_healthy": bool(deployed.healthy),
        "is_strict": declaration.is_strict,
    }
    if installed.header != base.header:
        notes.append(
            f"Revision {base.header.revision} never passed its gate, so {versions[0]} still counts as installed."
        )
    return Assessment({**shown, "guard": _described(memo)}, notes + _notes_on(gate), memo)


def of_rollback(draft: Draft, gate: Gate) -> Assessment:
    """It is a remedy, so it has no premises, and its pods are watched only if its target has failed before."""
    intent = draft.intent
    assert isinstance(intent, Rollback) and intent.base
    checked = checkup.health_of(access.client(intent.release.cluster), neighbours.rolling(intent.base.objects))
    gated = _gated(intent.target.objects, intent.base, checked, {change.identity for change in draft.plan.changes})
    declaration = declarations.read("", "", intent.release.namespace)
    with suppress(Invalid):
        annotation = declarations.annotation_of(intent.target.chart_metadata)
        declaration = declarations.read(annotation, neighbours.settings_of(intent.release), intent.release.namespace)
    patient = replace(declaration, timeout=max(declaration.timeout or 0, settings.GATE_TIMEOUT), stable_for=None)
    good = committed(intent.history)
    memo = {
        "versions": [str(each.chart_metadata.get("version")) for each in (intent.base, intent.target)],
        "scripts": {},
        "is_rollback": True,
        "frees_pods": True,
        "good_revision": good.revision if good.is_good else None,
        **_gate(patient, gate, gated, is_watched=bool(intent.target.flaw)),
    }
    return Assessment({"guard": _described(memo)}, _notes_on(gate), memo)


def policy(memo: Tree, *, after_script: bool) -> tuple[str, str]:
    """What happens on failure, and why."""
    if memo.get("is_rollback"):
        return declarations.HOLD, "a rollback is never undone unasked"
    if not memo["good_revision"]:
        return declarations.HOLD, "there is no good revision to go back to"
    if memo["adds_data"]:
        return declarations.HOLD, "a rollback would delete a volume"
    if memo["on_failure"]:
        return memo["on_failure"], "that is its policy"
    if after_script:
        return declarations.HOLD, "a script may have migrated data"
    if memo["was_held"]:
        return declarations.HOLD, "the revision before it never passed its gate either"
    if not memo["was_healthy"]:
        return declarations.HOLD, "it was not healthy before either"
    return declarations.ROLLBACK, "that was healthy"


def _gated(
    objects: Sequence[Rendered], base: Record, checked: Sequence[checkup.Checked], touched: Set[tuple[str, ...]]
) -> list[Rendered]:
    ailing = {each.item.identity for each in checked if each.health.state != health.HEALTHY}
    spared = set() if base.header.is_at_gate else ailing - touched  # what is held stays so until it is healthy
    return [item for item in neighbours.rolling(objects) if item.identity not in spared]


def _gate(declaration: Declaration, gate: Gate, workloads: Sequence[Rendered], *, is_watched: bool) -> Tree:
    stable_for = settings.GATE_STABLE_FOR * is_watched if declaration.stable_for is None else declaration.stable_for
    return {
        "workloads": [item.summary() for item in workloads] if gate.is_on else [],
        "skips_gate": not gate.is_on,
        "timeout": gate.timeout or declaration.timeout or settings.GATE_TIMEOUT,
        "stable_for": stable_for,
    }


def _notes_on(gate: Gate) -> list[str]:
    return [] if gate.is_on else ["The health gate is skipped, so it succeeds whether or not the pods get ready."]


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
) -> Tree:
    found = premises.evaluate(installed, target, others, SEMVER)
    way = []
    if any(each.state == "failed" and each.name not in (*GENERIC, *overrides) for each in found):
        available = partial(neighbours.newer_versions, release.cluster, among={**others, target.name: target})
        way = unblocking.upgrades_for(
            target, {**others, **({target.name: installed} if installed else {})}, available, SEMVER
        )
    return checklist.shown(found, overrides=overrides, warnings=warnings, unblocking=way) | _beyond(release, others)


def _beyond(release: ReleaseRef, others: Mapping[str, App]) -> Tree:
    namespaces = {name.partition("/")[0] for name in others if name != neighbours.UNSEEN} - {release.namespace}
    return {limits.BEYOND: sorted(namespaces)} if namespaces else {}


def _scripts(declaration: Declaration, chart: Chart, base: Record, objects: Sequence[Rendered]) -> Tree:
    scripts = {}
    for phase, spec in declaration.scripts.items():
        is_before = phase == "pre-upgrade"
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
        scripts[phase] = {
            "path": spec.script or spec.command,
            "content": base64.b64encode(content).decode() if spec.script else None,
            "workload": named[0].summary(),
            "container": spec.container,
            "timeout": spec.timeout or settings.SCRIPT_TIMEOUT,
        }
    return scripts


def _described(memo: Tree) -> Tree:
    scripts = [
        {"phase": phase, "path": script["path"], "workload": "{kind} {name}".format(**script["workload"])}
        for phase, script in memo["scripts"].items()
    ]
    on_failure, because = policy(memo, after_script=bool(scripts))
    return {
        "installed_version": memo["versions"][0],
        "target_version": memo["versions"][1],
        "scripts": scripts,
        "workloads": ["{kind} {name}".format(**each) for each in memo["workloads"]],
        **{field: memo[field] for field in ("timeout", "stable_for", "good_revision")},
        "on_failure": on_failure,
        "because": because,
    }
