"""Where an owner's hooks are, and how they are started."""

from dataclasses import replace
from pathlib import Path

from django.conf import settings

from modules_app.config import places
from modules_app.folders import files
from modules_app.hooks import declarations
from modules_app.hooks.config import Place
from modules_app.hooks.process import Script
from modules_app.models import Global, Hook, Module, Owner, ShellFolder
from modules_app.models.sources import stored_path
from project.clusters import access
from project.clusters.models import Cluster
from project.common.errors import Conflict, Invalid
from project.common.trees import digest
from project.processes.children import Permit

# `--config` and `enabled` only answer a question, and all modules wait for the second.
QUESTION_TIMEOUT = min(30.0, settings.HOOK_TIMEOUT)
# Each hook has a deadline of its own; this one bounds a step that runs many.
STEP_TIMEOUT = 10 * settings.HOOK_TIMEOUT + 60


def on_disk(owner: Owner) -> dict[str, Path]:
    if isinstance(owner, Module):
        if not owner.folder.is_dir():
            raise Invalid(f"The folder {owner.folder} is gone.")
        return files.module_hooks(owner.folder)
    if not (folder := places.global_folder() if isinstance(owner, Global) else places.shell_folder()):
        return {}
    if not folder.is_dir():
        raise Invalid(f"The hooks folder {folder} does not exist.")
    return files.global_hooks(folder) if isinstance(owner, Global) else files.shell_hooks(folder)


def version(path: Path, epoch: int) -> str:
    """A source's file is named for its content, and has other times on each machine."""
    return digest(stored if (stored := stored_path(path)) != str(path) else files.fingerprint([path]), epoch)


def environment(cluster: Cluster | None = None) -> dict[str, str]:
    return {**access.child_environment(places.CLUSTER, cluster), "TZ": settings.LOCAL_TIME_ZONE}


def for_file(hook: Hook, permit: Permit, timeout: float, cluster: Cluster | None = None) -> Script:
    path, name = hook.file, hook.file_name
    venv = Path(str(path).removesuffix(name), Path(name).parts[0], "hooks/venv") if hook.module_id else None
    cwd = path.parent if hook.owner == ShellFolder.target else None
    return Script(path, name, permit, timeout, environment(cluster), venv=venv, cwd=cwd, module=hook.owner_name)


def for_hook(hook: Hook, permit: Permit, timeout: float, cluster: Cluster | None = None) -> Script:
    script = for_file(hook, permit, timeout, cluster)
    if not hook.executable:
        return script
    return replace(declarations.for_sdk(script, _arguments(hook, script)), name=hook.name)


def _arguments(hook: Hook, script: Script) -> tuple[str, ...]:
    """In a build that is newer than what was loaded, the hook's number may be another hook's."""
    if not hook.file.is_file() or hook.loaded_from == version(hook.file, Global.current_epoch()):
        return tuple(hook.arguments)
    place = Place.MODULE if hook.module_id else Place.GLOBAL
    for declared in declarations.of(replace(script, timeout=QUESTION_TIMEOUT), place):
        if declared.name == hook.name:
            return declared.arguments
    raise Conflict(f"{hook.name} is no longer among the hooks of {hook.executable}.")
