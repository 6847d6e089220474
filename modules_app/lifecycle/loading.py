"""Brings what the folders and the ConfigMap say into the database."""

from dataclasses import asdict
from pathlib import Path

from django.conf import settings

from modules_app.execution import registry, scripts
from modules_app.folders import discovery, files, openapi, oversights
from modules_app.lifecycle import config_map, inputs, places, unapplied
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module, Scope
from modules_app.values import enabling
from modules_app.values.config import ConfigData
from modules_app.values.names import ENABLED_SUFFIX, parse_flag
from modules_app.values.schemas import Schemas
from project.common.errors import Invalid
from project.common.trees import Tree
from project.live import feed, notices
from project.live.notices import Condition
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Repeat, Wait
from project.operations.run import Run

_FOUND_FIELDS = (
    *("order", "path", "files", "requires", "repairs_drift", "is_guarded", "problem", "warnings"),
    *("file_values", "schemas", "file_flag", "file_flag_source"),
)
_CONFIG_FIELDS = ("config_values", "config_is_known", "config_error", "config_flag", "in_maintenance", "overridden")


def load(run: Run) -> Outcome:
    before = Global.get()
    tree = discovery.discover(places.roots(), settings.UNNUMBERED_MODULES_ORDER, before.root_values)
    schemas = _global_schemas(tree)
    with run.writing():  # first, so that modules are listed even while there is no cluster
        _store_folders(tree)
    hook_files = scripts.on_disk(before)
    config = config_map.read()
    with run.writing():
        shared = Global.get()
        if shared.config_writes != before.config_writes:
            return Repeat(run.step.name, "A hook wrote to the ConfigMap meanwhile.")
        if not hook_files:
            registry.forget(shared)
            shared.refresh_from_db()
        if any(values.keys() - tree.root_values.get(root, {}).keys() for root, values in shared.root_values.items()):
            shared.something_vanished = True
        settled_with = inputs.of_global_settings(shared)
        shared.root_values, shared.file_values = tree.root_values, tree.global_files
        shared.hook_files = files.fingerprint(hook_files.values()) if hook_files else ""
        shared.schemas = asdict(schemas) if schemas else shared.schemas
        _store_config(shared, config)
        shared.is_settled = shared.is_settled and inputs.of_global_settings(shared) == settled_with
        shared.save()
    # Going on without the global values, or with a root's missing, would roll out something that nobody wrote.
    unknown = [*([] if shared.config_is_known else [shared.config_error]), *_never_read(tree)]
    if unknown or not shared.schemas:
        return Wait(f"No module runs until this is fixed: {[*unknown, *tree.problems][0]}")
    return Done(f"{len(tree.modules)} module{'' if len(tree.modules) == 1 else 's'}.")


def _global_schemas(tree: discovery.ModuleTree) -> Schemas | None:
    """None if they cannot be read; the last good ones then stay."""
    folder = places.global_folder()
    try:
        return openapi.load(folder / "openapi", f"{folder.name}/openapi") if folder else Schemas()
    except Invalid as problem:
        tree.problems.append(str(problem))
        return None


def _idle_global_hooks() -> list[str]:
    folder = places.global_folder()
    hooks = files.global_hooks_folder(folder) if folder and folder.is_dir() else None
    return list(oversights.idle_hooks(hooks, hooks).values()) if hooks else []


def _never_read(tree: discovery.ModuleTree) -> list[str]:
    return tree.problems if any(str(root) not in tree.root_values for root in places.roots()) else []


