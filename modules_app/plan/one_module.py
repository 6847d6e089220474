"""What running or removing a module would do to its release."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from modules_app.config import inputs, places
from modules_app.folders.chart import has_chart
from modules_app.models import Global, Hook, Module
from modules_app.observed import is_a_modules, is_installed
from modules_app.plan import crd_folder
from modules_app.plan.comparison import Comparison
from modules_app.runner import scripts
from project.clusters import observing
from project.common.masking import Masker
from project.common.trees import Tree, merge
from project.kube import api_warnings
from project.operations.planning import CREATE, Plan, listed
from releases_app.guards import checklist
from releases_app.helm import crd_specs, records
from releases_app.helm.commands import Helm
from releases_app.plans import planner
from releases_app.plans.planner import Draft
from releases_app.releases.plan import assessment, remedies
from releases_app.releases.plan.guard import GuardPlan


@dataclass
class Brought:
    """What the modules of one plan make for those that run after them."""

    crds: dict[str, Tree] = field(default_factory=dict)  # by name
    names: set[str] = field(default_factory=set)

    def add(self, draft: Draft) -> None:
        assert draft.output
        written = {each.name for each in draft.plan.writes if each.kind == crd_specs.KIND}
        definitions = (item for item in (*draft.crd_draft.due, *draft.output.objects) if item.kind == crd_specs.KIND)
        self.crds |= {item.name: item.body for item in definitions if item.name in written}
        self.names |= {each.name for each in draft.plan.changes if each.action == CREATE}


def assessed(
    draft: Draft, compared: Comparison, overrides: Mapping[str, str], earlier: GuardPlan | None = None
) -> assessment.Assessment:
    """For a guarded module."""
    if not compared.installed or compared.is_install:
        return assessment.of_install(draft, overrides)
    guard = assessment.of_upgrade(draft, overrides, earlier=earlier)
    if not compared.installed.base.header.is_at_gate:
        return guard
    # Changing its inputs is how a held module is mended or taken back.
    relaxed = checklist.of(guard.checklist.premises, overrides={}, warnings=("healthy", "no-downgrade"))
    return replace(guard, checklist=replace(guard.checklist, premises=relaxed.premises))


def of_run(
    shared: Global, module: Module, helm: Helm, masker: Masker, *, force: bool, brought: Brought | None = None
) -> Plan:
    """`shared` and `module` may hold settings that are not saved yet. What this module makes is added to `brought`."""
    brought = brought or Brought()
    crds = crd_folder.draft(module, masker) if crd_folder.are_due(module) else None
    brought.crds |= {item.name: item.body for item in (crds.due if crds else ())}
    if not has_chart(module.folder):
        plan = Plan(notes=[f"{module.name} has no chart to apply."])
    elif module.in_maintenance:
        plan = Plan(notes=[f"{module.name} is in maintenance, so nothing is applied to its release until that ends."])
    else:
        compared = Comparison.of(shared, module, places.release_of(module.name).history())
        compared = replace(compared, coming_crds=[*brought.crds.values()], coming_names=[*brought.names])
        masker.learn_values(compared.values).learn_secrets(inputs.secrets(shared, module))
        plan = _of_chart(module, compared, helm, masker, force, brought)
        if scripts.on_disk(module) or scripts.on_disk(shared):  # so any object may change
            plan.also_touches = sorted({*plan.also_touches, *namespaces_in_use(module.name, compared.history)})
    if scripts.on_disk(module) and not observing.is_on():
        plan.unknowns.append(f"The hooks of {module.name} run first. They may set other values, and change objects.")
    if not crds:
        return plan
    whole = Plan.joined([crds.plan, plan])
    return replace(whole, chart=plan.chart, from_revision=plan.from_revision, checklist=plan.checklist)


def _of_chart(module: Module, compared: Comparison, helm: Helm, masker: Masker, force: bool, brought: Brought) -> Plan:
    compared, unknowns = _with_unknown_values(compared, module)
    is_deployed = (not force or module.is_guarded) and compared.is_deployed(module, helm, masker)
    is_committed = is_deployed and not (module.is_guarded and compared.history[-1].is_at_gate)
    with api_warnings.listening() as heard:
        is_whole = compared.installed and is_committed and not force and not compared.missing()
    if compared.installed and is_whole:
        latest, may_differ = compared.installed.latest, bool(scripts.on_disk(module)) and not observing.is_on()
        note = f"Revision {latest.header.revision} of {module.name} is up to date, so Helm makes no new one."
        notes = [] if may_differ else [note]
        if lacking := compared.installed.lacking_labels:
            notes.append(f"Its objects get the label {listed(lacking)} with the next revision. Run it to make one.")
        return Plan(
            unchanged=len(latest.objects),
            notes=[*notes, *heard.notes(masker.text)],
            unknowns=unknowns,
            chart=compared.chart.label,
            from_revision=latest.header.revision,
        )
    plan = (draft := compared.draft(helm, masker, repairs=force)).plan
    brought.add(draft)
    plan.unknowns += unknowns
    if compared.installed and not is_a_modules(compared.history[-1]):
        plan.notes.append("No module made this release, so replacing it waits for approval.")
    if module.is_guarded and not is_committed:
        guard = assessed(draft, compared, {}).checklist
        try:
            if not force:
                checklist.require_met(guard)
        except checklist.Blocked as blocked:  # settings can be saved all the same, and only a run takes overrides
            plan.notes.append(f"The module {module.name} will not be upgraded yet. {blocked}")
        else:
            plan.checklist = guard
    return plan


def _with_unknown_values(compared: Comparison, module: Module) -> tuple[Comparison, list[str]]:
    hooks = Hook.objects.filter(owner__in=(module.target, Global.target)) if observing.is_on() else ()
    if not (skipped := [hook.name for hook in hooks if not hook.may_run]):
        return compared, []
    unknown = f"These hooks were not run: {', '.join(skipped)}."
    if not compared.installed:
        return compared, [f"{unknown} Their values are missing."]
    completed = replace(compared, values=merge(compared.installed.values, compared.values))
    return completed, [f"{unknown} Values that they may set are taken from the release."]


def namespaces_in_use(name: str, history: list[records.Header]) -> list[str]:
    objects = places.release_of(name).read(history[-1].revision).objects if history else ()
    return sorted({each.namespace for each in objects})


def of_removal(name: str, masker: Masker) -> Draft | None:
    """None if the module has no release of its own."""
    history = (release := places.release_of(name)).history()
    if not is_installed(history) or not is_a_modules(history[-1]):
        return None
    return planner.draft(remedies.intend_uninstall(release, history), None, masker)


def dependants(name: str) -> str:
    """Which releases declare that they need the module's, in words."""
    failed = assessment.of_uninstall(places.release_of(name), {}).failed
    return " ".join(line for each in failed for line in each.detail.splitlines())
