"""Loading and running the hooks of a module, or the global ones, inside a step."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db.models import F

from modules_app.folders import files
from modules_app.hooks import config as hook_config
from modules_app.hooks.process import Script
from modules_app.lifecycle import config_map, inputs, places
from modules_app.models import Global, Hook, Module
from modules_app.values import patches
from modules_app.values.names import ENABLED_SUFFIX, GLOBAL, parse_flag
from project.clusters import access
from project.common.errors import Invalid, Problem
from project.common.trees import Tree, changed_paths, digest
from project.live import feed
from project.operations.kinds import Done, Outcome, Skipped
from project.operations.run import Run
from project.storage.transactions import storable

# `--config` and `enabled` only answer a question, and all modules wait for the second.
QUESTION_TIMEOUT = min(30.0, settings.HOOK_TIMEOUT)
# Each hook has a deadline of its own; this one bounds a step that runs many.
STEP_TIMEOUT = 10 * settings.HOOK_TIMEOUT + 60
ASKING_CONFIG = "--config"

VALUES_PATCH = "VALUES_JSON_PATCH_PATH"
CONFIG_PATCH = "CONFIG_VALUES_JSON_PATCH_PATH"
KUBERNETES_PATCH = "KUBERNETES_PATCH_PATH"
METRICS = "METRICS_PATH"

Owner = Module | Global


def script(run: Run, path: Path, name: str, timeout: float, venv: Path | None = None) -> Script:
    return Script(path, name, run, timeout, access.child_environment(places.CLUSTER), run.log, venv)


def global_hook_files() -> dict[str, Path]:
    if not (folder := places.global_folder()):
        return {}
    if not folder.is_dir():
        raise Invalid(f"The global hooks folder {folder} does not exist.")
    top = folder / "hooks" if (folder / "hooks").is_dir() else folder
    return {str(path.relative_to(top)): path for path in files.hooks_in(top)}


def _hook_files(owner: Owner) -> dict[str, Path]:
    if isinstance(owner, Global):
        return global_hook_files()
    if not owner.folder.is_dir():
        raise Invalid(f"The folder {owner.folder} is gone.")
    return {str(path.relative_to(owner.folder.parent)): path for path in files.hooks_in(owner.folder / "hooks")}


def _script(run: Run, owner: Owner, hook: Hook, timeout: float) -> Script:
    venv = owner.folder / "hooks" / "venv" if isinstance(owner, Module) else None
    return script(run, Path(hook.path), hook.name, timeout, venv)


def _announce(owner: Owner) -> None:
    feed.publish(places.TOPIC, *([owner.target] if isinstance(owner, Module) else []))


def _version(path: Path, shared: Global) -> str:
    return digest(files.fingerprint([path]), shared.epoch)


def is_loaded(shared: Global) -> bool:
    """Whether the global hooks are known as they are on disk."""
    on_disk = {name: _version(path, shared) for name, path in global_hook_files().items()}
    return on_disk == dict(shared.hooks.values_list("name", "loaded_from"))


def load(run: Run, owner: Owner) -> list[Problem]:
    """Asks new and edited hooks for their configuration. One that fails keeps its last good one."""
    on_disk, shared = _hook_files(owner), Global.get()
    run.masker.learn_values(inputs.values(shared, owner))
    known = {hook.name: hook for hook in owner.hooks.all()}
    if gone := known.keys() - on_disk.keys():
        with run.writing():
            owner.hooks.filter(name__in=gone).delete()
            _announce(owner)
    problems = []
    for name, path in on_disk.items():
        hook = known.get(name) or Hook(module=owner if isinstance(owner, Module) else None, name=name)
        if hook.loaded_from == (version := _version(path, shared)):
            continue
        hook.path = str(path)
        try:
            with _recorded(run, owner, hook, ASKING_CONFIG):
                answer = _script(run, owner, hook, QUESTION_TIMEOUT).ask_config()
                bindings = hook_config.MODULE_BINDINGS if hook.module_id else hook_config.GLOBAL_BINDINGS
                hook.config, hook.loaded_from = hook_config.parse(answer, name, bindings), version
        except Problem as problem:
            problems.append(problem)
    return problems


def load_all(run: Run, owner: Owner) -> None:
    if problems := load(run, owner):
        raise problems[0]


def bound_to(owner: Owner, binding: str) -> list[Hook]:
    hooks = [hook for hook in owner.hooks.all() if binding in hook.config]
    return sorted(hooks, key=lambda hook: (hook.config[binding], hook.name))


def run_binding(run: Run, owner: Owner, binding: str) -> Outcome:
    """In order, stopping at the first that fails."""
    if not (hooks := bound_to(owner, binding)):
        return Skipped("No hook is bound to it.")
    for hook in hooks:
        run.log(f"$ {hook.name}")
        with _recorded(run, owner, hook, binding):
            _run_one(run, owner, hook, binding)
    owner.refresh_from_db()
    return Done(", ".join(Path(hook.name).name for hook in hooks))


@contextmanager
def _recorded(run: Run, owner: Owner, hook: Hook, binding: str) -> Iterator[None]:
    """Keeps the hook's error summary. Success clears only the error of the same binding."""
    problem = None
    try:
        yield
    except Problem as raised:
        problem = raised
    with run.writing() as now:
        if problem:
            hook.error, hook.failed_in = storable(run.masker.text(str(problem))), binding
            hook.failures, hook.failing_since = hook.failures + 1, hook.failing_since or now
        elif hook.failed_in == binding or hook.failed_in not in (ASKING_CONFIG, *hook.config):
            hook.error, hook.failed_in, hook.failures, hook.failing_since = "", "", 0, None
        if problem or binding != ASKING_CONFIG:
            hook.last_run_at, hook.last_operation = now, run.operation
        hook.save()
        _announce(owner)
    if problem:
        raise problem


