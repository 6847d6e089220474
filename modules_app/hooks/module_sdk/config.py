"""The answer to `hook config`, translated into what each of its hooks would answer to `--config`."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from modules_app.hooks import config as hook_config
from modules_app.hooks.config import KUBERNETES, SCHEDULE, Place
from modules_app.hooks.module_sdk import output
from modules_app.values.patches import json_stream
from project.common.errors import Invalid
from project.common.trees import Tree, at

LIST, CONFIG, READY, CHECK = (("hook", verb) for verb in ("list", "config", "ready", "check"))
MAX_HOOKS = 1000

# The SDK reads only snapshots, and joins those of all items of a context. One group gives it each snapshot once.
_GROUP = "main"
_NO_BINDING = {"configVersion": "v1"}
_READINESS_SCHEDULE = {"name": "readiness", "crontab": "*/15 * * * * *"}
_ORDERS = {
    Place.MODULE: {name: name for name in Place.MODULE.value},
    Place.GLOBAL: {
        hook_config.ON_STARTUP: hook_config.ON_STARTUP,
        hook_config.BEFORE_HELM: hook_config.BEFORE_ALL,
        hook_config.AFTER_HELM: hook_config.AFTER_ALL,
    },
}
_SAME_IN_A_WATCH = (
    *("name", "apiVersion", "kind", "nameSelector", "namespace", "labelSelector", "fieldSelector", "jqFilter"),
    *("executeHookOnSynchronization", "waitForSynchronization", "keepFullObjectsInMemory", "allowFailure"),
    *("resynchronizationPeriod", "includeSnapshotsFrom", "queue"),
)


@dataclass(frozen=True)
class Declared:
    """One hook of a file. An ordinary hook is its file's only one, and takes no arguments."""

    name: str
    config: Tree
    arguments: tuple[str, ...] = ()


def parse(printed: bytes, executable: str, place: Place) -> list[Declared]:
    """A name leaves the hook's number out, so that its values and history survive a build that adds another hook."""
    source = f"The answer of {executable} to `hook config`"
    answer, found = _versioned(printed, source), list[tuple[str, Tree, tuple[str, ...]]]()
    if (readiness := answer.get("readiness")) is not None:
        config = _translated(readiness, f"{source}, readiness", place, is_readiness=True)
        found.append(("readiness", config, READY))
    if answer.get("has_settings_check") and place is Place.MODULE:
        found.append(("settings-check", dict(_NO_BINDING), CHECK))
    if len(hooks := _mappings(answer, "hooks", source)) > MAX_HOOKS:
        raise Invalid(f"{source} has more than {MAX_HOOKS:,} hooks.")
    for index, written in enumerate(hooks):
        name = at(written, "metadata", "name") or str(index)
        if not isinstance(name, str) or not name.isprintable() or len(name) > 200:
            raise Invalid(f"{source}, hook {index}: `metadata.name` must be a short text.")
        found.append((name, _translated(written, f"{source}, hook {name}", place), ("hook", "run", str(index))))
    if not found:
        raise Invalid(f"{source} names no hook.")
    declared, seen = [], Counter[str]()
    for name, config, arguments in found:
        seen[name] += 1
        suffix = f":{seen[name]}" if seen[name] > 1 else ""
        declared.append(Declared(f"{executable}:{name}{suffix}", config, arguments))
    return declared


def require_one_readiness_hook(hooks: list[Declared]) -> None:
    if len(names := [hook.name for hook in hooks if hook.arguments == READY]) > 1:
        raise Invalid(f"There can be only one readiness hook, but there are {' and '.join(sorted(names))}.")


def _versioned(printed: bytes, source: str) -> Tree:
    """Older SDKs print just the list of hooks. The log shares their stdout."""
    answer = next((each for each in json_stream(printed, source) if not output.is_log_entry(each)), None)
    if isinstance(answer, list):
        return {"hooks": answer}
    if not isinstance(answer, dict):
        raise Invalid(f"{source} must be a JSON object or list.")
    if answer.get("version") != "v1":
        raise Invalid(f"{source}: `version` must be v1, not {str(answer.get('version'))[:40]}.")
    return answer


def _translated(written: Any, source: str, place: Place, *, is_readiness: bool = False) -> Tree:
    """As in addon-operator, unknown fields are passed over, and so is `allowFailure` outside a `kubernetes` binding."""
    if not isinstance(written, dict):
        raise Invalid(f"{source} must be an object.")
    schedules = _mappings(written, SCHEDULE, source) or [_READINESS_SCHEDULE] * is_readiness
    # A readiness hook that fails is not retried, since that would hold up its module's queue.
    fixed = {"group": _GROUP, "allowFailure": is_readiness}
    fields = {
        **{ours: written.get(theirs) for theirs, ours in _ORDERS[place].items()},
        SCHEDULE: [_picked(each, "name", "crontab", "queue") | fixed for each in schedules],
        KUBERNETES: [_watch(each, source) for each in _mappings(written, KUBERNETES, source)],
        "settings": _settings(written.get("settings"), source),
    }
    given = {name: value for name, value in fields.items() if value not in (None, [])}
    return hook_config.normalized({**_NO_BINDING, **given}, source, place)


def _watch(written: Tree, source: str) -> Tree:
    if not isinstance(on_events := written.get("executeHookOnEvent"), bool | None):
        raise Invalid(f"{source}: `executeHookOnEvent` must be true or false.")
    events: Tree = {"executeHookOnEvent": []} if on_events is False else {}
    return {"keepFullObjectsInMemory": False, **_picked(written, *_SAME_IN_A_WATCH), **events, "group": _GROUP}


def _settings(written: Any, source: str) -> Tree | None:
    if written is None:
        return None
    if not isinstance(written, dict) or not isinstance(interval := written.get("executionMinInterval", 0), int):
        raise Invalid(f"{source}: `settings.executionMinInterval` must be a number of nanoseconds.")
    return {"executionMinInterval": f"{interval}ns", "executionBurst": written.get("executionBurst", 0)}


def _mappings(written: Tree, field: str, source: str) -> list[Tree]:
    found = written.get(field) or []
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise Invalid(f"{source}: `{field}` must be a list of objects.")
    return found


def _picked(written: Tree, *fields: str) -> Tree:
    return {field: written[field] for field in fields if written.get(field) is not None}