def _store_folders(tree: discovery.ModuleTree) -> None:
    known = {module.name: module for module in Module.objects.all()}
    for found in tree.modules:
        module = known.pop(found.name, None) or Module(name=found.name, order=found.order)
        was = _fields(module, _FOUND_FIELDS)
        module.order, module.path, module.problem = found.order, str(found.path), found.problem
        if not found.problem:
            module.files, module.requires, module.file_values = found.fingerprint, found.requires, found.files
            module.schemas, module.repairs_drift = asdict(found.schemas), found.repairs_drift
            module.is_guarded, module.warnings = found.is_guarded, found.warnings
            module.file_flag, module.file_flag_source = found.flag, found.flag_file
        _save_if_changed(module, _FOUND_FIELDS, was)
    for module in known.values():
        was = _fields(module, _FOUND_FIELDS)
        if module.path and Path(module.path).parent in tree.unlisted_roots:
            module.problem = f"The folder {module.folder.parent} cannot be read."
        elif module.path:
            module.path = module.problem = ""
            Global.objects.update(something_vanished=True)
            registry.forget(module)
            operations.withdraw("the controller, as the module's folder is gone", target=module.target)
            Module.objects.filter(id=module.id).update(requested_with={}, operation=None, reason="Its folder is gone.")
        _save_if_changed(module, _FOUND_FIELDS, was)
    notices.replace(
        "module-folders",
        [
            *_conditions("The module tree has an error", tree.problems, "error"),
            *_conditions("A module is there twice", tree.warnings, "warning"),
            *_conditions("There is no module", tree.notes, "warning"),
            *_conditions("Some global hooks will not run", _idle_global_hooks(), "warning"),
        ],
    )


def _store_config(shared: Global, config: ConfigData) -> None:
    shared.something_vanished = shared.something_vanished or bool(set(shared.config_keys) - config.data.keys())
    shared.config_keys = sorted(config.data)
    _read_section(shared, config, {})
    modules, hook_flags = list(Module.objects.all()), shared.layers.document
    for module in modules:
        was = _fields(module, _CONFIG_FIELDS)
        _read_section(module, config, hook_flags)
        _save_if_changed(module, _CONFIG_FIELDS, was)
    unknown = [
        f"{key} (did you mean {meant}?)" if meant else key
        for key, meant in config.unknown_keys(module.key for module in modules)
    ]
    kept = " The last good values stay in force." if shared.config_is_known else ""
    errors = [shared.config_error + kept] if shared.config_error else []
    notices.replace(
        "config-map",
        [
            *_conditions("The global values have an error", errors, "error"),
            *_conditions(f"The ConfigMap {config.name} has keys that no module uses", unknown, "warning"),
        ],
    )
    feed.publish(places.TOPIC)


def read_section(scope: Scope, config: ConfigData, hook_flags: Tree) -> None:
    """All of a module's keys or none: enabling it with values that were not read would be neither state.

    A module that is not wanted needs no values, so nothing about them stands in the way of disabling it.
    """
    try:
        is_wanted, flags = True, {}
        if isinstance(scope, Module):
            flags = {"config_flag": config.flag(scope.key), "in_maintenance": config.in_maintenance(scope.key)}
            hook_flag = parse_flag(hook_flags.get(scope.key + ENABLED_SUFFIX))
            is_wanted = enabling.decide((scope.file_flag, ""), (hook_flag, ""), (flags["config_flag"], "")).value
        is_turned_off = flags.get("config_flag") is False
        section = _section(scope, config, is_checked=is_wanted, or_else=scope.config_values if is_turned_off else None)
    except Invalid as problem:
        scope.config_error = str(problem)
    else:
        scope.overridden = unapplied.with_changes(scope, section)
        vars(scope).update(flags, config_values=section, config_is_known=True, config_error="")


def _read_section(scope: Scope, config: ConfigData, hook_flags: Tree) -> None:
    earlier = scope.config_error
    read_section(scope, config, hook_flags)
    if scope.config_error not in ("", earlier):
        metrics.record(metrics.count(f"{metrics.ADDON}config_values_errors_total"))


def _section(scope: Scope, config: ConfigData, *, is_checked: bool, or_else: Tree | None) -> Tree:
    try:
        section = config.section(scope.key)
    except Invalid:
        if or_else is None:
            raise
        return or_else
    return scope.layers.with_config(section, config.source(scope.key)).config if is_checked else section


def _conditions(title: str, details: list[str], level: str) -> list[Condition]:
    return [Condition(title, "\n".join(details), level)] if details else []


def _fields(module: Module, names: tuple[str, ...]) -> str:
    return repr([getattr(module, name) for name in names])


def _save_if_changed(module: Module, names: tuple[str, ...], was: str) -> None:
    if module.id is None or _fields(module, names) != was:
        module.save(update_fields=None if module.id is None else names)
        feed.publish(places.TOPIC, module.target)
