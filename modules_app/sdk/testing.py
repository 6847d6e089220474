"""Runs a hook in a unit test: in this process, with no cluster and no Django."""

import copy
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import jsonpatch

from modules_app.sdk import execution
from modules_app.sdk.context import Context
from modules_app.sdk.declaration import Hook
from modules_app.sdk.events import Entry, Event, Snapshots
from project.common.trees import Tree


@dataclass(frozen=True, kw_only=True)
class Result(execution.Outputs):
    """What would take effect. After an error that is only the status patches."""

    values: Tree
    config: Tree


def run(
    hook: Hook | Path | str,
    *,
    values: Tree | None = None,
    config: Tree | None = None,
    snapshots: Mapping[str, Sequence[Entry | Tree]] | None = None,
    events: Sequence[Event] = (),
) -> Result:
    """`hook` is a hook or its file. A snapshot holds objects or entries, and is empty unless given."""
    values, config = values or {}, config or {}
    with ExitStack() as stack:
        if not isinstance(hook, Hook):
            hook = stack.enter_context(_loaded(Path(hook)))
        inputs = copy.deepcopy((events, _snapshots(hook, snapshots or {}, events), values, config))
        outputs = execution.call(hook, Context(hook.config, *inputs))
    return Result(
        **vars(outputs),
        values=jsonpatch.apply_patch(values, copy.deepcopy(outputs.values_patch)),
        config=jsonpatch.apply_patch(config, copy.deepcopy(outputs.config_patch)),
    )


def _snapshots(hook: Hook, given: Mapping[str, Sequence[Entry | Tree]], events: Sequence[Event]) -> Snapshots:
    watches = [entry["name"] for entry in hook.config.get("kubernetes", ())]
    if unknown := given.keys() - set(watches):
        raise ValueError(f"The hook has no Kubernetes binding named `{min(unknown)}`.")
    if events and all(event.binding == "onStartup" for event in events):  # it comes before any watch
        return Snapshots()
    return Snapshots({name: [e if isinstance(e, Entry) else Entry(e) for e in given.get(name, ())] for name in watches})


@contextmanager
def _loaded(path: Path) -> Iterator[Hook]:
    """Forgets the hook's own modules afterwards, since another hook's `lib` may use the same names."""
    search_path, no_bytecode, known = list(sys.path), sys.dont_write_bytecode, set(sys.modules)
    folders = [str(folder) for folder in execution.own_folders(path)]
    inside = tuple(folder + os.sep for folder in folders)
    try:
        yield execution.load(path)
    finally:
        own = [name for name in sys.modules.keys() - known if _place(sys.modules[name]).startswith(inside)]
        for name in own:
            del sys.modules[name]
        for folder in [folder for folder in sys.path_importer_cache if (folder + os.sep).startswith(inside)]:
            del sys.path_importer_cache[folder]
        sys.path[:], sys.dont_write_bytecode = search_path, no_bytecode


def _place(module: object) -> str:
    return str(getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), ""))
