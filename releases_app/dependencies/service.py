"""Dependency graphs from the mirrors: one for each namespace of dogus, and one for each cluster's releases."""

from dataclasses import dataclass
from functools import cached_property

from django.urls import reverse

from project.accounts import confinement, scopes
from project.accounts.roles import COMMAND_LINE, Actor
from project.clusters import access
from project.clusters.models import DEFAULT
from releases_app.dependencies import layout
from releases_app.dogus.desired.versions import DOGU
from releases_app.dogus.service import queries as dogus
from releases_app.guards import graph
from releases_app.guards.semver_ranges import SEMVER
from releases_app.releases.observed import neighbours

DOGUS, RELEASES = "dogu", "release"


@dataclass(frozen=True)
class Graph:
    kind: str
    cluster: str
    namespace: str  # empty for releases, which are named `namespace/name`
    nodes: list[graph.Node]

    @cached_property
    def drawing(self) -> layout.Drawing | None:
        return layout.draw(graph.linked(self.nodes))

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
