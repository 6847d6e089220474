"""What running or removing a module would do to its release."""

from collections.abc import Mapping
from dataclasses import replace

from django.conf import settings

from modules_app.execution import scripts
from modules_app.folders.chart import has_chart
from modules_app.lifecycle import inputs, module_crds, places
from modules_app.lifecycle.desired import Desired, is_a_modules
from modules_app.models import Global, Hook, Module
from project.common.masking import Masker
from project.common.trees import merge
from project.operations.planning import Plan, listed
from releases_app.helm import records
from releases_app.helm.commands import Helm
from releases_app.plans import planner
from releases_app.plans.planner import Draft
from releases_app.releases import uninstall
from releases_app.upgrades import assessment, checklist


def assessed(draft: Draft, desired: Desired, overrides: Mapping[str, str]) -> assessment.Assessment:
    """For a guarded module."""
    assert draft.output
    if not desired.installed or all(header.status not in records.GOOD for header in desired.history):
        return assessment.of_install(desired.release, desired.chart, draft.output.objects, overrides, assessment.Gate())
    guard = assessment.of_upgrade(draft, overrides=overrides)
    if desired.installed.base.header.is_at_gate:  # changing its inputs is how a held module is mended or taken back
        for premise in guard.shown["premises"]:
            if premise["name"] in ("healthy", "no-downgrade") and premise["state"] == "failed":
                premise["state"] = "warning"
    return guard


def of_run(shared: Global, module: Module, helm: Helm, masker: Masker, *, force: bool) -> Plan:
    """`shared` and `module` may hold settings that are not saved yet."""
    crds = module_crds.draft(module, masker) if module_crds.are_due(module) else None
    if not has_chart(module.folder):
        plan = Plan(notes=[f"{module.name} has no chart to apply."])
    elif module.in_maintenance:
        plan = Plan(notes=[f"{module.name} is in maintenance, so nothing is applied to its release until that ends."])
    else:
        desired = Desired.of(shared, module, places.release_of(module.name).history())
        desired = replace(desired, coming_crds=[item.body for item in crds.due] if crds else [])
        masker.learn_values(desired.values).learn_secrets(inputs.secrets(shared, module))
        plan = _of_chart(module, desired, helm, masker, force)
        if scripts.on_disk(module) or scripts.on_disk(shared):  # so any object may change
            plan.also_touches = sorted({*plan.also_touches, *namespaces_in_use(module.name, desired.history)})
    if scripts.on_disk(module) and not settings.OBSERVE:
        plan.unknowns.append(f"The hooks of {module.name} run first. They may set other values, and change objects.")
    if not crds:
        return plan
    return replace(Plan.joined([crds.plan, plan]), chart=plan.chart, from_revision=plan.from_revision, guard=plan.guard)


def _of_chart(module: Module, desired: Desired, helm: Helm, masker: Masker, force: bool) -> Plan:
    desired, unknowns = _with_unknown_values(desired, module)
    is_deployed = (not force or module.is_guarded) and desired.is_deployed(module, helm, masker)
    is_committed = is_deployed and not (module.is_guarded and desired.history[-1].is_at_gate)
    if desired.installed and is_committed and not force and not desired.missing():
        latest, may_differ = desired.installed.latest, bool(scripts.on_disk(module)) and not settings.OBSERVE
        note = f"Revision {latest.header.revision} of {module.name} is up to date, so Helm makes no new one."
        notes = [] if may_differ else [note]
        if lacking := desired.installed.lacking_labels:
            notes.append(f"Its objects get the label {listed(lacking)} with the next revision. Run it to make one.")
        return Plan(
            unchanged=len(latest.objects),
            notes=notes,
            unknowns=unknowns,
            chart=desired.chart.label,
            from_revision=latest.header.revision,
        )
    plan = (draft := desired.draft(helm, masker, repairs=force)).plan
    plan.unknowns += unknowns
    if desired.installed and not is_a_modules(desired.history[-1]):
        plan.notes.append("No module made this release, so replacing it waits for approval.")
    if module.is_guarded and not is_committed:
        guard = assessed(draft, desired, {}).shown
        try:
            checklist.require_met({} if force else guard)
        except checklist.Blocked as blocked:  # settings can be saved all the same, and only a run takes overrides
            plan.notes.append(f"The module will not be upgraded yet. {blocked}")
        else:
            plan.guard = guard
    return plan


def _with_unknown_values(desired: Desired, module: Module) -> tuple[Desired, list[str]]:
    hooks = Hook.objects.filter(owner__in=(module.target, Global.target)) if settings.OBSERVE else ()
    if not (skipped := [hook.name for hook in hooks if not hook.may_run]):
        return desired, []
    unknown = f"These hooks were not run: {', '.join(skipped)}."
    if not desired.installed:
        return desired, [f"{unknown} Their values are missing."]
    completed = replace(desired, values=merge(desired.installed.values, desired.values))
    return completed, [f"{unknown} Values that they may set are taken from the release."]


def namespaces_in_use(name: str, history: list[records.Header]) -> list[str]:
    objects = places.release_of(name).read(history[-1].revision).objects if history else ()
    return sorted({each.namespace for each in objects})


def of_removal(name: str, masker: Masker) -> Draft | None:
    """None if the module has no release of its own."""
    history = (release := places.release_of(name)).history()
    if not history or history[-1].status == "uninstalled" or not is_a_modules(history[-1]):
        return None
    return planner.draft(uninstall.intend(release, history), None, masker)


def dependants(name: str) -> str:
    """Which releases declare that they need the module's, in words."""
    premises = assessment.of_uninstall(places.release_of(name), {}).get("premises", ())
    return " ".join(line for each in premises if each["state"] == "failed" for line in each["detail"].splitlines())
