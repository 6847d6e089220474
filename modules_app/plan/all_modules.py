"""What a converge would do with a ConfigMap: which modules come, go and run, and the plan for them all."""

import re
from dataclasses import dataclass, field, replace
from functools import partial

from modules_app.config import inputs, places, sections
from modules_app.models import Global, Module
from modules_app.plan import one_module
from modules_app.plan.enabled import decide
from modules_app.runner import scripts
from modules_app.values.config import ConfigData
from project.common.errors import Problem
from project.common.masking import Masker
from project.operations.planning import Plan, Refusal, listed
from project.processes import children
from releases_app.helm import rehearsal
from releases_app.helm.commands import Helm
from releases_app.helm.failures import HelmFailed
from releases_app.releases.plan.common import limited, masked

_UNMENDABLE = re.compile(r"parse error (at|in) \(|Chart\.yaml|chart\.metadata")
_IDLE = "The module is disabled, so these settings take effect once it is enabled."


@dataclass
class ConvergePlan:
    plan: Plan
    removals: list[str] = field(default_factory=list)
    certain_refusals: list[Refusal] = field(default_factory=list)  # those that no hook can have a say in
    brought: one_module.Brought = field(default_factory=one_module.Brought)


def of_run(
    shared: Global, module: Module, masker: Masker, *, force: bool, brought: one_module.Brought | None = None
) -> Plan:
    if missing := sorted(set(module.requires) - set(shared.enabled_modules)):
        waits = f"{module.name} will wait, and apply nothing, until {listed(missing)}, which it requires, is enabled."
        return Plan(notes=[waits])
    release = places.release_of(module.name)
    helm = Helm(release.cluster, release.namespace, release.name)
    drawing = partial(one_module.of_run, shared, module, helm, masker, force=force, brought=brought)
    return limited(lambda: masked(masker, drawing))


def of(config: ConfigData, name: str, masker: Masker) -> ConvergePlan:
    """`name` is the section that was edited. `global` also stands for a reload."""
    shared, modules = Global.get(), list(Module.objects.present())
    was_enabled, earlier = set(shared.enabled_modules), inputs.of_global_settings(shared)
    edited = {module.name for module in modules if module.name == name or module.stopped_in}
    if name == Global.name or edited - {name}:
        vars(shared).update(sections.read(shared, config, {}))
    for module in (module for module in modules if module.name in edited):
        vars(module).update(sections.read(module, config, shared.layers.document))
    is_global = name == Global.name or inputs.of_global_settings(shared) != earlier

    first, parts = Plan(), list[Plan]()
    reasons = _settle(shared, modules, edited, is_global, first, masker)
    reloads = is_global or set(shared.enabled_modules) != was_enabled
    if reloads and scripts.on_disk(shared):
        first.unknowns.append("The global hooks run first. They may set other values, and enable or disable modules.")
    found = ConvergePlan(first)
    for module in reversed(modules):
        is_enabled = module.name in shared.enabled_modules
        if not is_enabled and (module.name in was_enabled or module.name == name):
            parts.append(of_removal(module, reasons.get(module.name, ""), module.name == name, modules, found, masker))
    for module in modules:
        if module.name in shared.enabled_modules and not module.is_held and (reloads or module.name in edited):
            parts.append(part := of_module(shared, module, module.name == name, found, masker))
            if module.name not in (name, *was_enabled):
                part.notes.insert(0, f"This enables the module {module.name}.")
            if module.name == name:
                first.chart, first.from_revision, first.checklist = part.chart, part.from_revision, part.checklist
    found.plan = replace(
        Plan.joined([first, *parts]), chart=first.chart, from_revision=first.from_revision, checklist=first.checklist
    )
    return found


def _settle(
    shared: Global, modules: list[Module], edited: set[str], is_global: bool, plan: Plan, masker: Masker
) -> dict[str, str]:
    """Sets the enabled modules, and returns the reasons of those that were asked. An `enabled` script only answers."""
    enabled, reasons, is_disturbed = list[str](), {}, is_global
    for module in modules:
        is_enabled = bool(module.enabled)
        if (is_disturbed or module.name in edited) and not module.is_unreadable and module.config_is_known:
            try:
                verdict = decide(shared, module, enabled, children.Unconditional(), masker)
            except Problem:
                plan.unknowns.append(f"The `enabled` script of {module.name} gave no answer, and may decide otherwise.")
            else:
                is_enabled, reasons[module.name] = verdict.enabled, verdict.reason
        is_disturbed = is_disturbed or is_enabled != bool(module.enabled)
        enabled += [module.name] * is_enabled
    shared.enabled_modules = enabled
    return reasons


def of_removal(
    module: Module, reason: str, is_named: bool, modules: list[Module], found: ConvergePlan, masker: Masker
) -> Plan:
    if not module.enabled and module.config_flag is not False:
        return Plan(notes=[f"{module.name} stays disabled. {reason}" if module.config_flag else _IDLE])
    found.removals.append(module.name)
    is_asked_for = is_named and module.config_flag is False
    notes = [] if is_asked_for else [f"This disables the module {module.name}. {reason}"]
    if dependents := [each.name for each in modules if each.enabled and module.name in each.requires]:
        notes.append(f"These modules require {module.name}, and will not run again without it: {listed(dependents)}.")
    if not (draft := one_module.of_removal(module.name, masker)):
        return Plan(notes=[*notes, f"{module.name} has no release to uninstall." if module.enabled else _IDLE])
    if module.in_maintenance:
        return Plan(notes=[*notes, f"{module.name} is in maintenance, so its release stays until that ends."])
    if needed := one_module.dependants(module.name):
        notes.append(f"{needed} The uninstall waits for approval.")
    if scripts.on_disk(module):
        draft.plan.unknowns.append(f"The hooks of {module.name} may change objects as it goes.")
    found.certain_refusals += draft.plan.refusals
    return replace(draft.plan, notes=notes + draft.plan.notes)


def of_module(
    shared: Global, module: Module, is_named: bool, found: ConvergePlan, masker: Masker, *, is_new: bool = False
) -> Plan:
    """With `is_new` its files are not those that run, so a fault that no value can mend is held against them."""
    has_hooks = bool(scripts.on_disk(module) or (not is_named and scripts.on_disk(shared)))
    try:
        plan = of_run(shared, module, masker, force=False, brought=found.brought)
    except Problem as problem:
        if problem.transient or (is_named and not (has_hooks and isinstance(problem, HelmFailed))):
            raise
        if has_hooks and (not is_new or (isinstance(problem, HelmFailed) and not _UNMENDABLE.search(str(problem)))):
            cause = f"The chart of {module.name} cannot be rendered with these values, unless its hooks complete them."
            in_use = one_module.namespaces_in_use(module.name, places.release_of(module.name).history())
            return Plan(unknowns=[f"{cause} {problem}"], also_touches=in_use)
        plan = Plan(refusals=[Refusal("", "Module", places.namespace(), module.name, rehearsal.HELM, str(problem))])
    if (
        not is_named and not plan.changes and plan.chart and not (is_new and module.is_guarded)
    ):  # of many modules, most are up to date
        plan.notes = []
    if not (is_named or is_new) and module.error:  # what fails already must not stand in the way of everything else
        plan.notes += [f"{module.name} keeps failing. {each.label}: {each.message}" for each in plan.refusals]
        plan.refusals = []
    found.certain_refusals += [] if has_hooks else plan.refusals
    return plan
