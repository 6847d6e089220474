"""Loads a hook and calls it, in the same way for a real run and for a unit test."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from modules_app.sdk import objects
from modules_app.sdk.context import Context
from modules_app.sdk.declaration import Hook
from project.common.trees import Tree

MODULE_NAME = "__hook__"  # a hook's own name may be that of a standard module


@dataclass(frozen=True)
class Outputs:
    error: BaseException | None = None
    values_patch: list[Tree] = field(default_factory=list)
    config_patch: list[Tree] = field(default_factory=list)
    operations: list[Tree] = field(default_factory=list)
    metrics: list[Tree] = field(default_factory=list)
    binding_actions: list[Tree] = field(default_factory=list)
    admission: Tree | None = None
    conversion: Tree | None = None


def own_folders(path: Path) -> list[Path]:
    folder = path.absolute().parent
    candidates = (folder, folder / "lib", folder.parent / "lib")
    return [each for each in candidates if each != Path("/lib")]  # which lies next to the usual /hooks


def load(path: Path) -> Hook:
    """Changes the interpreter for good, since a hook may import more while it runs."""
    sys.dont_write_bytecode = True
    sys.path += map(str, own_folders(path))  # last, so that a neighbour named `secrets.py` breaks nothing
    module = sys.modules[MODULE_NAME] = ModuleType(MODULE_NAME)
    module.__file__ = str(path.absolute())
    exec(compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))
    found = list({id(value): value for value in vars(module).values() if isinstance(value, Hook)}.values())
    hooks = [hook for hook in found if hook.function.__module__ == MODULE_NAME] or found
    if not hooks:
        raise LookupError(f"{path.name} has no @hook function. Shared code belongs in `lib`, or in `_{path.name}`.")
    if len(hooks) > 1:
        raise LookupError(f"{path.name} has {len(hooks)} @hook functions. Give each a file of its own.")
    return hooks[0]


def call(hook: Hook, context: Context) -> Outputs:
    try:
        try:
            hook(context)
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
        admission, conversion = context.responses()
    except (Exception, SystemExit) as error:
        return Outputs(error, operations=list(filter(objects.survives_failure, context.objects.operations)))
    return Outputs(
        values_patch=context.values.patch,
        config_patch=context.config.patch,
        operations=context.objects.operations,
        metrics=context.metrics.operations,
        binding_actions=context.bindings.actions,
        admission=admission,
        conversion=conversion,
    )
