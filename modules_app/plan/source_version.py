"""What another version of a source would do. Its files are read and its charts rendered, but no code of it runs."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from modules_app.config import config_map, inputs, places, sections
from modules_app.folders import chart, discovery, files
from modules_app.models import Global, Module, Phase
from modules_app.models.sources import place_of
from modules_app.plan import all_modules, crd_folder, one_module
from modules_app.plan.enabled import VETO, decide, flag_of
from modules_app.runner import scripts
from modules_app.sources import differences, pins, setting, trees
from modules_app.sources.differences import FileChange
from modules_app.sources.pins import History, Pin
from modules_app.sources.setting import Source
from modules_app.values.config import ConfigData
from modules_app.values.violations import Violations
from project.common.errors import Conflict, Invalid, Problem
from project.common.masking import Masker
from project.common.trees import ABSENT, digest, lookup
from project.operations.planning import Plan, Refusal, listed
from project.processes import children

ADDED, REMOVED, CHANGED, UNCHANGED = "added", "removed", "changed", "unchanged"
VERSIONS = "the installed versions"


@dataclass(frozen=True)
class ModuleChange:
    name: str
    action: str
    enabled: bool | None  # afterwards. None if only a script of the new version can tell
    settings_error: str = ""  # of its section of the ConfigMap, under the new schema


@dataclass
class VersionPlan(Plan):
    from_version: str = ""
    to_version: str = ""
    revision: str = ""
    digest: str = ""
    modules: list[ModuleChange] = field(default_factory=list)
    files: list[FileChange] = field(default_factory=list)

    @property
    def scripts(self) -> list[FileChange]:
        return [each for each in self.files if each.diff]

    @property
    def other_files(self) -> list[FileChange]:
        return [each for each in self.files if not each.diff]


def histories(records: pins.Records) -> dict[str, History]:
    return {name: records.of(name) for name in setting.every()}


def plan_inputs(source: str, installed: dict[str, History], config: ConfigData) -> dict[str, str]:
    shared, modules = Global.get(), list(Module.objects.present())
    own = [each for each in modules if each.source == source]
    # Not the failed ones: a module that keeps trying would make the plan of its own rollback stale.
    revisions = [[it.uid for it in places.release_of(each.name).history() if it.status == "deployed"] for each in own]
    return {
        VERSIONS: digest({name: [pin.digest for pin in history[:1]] for name, history in installed.items()}),
        "the modules' folders": digest([(each.name, each.files) for each in modules if not each.source]),
        "the ConfigMap": digest(dict(config.data)),
        "the values": digest(shared.values, [each.values for each in own]),
        "a release": digest(revisions),
    }


def of(source: Source, pin: Pin, installed: dict[str, History], masker: Masker) -> tuple[VersionPlan, list[str]]:
    """Also returns the modules that go."""
    config, shared, current = config_map.read(), Global.get(), next(iter(installed[source.name]), None)
    rests_on, first = plan_inputs(source.name, installed, config), Plan()
    roots, missing = trees.roots(installed | {source.name: [pin]})
    if source.name in missing:
        trees.ensure(source, pin)
    first.unknowns += [f"No module runs until this is mended: {why}" for why in missing.values()]
    before = {module.name: module for module in Module.objects.present()}
    tree = _discover(source, pin, roots, shared, before)
    was_enabled, earlier = set(shared.enabled_modules), inputs.of_global_settings(shared)
    shared.file_values, was_global = tree.global_files, digest(shared.values)
    modules = [_as_it_would_be(found, source, shared, config) for found in tree.modules]
    own = {module.name: module for module in modules if module.source == source.name}
    masker.learn_values(*(inputs.values(shared, each) for each in own.values()))
    masker.learn_secrets(text for each in own.values() for text in inputs.secrets(shared, each))

    is_global = inputs.of_global_settings(shared) != earlier
    reasons, undecided = _settle(shared, modules, source, first, masker)
    dropped = [each for each in before.values() if each.source == source.name and each.name not in own]
    if inherited := {each.name for each in dropped} & {each.name for each in modules}:
        first.notes.append(
            f"A folder of the same name, ignored so far, takes the place of {listed(sorted(inherited))}."
        )
    reloads = is_global or bool(inherited) or set(shared.enabled_modules) != was_enabled
    if digest(shared.values) != was_global:
        first.notes.append("The global values change, so every enabled module runs again.")
    if reloads and scripts.on_disk(shared):
        first.unknowns.append("The global hooks run first. They may set other values, and enable or disable modules.")

    found, parts = all_modules.ConvergePlan(first), list[Plan]()
    going = [it for it in dropped if it.name not in inherited and (it.enabled or it.phase != Phase.DISABLED)]
    going += [each for each in modules if each.name in was_enabled - set(shared.enabled_modules)]
    for module in reversed(going):
        reason, module.enabled = reasons.get(module.name, f"It is not in {pin.version} of {source.name}."), True
        parts.append(all_modules.of_removal(module, reason, False, modules, found, masker))
    running = [each for each in modules if each.name in shared.enabled_modules]
    errors = {name: masker.text(_settings_error(each, name in shared.enabled_modules)) for name, each in own.items()}
    for module in (each for each in running if each.name in own and crd_folder.are_due(each)):
        with suppress(Problem):  # which its own part reports. These are installed before any module runs
            found.brought.crds |= {item.name: item.body for item in crd_folder.draft(module, masker).due}
    for module in running:
        if error := errors.get(module.name):
            parts.append(_of_unfit_settings(module, error))
        elif not module.is_held and (reloads or module.name in own):
            parts.append(part := all_modules.of_module(shared, module, False, found, masker, is_new=module.name in own))
            part.notes[:0] = [f"This enables the module {module.name}."] * (module.name not in was_enabled)
            part.notes += module.warnings * (module.name in own)
            _tell_of_its_guard(module, part)
            if module.name in own and (unfit := _unfit_for_helm(module)):
                lack = f"The objects of {module.name} are shown with values that its new hooks have yet to put right."
                part.unknowns.append(masker.text(f"{lack} {unfit}"))

    old = trees.entries_of(source.name, current.digest) if current else {}
    if old is None:
        first.unknowns.append("The files of the installed version are not here, so all are shown as new.")
    changed = differences.between(old or {}, trees.entries_of(source.name, pin.digest) or {}, masker)
    if code := [each.path for each in changed if each.diff and each.action != "delete"]:
        first.unknowns.append(f"A preview runs none of the new code, so it may not even load: {listed(code)}.")
    if current and current.digest == pin.digest:
        first.notes.append("These very files are installed already.")
    plan = VersionPlan(
        **vars(Plan.joined([first, *parts])),
        from_version=current.version if current else "",
        to_version=pin.version,
        revision=pin.revision,
        digest=pin.digest,
        modules=[
            *(_change(each, before, changed, shared, undecided, errors[each.name]) for each in own.values()),
            *(ModuleChange(each.name, REMOVED, each.name in shared.enabled_modules) for each in dropped),
        ],
        files=changed,
    )
    plan.inputs |= rests_on
    return plan, found.removals


def _discover(
    source: Source, pin: Pin, roots: dict[Path, str], shared: Global, before: dict[str, Module]
) -> discovery.ModuleTree:
    """Raises for a tree that cannot be loaded, or that would break a module beside it."""
    root, what = place_of(source.name, pin.digest), f"{pin.version} of {source.name}"
    last_good = {name: values for name, values in shared.root_values.items() if name != source.name}
    tree = discovery.discover(places.roots(), settings.UNNUMBERED_MODULES_ORDER, last_good, roots)
    for ignored, kept in tree.duplicates:
        if root in (ignored.parent, kept.parent):
            other = kept if ignored.parent == root else ignored
            holder = f"the source {roots[other.parent]}" if other.parent in roots else f"the folder {other.parent}"
            where = "twice" if other.parent == root else f"and so does {holder}"
            raise Conflict(f"{what} has a module named {discovery.split(other.name)[1]} {where}. Names must differ.")
    faults = [each for each in tree.problems if each.startswith(f"{source.name}/")]
    for found in tree.modules:
        was_sound = found.name in before and not before[found.name].problem
        faults += [found.problem] if found.problem and (found.path.parent == root or was_sound) else []
    if not any(found.path.parent == root for found in tree.modules):
        faults.append(
            "No module was found in it. Each is a folder, such as 010-web, at its top or in `modules`. "
            f"For another place, set {setting.variable(source.name, 'PATH')}."
        )
    if faults:
        raise Invalid("\n".join([f"{what} is not a valid module tree.", *faults[:20]]).replace(f"{root}/", ""))
    return tree


def _as_it_would_be(found: discovery.Found, source: Source, shared: Global, config: ConfigData) -> Module:
    """Its row as a converge would store it. It is not saved."""
    module = Module.named(found.name) or Module(name=found.name)
    vars(module).update(Module.fields_from(found))
    if module.source == source.name:
        module.script_error = ""
        hooks = files.module_hooks(found.path)  # what a hook has set goes with its file
        module.patches = [each for each in module.patches if each["by"]["hook"].partition(":")[0] in hooks]
        with suppress(Invalid):  # settings that do not fit would hide it
            module.config_flag = config.flag(module.key)
        vars(module).update(sections.read(module, config, shared.layers.document))
    return module


def _settle(
    shared: Global, modules: list[Module], source: Source, plan: Plan, masker: Masker
) -> tuple[dict[str, str], set[str]]:
    """Sets the enabled modules. Returns the reasons, and the modules that a new `enabled` script decides about."""
    enabled, reasons, undecided = list[str](), {}, set()
    for module in modules:
        is_enabled, flag = bool(module.enabled), flag_of(shared, module)
        if module.source == source.name:
            is_enabled, reasons[module.name] = flag.value, flag.reason
            if flag.value and (module.folder / "enabled").is_file():
                is_enabled = not module.reason.startswith(VETO)
                undecided.add(module.name)
                plan.unknowns.append(
                    f"The `enabled` script of {module.name} was not run. The plan takes the module as "
                    f"{'enabled' if is_enabled else 'disabled, as it is now'}, but the script may decide otherwise."
                )
        elif not module.is_unreadable and module.config_is_known:
            try:
                verdict = decide(shared, module, enabled, children.Unconditional(), masker)
            except Problem:
                plan.unknowns.append(f"The `enabled` script of {module.name} gave no answer, and may decide otherwise.")
            else:
                is_enabled, reasons[module.name] = verdict.enabled, verdict.reason
        enabled += [module.name] * is_enabled
    shared.enabled_modules = enabled
    return reasons, undecided


def _tell_of_its_guard(module: Module, part: Plan) -> None:
    """A plan of several modules has no checklist."""
    warned = (each for each in part.checklist.premises if each.name in part.checklist.warnings)
    part.notes += [f"The premise {each.name} of {module.name} gives a warning: {each.detail}" for each in warned]
    if (guard := part.checklist.guard) and (paths := listed(each.path for each in guard.scripts)):
        part.unknowns.append(f"What the upgrade scripts of {module.name} do when they run is not shown: {paths}.")


def _settings_error(module: Module, will_run: bool) -> str:
    """Under both schemas. Hooks may yet complete or replace values, so with those only the settings count."""
    if module.config_error:
        return str(module.config_error)
    try:  # those of a disabled module too, which stand in nobody's way yet
        module.layers.with_config(module.config_values, "The ConfigMap")
    except Invalid as problem:
        return str(problem)
    if not will_run or not (violations := _unfit_for_helm(module)):
        return ""
    paths = ([str(part) for part in place] for place, _ in violations.found if place)
    are_set = (lookup(module.config_values, it) is not ABSENT and not module.layers.overrider(it) for it in paths)
    return str(violations) if not scripts.on_disk(module) or any(are_set) else ""


def _unfit_for_helm(module: Module) -> Violations | None:
    try:
        if chart.has_chart(module.folder):
            module.layers.schemas.check_for_helm(module.values, module.key, "The values for Helm")
    except Violations as violations:
        return violations
    return None


def _of_unfit_settings(module: Module, error: str) -> Plan:
    return Plan(
        refusals=[Refusal("", "Settings", places.namespace(), module.name, "schema", error)],
        unknowns=[f"What {module.name} would do cannot be told. It does not run until its settings fit."],
        also_touches=one_module.namespaces_in_use(module.name, places.release_of(module.name).history()),
    )


def _change(
    module: Module,
    before: dict[str, Module],
    changed: list[FileChange],
    shared: Global,
    undecided: set[str],
    error: str,
) -> ModuleChange:
    is_changed = any(each.path.startswith(f"{module.folder.name}/") for each in changed)
    earlier = before.get(module.name)
    action = ADDED if not earlier else CHANGED if is_changed or earlier.file_values != module.file_values else UNCHANGED
    is_enabled = None if module.name in undecided else module.name in shared.enabled_modules
    return ModuleChange(module.name, action, is_enabled, error)
