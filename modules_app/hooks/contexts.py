"""The content of `BINDING_CONTEXT_PATH`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from modules_app.hooks import config as hook_config
from project.common.trees import Tree

SYNCHRONIZATION = "Synchronization"
EVENT = "Event"
SCHEDULE = "Schedule"

_V0_WORDS = {event: word for word, event in hook_config.V0_EVENTS.items()}

# The entries of the hook's `kubernetes` binding at this position.
Snapshots = Callable[[int], list[Tree]]


@dataclass(frozen=True)
class Cause:
    type: str
    binding: Tree
    position: int
    event: Tree  # for a watch event: `watchEvent`, `kind`, `namespace`, `name` and `entry`


def positions(config: Tree, names: Iterable[str]) -> dict[str, int]:
    """Of bindings that share a name, the last one counts."""
    known = {binding["name"]: index for index, binding in enumerate(config.get(hook_config.KUBERNETES, []))}
    return {name: known[name] for name in names if name in known}


def named_snapshots(config: Tree, names: Iterable[str], read: Snapshots) -> Tree:
    return {name: read(position) for name, position in positions(config, names).items()}


def with_snapshots(config: Tree, binding: Tree, read: Snapshots) -> Tree:
    """The `snapshots` key of an item, if its binding asks for any."""
    names = hook_config.snapshot_names(config, binding)
    return {"snapshots": named_snapshots(config, names, read)} if names else {}


def for_lifecycle(config: Tree, binding: str, read: Snapshots) -> list[Tree]:
    if binding == hook_config.ON_STARTUP or config["configVersion"] == "v0":
        return [{"binding": binding}]
    names = [each["name"] for each in config.get(hook_config.KUBERNETES, [])]
    return [{"binding": binding, "snapshots": named_snapshots(config, names, read)}]


def for_causes(config: Tree, causes: Sequence[Cause], read: Snapshots) -> list[Tree]:
    """Of neighbours in one group only the last is kept, since they would all say the same."""
    groups = [cause.binding["group"] for cause in causes]
    kept = (
        cause
        for cause, group, later in zip(causes, groups, [*groups[1:], ""], strict=True)
        if group != later or not group
    )
    return [_v0_item(cause) if config["configVersion"] == "v0" else _item(config, cause, read) for cause in kept]


def _item(config: Tree, cause: Cause, read: Snapshots) -> Tree:
    item = {"binding": cause.binding["name"], "type": cause.type, **with_snapshots(config, cause.binding, read)}
    if group := cause.binding["group"]:
        return {**item, "type": "Group", "groupName": group}
    if cause.type == SYNCHRONIZATION:
        return {**item, "objects": read(cause.position)}
    return {**item, "watchEvent": cause.event["watchEvent"], **cause.event["entry"]} if cause.type == EVENT else item


def _v0_item(cause: Cause) -> Tree:
    if cause.type != EVENT:
        return {"binding": cause.binding["name"]}
    return {
        "binding": cause.binding["name"],
        "resourceEvent": _V0_WORDS[cause.event["watchEvent"]],
        **{f"resource{field.capitalize()}": cause.event[field] for field in ("namespace", "kind", "name")},
    }
