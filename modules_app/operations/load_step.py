"""The converge's step that brings what the folders and the ConfigMap say into the database."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from django.conf import settings

from modules_app.config import config_map, inputs, journal, places, sections
from modules_app.folders import chart, discovery, files, openapi, oversights
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module, Phase, Scope
from modules_app.operations import steps
from modules_app.runner import registry, scripts
from modules_app.sources import loading
from modules_app.values.config import MAINTENANCE_SUFFIX, ConfigData, changed_keys
from modules_app.values.schemas import Schemas
from project.common.errors import Invalid
from project.common.trees import Tree
from project.live import feed, notices
from project.live.notices import Condition
from project.operations import steering
from project.operations.kinds import Done, Outcome, Repeat, Wait
from project.operations.models import Operation
from project.operations.planning import listed
from project.operations.run import Run

LOAD = "load"
SOURCE_RETRY_SECONDS = 15


def load(run: Run) -> Outcome:
    before = Global.get()
    return _load_all(run, before) if before.is_all_due else _load_edited(run, before)


def widen(run: Run, why: str) -> Repeat:
    """For a converge that began with the edited modules, and has found that they are not all."""
    with run.writing():
        Global.objects.update(is_all_due=True)
    return Repeat(LOAD, f"{why} So all modules are looked at.")


def _load_edited(run: Run, before: Global) -> Outcome:
    edited, config = list(Module.objects.due(before)), config_map.read()
    if not _are_files_as_stored(before, edited):
        return widen(run, "Files changed too.")
    with run.writing():
        shared = Global.get()
        modules = list(Module.objects.due(shared))
        if (shared.config_writes, modules) != (before.config_writes, edited):
            return Repeat(LOAD, "The ConfigMap changed meanwhile.")
        own = {module.key + suffix for module in modules for suffix in ("", MAINTENANCE_SUFFIX)}
        if not own.issuperset(changed_keys(journal.last_seen(), config.data)):  # the watch lags
            return widen(run, "Other keys changed too.")
        if shared.something_vanished or not config.data.keys() >= set(shared.config_keys):
            return widen(run, "Something is gone that may have enabled a module.")
        for module in modules:
            steps.change(module, **_read(module, config, shared.layers.document))
        Global.objects.update(config_keys=sorted(config.data))
    return Done(f"Only the keys of {listed(module.name for module in modules) or 'no module'} changed.")


def _are_files_as_stored(shared: Global, modules: list[Module]) -> bool:
    """An edit of the files is noticed only seconds later, and new settings must not run with half of it."""
    with suppress(Invalid, OSError):
        roots = {str(root): files.read_mapping(root / "values.yaml", "") for root in places.roots()}
        is_same = all(not it.problem and (it.source or chart.fingerprint(it.folder) == it.files) for it in modules)
        of_folders = {root: values for root, values in shared.root_values.items() if Path(root).is_absolute()}
        return is_same and roots == of_folders
    return False


def _load_all(run: Run, before: Global) -> Outcome:
    sources = loading.read(run)
    tree = discovery.discover(places.roots(), settings.UNNUMBERED_MODULES_ORDER, before.root_values, sources.roots)
    for root in sources.roots.keys() & tree.unlisted_roots:  # which does not mean that it has dropped its modules
        sources.missing[sources.roots[root]] = f"The files of {sources.roots[root]} in {root} cannot be read."
    tree.root_values |= {name: values for name, values in before.root_values.items() if name in sources.missing}
    schemas = _global_schemas(tree)
    with run.writing():  # first, so that modules are listed even while there is no cluster
        loading.store(sources)
        _store_folders(tree, sources)
    hook_files = scripts.on_disk(before)
    config = config_map.read()
    with run.writing():
        shared = Global.get()
        if shared.config_writes != before.config_writes:
            return Repeat(LOAD, "A hook wrote to the ConfigMap meanwhile.")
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
    for why in sources.missing.values():  # its modules may be enabled, which is a value of every other
        return Wait(f"No module runs until this is fixed: {why}", SOURCE_RETRY_SECONDS)
    # Going on without the global values, or with a root's missing, would roll out something that nobody wrote.
    never_read = tree.problems if any(str(root) not in tree.root_values for root in places.roots()) else []
    unknown = [*([] if shared.config_is_known else [shared.config_error]), *never_read]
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


def _store_folders(tree: discovery.ModuleTree, sources: loading.Installed) -> None:
    known = {module.name: module for module in Module.objects.all()}
    for found in tree.modules:
        steps.change(
            known.pop(found.name) if found.name in known else Module(name=found.name), **Module.fields_from(found)
        )
    for module in known.values():
        history = sources.histories.get(module.source)
        if module.source in sources.missing:
            steps.change(module, problem=sources.missing[module.source])
        elif history and (module.enabled or module.phase != Phase.DISABLED) and module.folder.is_dir():
            # It keeps the files of its last version, whose delete hooks are still to run.
            steps.change(module, dropped_by=f"{history[0].version} of {module.source}", problem="")
        elif module.path and Path(module.path).parent in tree.unlisted_roots:
            steps.change(module, problem=f"The folder {module.folder.parent} cannot be read.")
        elif module.path:
            Global.objects.update(something_vanished=True)
            registry.forget(module)
            steering.withdraw("the controller, as the module's folder is gone", *Operation.objects.on(module.target))
            reason = f"Its source {module.source} is gone, or lacks it." if module.source else "Its folder is gone."
            steps.change(
                module, path="", dropped_by="", problem="", requested_with={}, operation_id=None, reason=reason
            )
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
    vars(shared).update(_read(shared, config, {}), config_keys=sorted(config.data))
    modules = list(Module.objects.all())
    for module in modules:
        steps.change(module, **_read(module, config, shared.layers.document))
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


def _read(scope: Scope, config: ConfigData, from_hooks: Tree) -> dict[str, object]:
    fields = sections.read(scope, config, from_hooks)
    if fields["config_error"] not in ("", scope.config_error):
        metrics.record(metrics.count(f"{metrics.ADDON}config_values_errors_total"))
    return fields


def _conditions(title: str, details: list[str], level: str) -> list[Condition]:
    return [Condition(title, "\n".join(details), level)] if details else []
