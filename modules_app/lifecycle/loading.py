"""Brings what the folders and the ConfigMap say into the database."""

from pathlib import Path

from django.conf import settings

from modules_app.folders import discovery, files
from modules_app.lifecycle import config_map, hook_runs, places
from modules_app.models import Global, Module, Scope
from modules_app.values.config import ConfigData
from project.common.errors import Invalid
from project.live import feed, notices
from project.live.notices import Condition
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Repeat, Wait
from project.operations.run import Run

_FOUND_FIELDS = ("order", "path", "files", "requires", "problem", "file_values", "file_flag", "file_flag_source")
_CONFIG_FIELDS = ("config_values", "config_is_known", "config_error", "config_flag", "in_maintenance")


def load(run: Run) -> Outcome:
    before = Global.get()
    tree = discovery.discover(places.roots(), settings.UNNUMBERED_MODULES_ORDER, before.root_values)
    with run.writing():  # first, so that modules are listed even while there is no cluster
        _store_folders(tree)
    hook_files = hook_runs.global_hook_files()
    config = config_map.read()
    with run.writing():
        shared = Global.get()
        if shared.config_writes != before.config_writes:
            return Repeat(run.step.name, "A hook wrote to the ConfigMap meanwhile.")
        shared.root_values, shared.file_values = tree.root_values, tree.global_values
        shared.hook_files = files.fingerprint(hook_files.values()) if hook_files else ""
        if not hook_files:
            shared.hooks.delete()
            shared.patches = []
        _store_config(shared, config)
    # Going on without the global values, or with a root's missing, would roll out something that nobody wrote.
    if unknown := [*([] if shared.config_is_known else [shared.config_error]), *_never_read(tree)]:
        return Wait(f"No module runs until this is fixed: {unknown[0]}")
    return Done(f"{len(tree.modules)} module{'' if len(tree.modules) == 1 else 's'}.")


def _never_read(tree: discovery.ModuleTree) -> list[str]:
    return tree.problems if any(str(root) not in tree.root_values for root in places.roots()) else []


def _store_folders(tree: discovery.ModuleTree) -> None:
    known = {module.name: module for module in Module.objects.all()}
    for found in tree.modules:
        module = known.pop(found.name, None) or Module(name=found.name, order=found.order)
        was = _fields(module, _FOUND_FIELDS)
        module.order, module.path, module.problem = found.order, str(found.path), found.problem
        if not found.problem:
            module.files, module.requires, module.file_values = found.fingerprint, found.requires, found.values
            module.file_flag, module.file_flag_source = found.flag, found.flag_file
        _save_if_changed(module, _FOUND_FIELDS, was)
    for module in known.values():
        was = _fields(module, _FOUND_FIELDS)
        if module.path and Path(module.path).parent in tree.unlisted_roots:
            module.problem = f"The folder {module.folder.parent} cannot be read."
        elif module.path:
            module.path = module.problem = ""
            operations.withdraw("the controller, as the module's folder is gone", target=module.target)
            Module.objects.filter(id=module.id).update(requested_with={}, operation=None)
        _save_if_changed(module, _FOUND_FIELDS, was)
    notices.replace(
        "module-folders",
        [
            *_conditions("The module tree has an error", tree.problems, "error"),
            *_conditions("A module is there twice", tree.warnings, "warning"),
        ],
    )


def _store_config(shared: Global, config: ConfigData) -> None:
    shared.keys_vanished = shared.keys_vanished or bool(set(shared.config_keys) - config.data.keys())
    shared.config_keys = sorted(config.data)
    _read_section(shared, config)
    shared.save()
    modules = list(Module.objects.all())
    for module in modules:
        was = _fields(module, _CONFIG_FIELDS)
        _read_section(module, config)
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


def _read_section(scope: Scope, config: ConfigData) -> None:
    """All of a module's keys or none: enabling it with values that were not read would be neither state."""
    try:
        section = config.section(scope.key)
        if isinstance(scope, Module):
            scope.config_flag, scope.in_maintenance = config.flag(scope.key), config.in_maintenance(scope.key)
    except Invalid as problem:
        scope.config_error = str(problem)
    else:
        scope.config_values, scope.config_is_known, scope.config_error = section, True, ""


def _conditions(title: str, details: list[str], level: str) -> list[Condition]:
    return [Condition(title, "\n".join(details), level)] if details else []


def _fields(module: Module, names: tuple[str, ...]) -> str:
    return repr([getattr(module, name) for name in names])


def _save_if_changed(module: Module, names: tuple[str, ...], was: str) -> None:
    if module.id is None or _fields(module, names) != was:
        module.save(update_fields=None if module.id is None else names)
        feed.publish(places.TOPIC, module.target)
