"""Who needs whom, and which of those needs are not met."""

from collections.abc import Mapping
from dataclasses import dataclass

from releases_app.guards.premises import App, Need, Versions, violation

_HEALTH = {True: "healthy", False: "unhealthy", None: "unknown"}


@dataclass(frozen=True)
class Edge:
    name: str  # of what is needed
    constraint: str
    optional: bool
    state: str  # met, violated, or absent for an optional one that is not installed
    detail: str


@dataclass(frozen=True)
class Node:
    name: str
    version: str
    state: str  # healthy, unhealthy or unknown; if it is not installed, missing or (needed by none) absent
    reason: str = ""
    needs: tuple[Edge, ...] = ()

    @property
    def is_installed(self) -> bool:
        return self.state not in ("missing", "absent")


@dataclass(frozen=True)
class Relations:
    """One node's edges, each with the node at its other end."""

    needs: list[tuple[Edge, Node]]
    needed_by: list[tuple[Edge, Node]]


def of(apps: Mapping[str, App], versions: Versions) -> list[Node]:
    """Every app, and whatever one of them needs in vain, by name."""
    nodes = {}
    for name, app in apps.items():
        edges = tuple(_edge(app, need, apps.get(need.name), versions) for need in dict.fromkeys(app.needs))
        nodes[name] = Node(name, app.version, _HEALTH[app.healthy], app.health_reason, edges)
    needs = (need for app in apps.values() for need in app.needs if need.name not in apps)
    for need in sorted(needs, key=lambda need: not need.optional):  # a mandatory need has the last word
        nodes[need.name] = Node(need.name, "", "absent" if need.optional else "missing", "It is not installed.")
    return [nodes[name] for name in sorted(nodes)]


def linked(nodes: list[Node]) -> list[Node]:
    needed = {edge.name for node in nodes for edge in node.needs}
    return [node for node in nodes if node.needs or node.name in needed]


def relations(name: str, nodes: list[Node]) -> Relations:
    named = {node.name: node for node in nodes}
    needs = [(edge, named[edge.name]) for edge in named[name].needs] if name in named else []
    return Relations(needs, [(edge, node) for node in nodes for edge in node.needs if edge.name == name])


def _edge(holder: App, need: Need, found: App | None, versions: Versions) -> Edge:
    detail = violation(holder, need, found, versions)
    state = "violated" if detail else "met" if found else "absent"
    return Edge(need.name, need.constraint, need.optional, state, detail)