def _run_one(run: Run, owner: Owner, hook: Hook, binding: str) -> None:
    owner.refresh_from_db()
    shared = Global.get()
    values = inputs.values(shared, owner)
    run.masker.learn_values(values)
    outputs = _script(run, owner, hook, settings.HOOK_TIMEOUT).exchange(
        {
            "BINDING_CONTEXT_PATH": hook_config.binding_context(hook.config, binding),
            "VALUES_PATH": values,
            "CONFIG_VALUES_PATH": inputs.config_values(shared, owner),
        },
        (VALUES_PATCH, CONFIG_PATCH, KUBERNETES_PATCH, METRICS),
    )

    def may_write(key: str) -> bool:
        return key == owner.key or (owner.key == GLOBAL and key.endswith(ENABLED_SUFFIX))

    values_source, config_source = f"The values patch of {hook.name}", f"The config patch of {hook.name}"
    values_patch = patches.parse(outputs[VALUES_PATCH], values_source, may_write)
    config_patch = patches.parse(outputs[CONFIG_PATCH], config_source, lambda key: key == owner.key)
    if outputs[KUBERNETES_PATCH].strip():
        raise Invalid(f"{hook.name} wrote to {KUBERNETES_PATCH}, which this version of Quarterdeck does not apply.")
    if outputs[METRICS].strip():
        run.log(f"What it wrote to {METRICS} is not published by this version of Quarterdeck.")
    if config_patch:
        _save_config(run, owner, config_patch, config_source)
    if values_patch:
        _keep_patch(run, owner, values_patch, values_source)


def _section(document: Tree, key: str, source: str) -> Tree:
    if not isinstance(section := document.get(key), dict):
        raise Invalid(f"{source} must leave /{key} a mapping.")
    return section


def _save_config(run: Run, owner: Owner, operations: list[Tree], source: str) -> None:
    def change(section: Tree) -> Tree:
        run.check()
        return _section(patches.apply({owner.key: section}, operations, source), owner.key, source)

    before, after = config_map.update_section(owner.key, change)
    run.masker.learn_values(after)
    with run.writing():
        owner.refresh_from_db()
        is_only_change = digest(owner.config_values) == digest(before)
        owner.config_values = after
        owner.save(update_fields=["config_values"])
        Global.objects.update(config_writes=F("config_writes") + 1)
        if isinstance(owner, Module) and is_only_change and inputs.CONFIG in owner.requested_with:
            owner.requested_with[inputs.CONFIG] = inputs.of_config(owner)  # the echo must not run it again
            owner.save(update_fields=["requested_with"])
    _log_changes(run, "Saved to the ConfigMap", {owner.key: before}, {owner.key: after})


def _keep_patch(run: Run, owner: Owner, operations: list[Tree], source: str) -> None:
    owner.refresh_from_db()
    before = owner.patched
    owner.patches = patches.extend(owner.patches, {**inputs.values(Global.get(), owner), **before}, operations, source)
    after = owner.patched
    _section(after, owner.key, source)
    if flags := [key for key, value in after.items() if key != owner.key and parse_flag(value) is None]:
        raise Invalid(f"{source} must set /{flags[0]} to true or false.")
    run.masker.learn_values(after)
    with run.writing():  # only the holder of the owner's lane writes its patches
        owner.save(update_fields=["patches"])
    _log_changes(run, "Changed values", before, after)


def _log_changes(run: Run, what: str, before: Tree, after: Tree) -> None:
    if paths := list(changed_paths(before, after)):
        run.log(f"{what}: {', '.join(paths)}")
