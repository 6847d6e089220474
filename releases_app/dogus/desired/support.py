"""Support mode: the dogu's container idles with its volumes mounted, so that a person can repair it."""

from project.common.trees import Tree, mappings_at

_MARK = {"name": "SUPPORT_MODE", "value": "true"}
_DROPPED = ("args", "livenessProbe", "readinessProbe", "startupProbe")


def containers(deployment: Tree | None) -> list[Tree]:
    return mappings_at(deployment, "spec", "template", "spec", "containers")


def is_on(deployment: Tree | None) -> bool:
    return any(_MARK in mappings_at(container, "env") for container in containers(deployment))


def idling(normal: list[Tree]) -> list[Tree]:
    own, *others = normal
    kept = {key: value for key, value in own.items() if key not in _DROPPED}
    command = ["sh", "-c", "trap exit TERM; while :; do sleep 3600 & wait; done"]
    return [{**kept, "command": command, "env": [*mappings_at(own, "env"), _MARK]}, *others]
