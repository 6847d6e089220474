"""What running or removing a module would do to its release."""

from collections.abc import Mapping
from dataclasses import replace

from django.conf import settings

from modules_app.execution import scripts
from modules_app.folders.chart import has_chart
from modules_app.lifecycle import inputs, module_crds, places
from modules_app.lifecycle.desired import Desired, Installed, is_a_modules
from modules_app.models import Global, Hook, Module
from project.clusters import access
from project.common.masking import Masker
from project.common.trees import Tree, merge
from releases_app.helm import drift, manifests, plans, records
from releases_app.helm.commands import Helm, Rendering
from releases_app.helm.records import Header
from releases_app.upgrades import assessment, checklist


def nothing(masker: Masker, *notes: str) -> Tree:
    return plans.compare(plans.Side(), plans.Side(), masker, notes=notes)


def between(installed: Installed | None, after: plans.Side, masker: Masker, notes: list[str]) -> Tree:
    before, event = plans.Side.of(installed.base if installed else None), "upgrade" if installed else "install"
    return {
        "from_revision": installed.base.header.revision if installed else None,
        **plans.compare(before, after, masker, hooks=after.hooks, event=event, notes=notes),
    }


def assessed(
    module: Module, history: list[Header], desired: Desired, after: plans.Side, overrides: Mapping[str, str]
) -> assessment.Assessment:
    """For a guarded module. An install has premises only, and so no memo."""
    release = places.release_of(module.name)
    if not desired.installed or all(header.status not in records.GOOD for header in history):
        return assessment.Assessment(assessment.of_install(release, desired.chart, overrides), [], {})
    guard = assessment.of_upgrade(release, history, desired.chart, after.objects, overrides=overrides)
    if desired.installed.base.header.is_at_gate:  # changing its inputs is how a held module is mended or taken back
        for premise in guard.shown["premises"]:
            if premise["name"] in ("healthy", "no-downgrade") and premise["state"] == "failed":
                premise["state"] = "warning"
    return guard


def of_run(shared: Global, module: Module, helm: Helm, masker: Masker, *, force: bool) -> Tree:
    """`shared` and `module` may hold settings that are not saved yet."""
    crds = module_crds.pending(module) if module_crds.are_due(module) else []
    notes = [f"These CRDs are installed or updated first: {', '.join(crds)}."] if crds else []
    if not has_chart(module.folder) or module.in_maintenance:
        return _with_crds(nothing(masker, *notes, "Only its hooks run; there is no chart to apply."), crds)
    history = places.release_of(module.name).history()
    installed = Installed.read(module.name, history)
    desired = _with_unknown_values(Desired.of(shared, module, installed), module, notes)
    masker.learn_values(desired.values).learn_secrets(inputs.secrets(shared, module))
    with desired.deployment() as deployment:
        rendering = helm.render(deployment, locked=bool(history) and history[-1].is_pending)
    after = plans.Side(manifests.parse(rendering.manifest, places.namespace()), desired.values, rendering.hooks)
    if installed and not is_a_modules(history[-1]):
        notes.append("No module made this release, so replacing it waits for approval.")
    guard = {}
    if module.is_guarded and not _is_committed(desired, rendering):
        after.teach(masker)
        guard = assessed(module, history, desired, after, {}).shown
        try:
            checklist.require_met({} if force else guard)
        except checklist.Blocked as blocked:  # settings can be saved all the same, and only a run takes overrides
            notes.append(f"The module will not be upgraded yet. {blocked}")
            guard = {}
    gone = drift.missing(access.client(places.CLUSTER), installed.base.objects) if installed else []
    if installed and history[-1].status == "deployed" and not force and not gone:
        if desired.is_adopted_as_it_is or desired.is_rendered_in(installed.latest, rendering):
            after = plans.Side(installed.base.objects, installed.base.values)
            notes.append(f"Revision {history[-1].revision} is up to date, so Helm makes no new one.")
    elif desired.chart.is_unrepeatable:
        notes.append(plans.UNREPEATABLE)
    if gone:
        notes.append(f"Missing, and created again: {', '.join(f'{item.kind} {item.name}' for item in gone)}.")
    plan = {"chart": desired.chart.label, **between(installed, after, masker, notes), **guard}
    plan["summary"]["restore"] = len(gone)
    return _with_crds(plan, crds)


def _is_committed(desired: Desired, rendering: Rendering) -> bool:
    if not desired.installed or (latest := desired.installed.latest).header.status != "deployed":
        return False
    is_made_from = latest.header.writer and latest.header.labels.get(records.INPUTS_LABEL) == desired.fingerprint
    return not latest.header.is_at_gate and bool(is_made_from or desired.is_rendered_in(latest, rendering))


def _with_crds(plan: Tree, crds: list[str]) -> Tree:
    return {**plan, "summary": {**plan["summary"], "install as CRDs": len(crds)}} if crds else plan


def _with_unknown_values(desired: Desired, module: Module, notes: list[str]) -> Desired:
    if not settings.OBSERVE:
        if scripts.on_disk(module):
            notes.append("The module's hooks run first, and may set other values than those used here.")
        return desired
    hooks = Hook.objects.filter(owner__in=(module.target, Global.target))
    if not (skipped := [hook.name for hook in hooks if not hook.may_run]):
        return desired
    stand_in = (
        "Values that they may set are taken from the release" if desired.installed else "Their values are missing"
    )
    notes.append(f"These hooks were not run: {', '.join(skipped)}. {stand_in}.")
    return replace(desired, values=merge(desired.installed.values, desired.values)) if desired.installed else desired


def of_removal(name: str, masker: Masker) -> Tree | None:
    """None if the module has no release of its own."""
    history = places.release_of(name).history()
    if not history or not is_a_modules(history[-1]) or not (installed := Installed.read(name, history)):
        return None
    latest = installed.latest
    plan = plans.compare(plans.Side.of(latest), plans.Side(), masker, hooks=latest.hooks, event="delete")
    return {"from_revision": latest.header.revision, **plan}


def dependants(name: str) -> str:
    """Which releases declare that they need the module's, in words."""
    premises = assessment.of_uninstall(places.release_of(name), {}).get("premises", ())
    return " ".join(line for each in premises if each["state"] == "failed" for line in each["detail"].splitlines())
