"""What the ConfigMap says about one module or the global section, as fields of its row."""

from typing import Any

from modules_app import desired
from modules_app.models import Module, Scope
from modules_app.values.config import ConfigData
from project.common.errors import Invalid
from project.common.trees import Tree, changed_leaves, digest


def read(scope: Scope, config: ConfigData, from_hooks: Tree) -> dict[str, Any]:
    """All of a module's keys or none: enabling it with values that were not read would be neither state.

    A module that is not wanted needs no values, so nothing about them stands in the way of disabling it.
    """
    try:
        is_wanted, flag, flags = True, None, {}
        if isinstance(scope, Module):
            flag = config.flag(scope.key)
            flags = {"config_flag": flag, "in_maintenance": config.in_maintenance(scope.key)}
            said = desired.flag_of(scope.key, in_file=scope.file_flag, file="", from_hooks=from_hooks, in_config=flag)
            is_wanted = said.value
        section = _section(scope, config, is_checked=is_wanted, or_else=scope.config_values if flag is False else None)
    except Invalid as problem:
        return {"config_error": str(problem)}
    overridden = _with_changes(scope, section)
    return {**flags, "config_values": section, "config_is_known": True, "config_error": "", "overridden": overridden}


def _section(scope: Scope, config: ConfigData, *, is_checked: bool, or_else: Tree | None) -> Tree:
    try:
        section = config.section(scope.key)
    except Invalid:
        if or_else is None:
            raise
        return or_else
    return scope.layers.with_config(section, config.source(scope.key)).config if is_checked else section


def _with_changes(scope: Scope, section: Tree) -> list[Tree]:
    """For `overridden`. A hook that has always replaced a setting is no news, but one that undoes an edit is."""
    known = {tuple(each["path"]) for each in scope.overridden}
    changed = changed_leaves(scope.config_values, section) if scope.config_is_known else ()
    return [*scope.overridden, *({"path": list(path), "hook": ""} for path, _ in changed if path not in known)]


def differs(scope: Scope, config: ConfigData) -> bool:
    """From what the row holds."""
    try:
        if isinstance(scope, Module):
            flags = config.flag(scope.key), config.in_maintenance(scope.key)
            if flags != (scope.config_flag, scope.in_maintenance):
                return True
            if not scope.enabled:
                return False
        return digest(config.section(scope.key)) != digest(scope.config_values)
    except Invalid:
        return not scope.config_error
