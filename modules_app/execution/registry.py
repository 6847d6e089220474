"""Keeps the hooks in the database equal to those on disk."""

import hashlib
from pathlib import Path

from modules_app.bindings import queues
from modules_app.execution import records, scripts
from modules_app.folders import files
from modules_app.hooks import config as hook_config
from modules_app.lifecycle import inputs
from modules_app.models import Global, Hook, Module, Owner, Scope
from modules_app.values import edited_hooks
from project.common.errors import Problem
from project.common.trees import digest
from project.operations.run import Run
from project.storage.transactions import storable

ASKING_CONFIG = "--config"


def _version(path: Path, epoch: int) -> str:
    return digest(files.fingerprint([path]), epoch)


def is_loaded(owner: Owner) -> bool:
    epoch = Global.current_epoch()
    versions = {name: _version(path, epoch) for name, path in scripts.on_disk(owner).items()}
    return versions == dict(owner.hooks.values_list("name", "loaded_from"))


def load(run: Run, owner: Owner) -> dict[Hook, Problem]:
    """Asks new and edited hooks for their configuration. One that fails keeps its last good one."""
    on_disk, shared = scripts.on_disk(owner), Global.get()
    if isinstance(owner, Scope):
        run.masker.learn_values(inputs.values(shared, owner))
    known = {hook.name: hook for hook in Hook.objects.filter(owner=owner.target)}
    if gone := known.keys() - on_disk.keys():
        with run.writing():
            forget(owner, gone)
    problems = {}
    for name, path in on_disk.items():
        module = owner if isinstance(owner, Module) else None
        hook = known.get(name) or Hook(owner=owner.target, module=module, name=name)
        if hook.loaded_from != (version := _version(path, shared.epoch)):
            hook.path = str(path)
            if problem := _ask(run, owner, hook, version):
                problems[hook] = problem
    return problems


def load_all(run: Run, owner: Owner) -> None:
    for problem in load(run, owner).values():
        raise problem


def forget(owner: Owner, names: set[str] | None = None) -> None:
    """With their bindings, their tasks and the values that they set. The caller is inside a transaction."""
    hooks = Hook.objects.filter(owner=owner.target)
    if not (hooks if names is None else hooks.filter(name__in=names)).delete()[0]:
        return
    if isinstance(owner, Scope):
        owner.refresh_from_db(fields=["patches"])
        owner.patches = [entry for entry in owner.patches if names and entry["by"]["hook"] not in names]
        owner.save(update_fields=["patches"])
    if isinstance(owner, Global):
        Global.objects.update(something_vanished=True)
    queues.bindings_changed()
    records.announce(owner.target)


def bound_to(owner: Owner, binding: str) -> list[Hook]:
    """In their order. `onStartup` hooks that have run already are left out."""
    hooks = [hook for hook in Hook.objects.filter(owner=owner.target) if binding in hook.config]
    if binding == hook_config.ON_STARTUP:
        epoch = Global.current_epoch()
        hooks = [hook for hook in hooks if hook.started_as != hook.incarnation(epoch)]
    return sorted(hooks, key=lambda hook: (hook.config[binding], hook.name))


def _ask(run: Run, owner: Owner, hook: Hook, version: str) -> Problem | None:
    problem, config, source = None, None, hook.file.read_bytes()
    try:
        answer = scripts.for_hook(hook, run, scripts.QUESTION_TIMEOUT).ask_config()
        config = hook_config.parse(answer, hook.name, owner.place)
    except Problem as raised:
        problem = raised
    with run.writing() as now:
        path = hook.path
        if hook.id:
            hook.refresh_from_db()  # one of its queues may have run it meanwhile
        hook.path = path
        if config:
            if hook.failed_in == ASKING_CONFIG or config != hook.config:
                hook.clear_error()
            hook.config, hook.loaded_from = config, version
            _note_content(owner, hook, source)
        else:
            records.note_failure(hook, ASKING_CONFIG, storable(run.masker.text(str(problem))), now, is_stuck=True)
        hook.save()
        records.announce(owner.target)
    return problem


def _note_content(owner: Owner, hook: Hook, source: bytes) -> None:
    earlier, hook.content = hook.content, hashlib.sha256(source).hexdigest()
    if earlier not in ("", hook.content) and isinstance(owner, Scope):
        owner.refresh_from_db(fields=["patches"])
        before, bindings = len(owner.patches), [name for name in hook.bound_to if hook.config[name] != []]
        owner.patches = edited_hooks.marked(owner.layers, hook.name, bindings, source).patches
        owner.save(update_fields=["patches"])
        if isinstance(owner, Global) and len(owner.patches) < before:
            Global.objects.update(something_vanished=True)
