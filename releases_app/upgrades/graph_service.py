"""Dependency graphs from the mirrors: one for each namespace of dogus, and one for each cluster's releases."""

from dataclasses import dataclass
from functools import cached_property

from django.urls import reverse

from project.accounts import scopes
from project.accounts.roles import COMMAND_LINE, Actor
from project.clusters import access, confinement
from project.clusters.models import DEFAULT
from releases_app.dogus import queries as dogus
from releases_app.dogus.versions import DOGU
from releases_app.upgrades import graph, graph_layout, neighbours
from releases_app.upgrades.semver_ranges import SEMVER

DOGUS, RELEASES = "dogu", "release"


@dataclass(frozen=True)
class Graph:
    kind: str
    cluster: str
    namespace: str  # empty for releases, which are named `namespace/name`
    nodes: list[graph.Node]

    @cached_property
    def drawing(self) -> graph_layout.Drawing | None:
        return graph_layout.draw(graph.linked(self.nodes))

    @property
    def is_too_large(self) -> bool:
        return not self.drawing and any(node.needs for node in self.nodes)

    @property
    def violations(self) -> int:
        return sum(edge.state == "violated" for node in self.nodes for edge in node.needs)

    def place_of(self, name: str) -> tuple[str, str]:
        """The namespace and the name of what a node or an edge names."""
        namespace, _, name = name.rpartition("/")
        return namespace or self.namespace, name

    def url_of(self, node: graph.Node) -> str:
        if not node.is_installed:
            return ""
        place = self.place_of(node.name)
        return reverse("dogu", args=place) if self.kind == DOGUS else reverse("release", args=[self.cluster, *place])


def graphs(*, kind: str = "", cluster: str = "", actor: Actor = COMMAND_LINE) -> list[Graph]:
    if cluster and not actor.reaches_into(cluster):
        return []
    clusters = [access.get(cluster).name] if cluster else [each.name for each in access.seen_by(actor)]
    found = []
    if kind in ("", DOGUS) and DEFAULT in clusters:
        apps = dogus.apps_by_namespace(scopes.narrow(dogus.search(), actor, cluster=None))
        found += [Graph(DOGUS, DEFAULT, namespace, graph.of(each, DOGU)) for namespace, each in apps.items()]
    if kind in ("", RELEASES):
        with confinement.reading(actor):
            found += [Graph(RELEASES, name, "", graph.of(neighbours.of_cluster(name), SEMVER)) for name in clusters]
    return [each for each in found if each.nodes]
