"""Keeps the hooks in the database equal to those on disk."""

import hashlib
from pathlib import Path

from django.db.models import Q, QuerySet

from modules_app.config import inputs
from modules_app.hooks import config as hook_config
from modules_app.hooks import declarations
from modules_app.hooks.module_sdk import config as sdk_config
from modules_app.hooks.module_sdk.config import Declared
from modules_app.models import Global, Hook, Module, Owner, Scope
from modules_app.models.sources import stored_path
from modules_app.runner import queues, records, scripts
from modules_app.values import edited_hooks
from project.common.errors import Problem
from project.operations.run import Run
from project.storage.transactions import storable

ASKING_CONFIG = "--config"


def is_loaded(owner: Owner) -> bool:
    epoch = Global.current_epoch()
    versions = {(name, scripts.version(path, epoch)) for name, path in scripts.on_disk(owner).items()}
    return versions == {(hook.file_name, hook.loaded_from) for hook in Hook.objects.filter(owner=owner.target)}


def load(run: Run, owner: Owner) -> dict[Hook, Problem]:
    """Asks new and edited files for their hooks. One that fails keeps its last good ones."""
    on_disk, shared = scripts.on_disk(owner), Global.get()
    if isinstance(owner, Scope):
        run.masker.learn_values(inputs.values(shared, owner))
    known = list(Hook.objects.filter(owner=owner.target))
    if gone := {hook.name for hook in known if hook.file_name not in on_disk}:
        with run.writing():
            forget(owner, gone)
    loaded, problems = {(hook.file_name, hook.loaded_from) for hook in known}, {}
    for name, path in on_disk.items():
        if (name, version := scripts.version(path, shared.epoch)) not in loaded:
            try:
                _ask(run, owner, name, path, version)
            except Problem as problem:
                problems[_note_failure(run, owner, name, path, problem)] = problem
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


def unsaved(owner: Owner, name: str, path: Path) -> Hook:
    return Hook(
        owner=owner.target, module=owner if isinstance(owner, Module) else None, name=name, path=stored_path(path)
    )


def _of_file(owner: Owner, name: str) -> QuerySet[Hook]:
    return Hook.objects.filter(Q(executable=name) | Q(executable="", name=name), owner=owner.target)


def _ask(run: Run, owner: Owner, name: str, path: Path, version: str) -> None:
    source = path.read_bytes()
    content = hashlib.sha256(source).hexdigest()
    script = scripts.for_file(unsaved(owner, name, path), run, scripts.QUESTION_TIMEOUT)
    declared = declarations.of(script, owner.place)
    with run.writing():
        others = Hook.objects.filter(owner=owner.target).exclude(executable__in=("", name))
        sdk_config.require_one_readiness_hook(
            [*(Declared(hook.name, hook.config, tuple(hook.arguments)) for hook in others), *declared]
        )
        known = {hook.name: hook for hook in _of_file(owner, name)}  # as they are now, since their queues went on
        if gone := known.keys() - {each.name for each in declared}:
            forget(owner, gone)
        for each in declared:
            hook = known.get(each.name) or unsaved(owner, each.name, path)
            if hook.failed_in == ASKING_CONFIG or each.config != hook.config:
                hook.clear_error()
            hook.path, hook.config, hook.loaded_from = stored_path(path), each.config, version
            hook.executable, hook.arguments = name if each.arguments else "", list(each.arguments)
            _note_content(owner, hook, source, content)
            hook.save()
        records.announce(owner.target)


def _note_failure(run: Run, owner: Owner, name: str, path: Path, problem: Problem) -> Hook:
    """On the first of the file's hooks, so that it shows once."""
    with run.writing() as now:
        _of_file(owner, name).update(path=stored_path(path))
        hook = _of_file(owner, name).first() or unsaved(owner, name, path)
        records.note_failure(hook, ASKING_CONFIG, storable(run.masker.text(str(problem))), now, is_stuck=True)
        hook.save()
        records.announce(owner.target)
    return hook


def _note_content(owner: Owner, hook: Hook, source: bytes, content: str) -> None:
    earlier, hook.content = hook.content, content
    if earlier not in ("", hook.content) and isinstance(owner, Scope):
        owner.refresh_from_db(fields=["patches"])
        before, bindings = len(owner.patches), [name for name in hook.bound_to if hook.config[name] != []]
        owner.patches = edited_hooks.marked(owner.layers, hook.name, bindings, source).patches
        owner.save(update_fields=["patches"])
        if isinstance(owner, Global) and len(owner.patches) < before:
            Global.objects.update(something_vanished=True)
