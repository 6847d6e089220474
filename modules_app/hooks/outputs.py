"""Everything that a hook writes, read and checked before any of it is applied."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from modules_app.hooks import config as hook_config
from modules_app.hooks import metrics, object_patches
from modules_app.values import patches
from modules_app.values.names import ENABLED_SUFFIX, GLOBAL
from project.common.errors import Invalid
from project.common.trees import Tree

VALUES_PATCH = "VALUES_JSON_PATCH_PATH"
CONFIG_PATCH = "CONFIG_VALUES_JSON_PATCH_PATH"
KUBERNETES_PATCH = "KUBERNETES_PATCH_PATH"
METRICS = "METRICS_PATH"
BINDING_ACTIONS = "BINDING_ACTIONS_PATH"


@dataclass(frozen=True)
class BindingChange:
    family: str
    position: int
    binding: Tree | None  # None disables it


@dataclass(frozen=True)
class Outputs:
    values: list[Tree] = field(default_factory=list)
    config: list[Tree] = field(default_factory=list)
    objects: list[Tree] = field(default_factory=list)
    samples: list[metrics.Sample] = field(default_factory=list)
    bindings: list[BindingChange] = field(default_factory=list)


def variables(*, has_values: bool) -> tuple[str, ...]:
    return (*((VALUES_PATCH, CONFIG_PATCH) if has_values else ()), KUBERNETES_PATCH, METRICS, BINDING_ACTIONS)


def parse(written: Mapping[str, bytes], hook: str, config: Tree, key: str) -> Outputs:
    """`key` is the section of the values that the hook may change."""

    def may_write(top: str) -> bool:
        return top == key or (key == GLOBAL and top.endswith(ENABLED_SUFFIX))

    return Outputs(
        patches.parse(written.get(VALUES_PATCH, b""), f"The values patch of {hook}", may_write),
        patches.parse(written.get(CONFIG_PATCH, b""), f"The config patch of {hook}", key.__eq__),
        object_patches.parse(written.get(KUBERNETES_PATCH, b""), f"The Kubernetes operations of {hook}"),
        metrics.parse(written.get(METRICS, b""), f"The metrics of {hook}"),
        _binding_changes(written.get(BINDING_ACTIONS, b""), f"The binding actions of {hook}", config),
    )


def _binding_changes(data: bytes, source: str, config: Tree) -> list[BindingChange]:
    changes = []
    for action in patches.json_stream(data, source):
        is_sound = isinstance(action, dict) and isinstance(action.get("fields", {}), dict)
        if not is_sound or action.get("action") not in ("Disable", "Update"):
            raise Invalid(f"{source}: each must be an object whose `action` is Disable or Update.")
        named = [
            (family, position, binding)
            for family in (hook_config.KUBERNETES, hook_config.SCHEDULE)
            for position, binding in enumerate(config.get(family, []))
            if binding["name"] == action.get("name")
        ]
        if not named:
            raise Invalid(f"{source}: the hook has no binding named {action.get('name')!r}.")
        for family, position, binding in named:
            is_update = action["action"] == "Update"
            updated = hook_config.changed(family, binding, action.get("fields", {}), source) if is_update else None
            changes.append(BindingChange(family, position, updated))
    return changes
