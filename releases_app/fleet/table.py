"""The table of releases by clusters. It reads only the mirror, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q, QuerySet

from project.accounts import scopes
from project.accounts.roles import Actor
from project.clusters import access
from project.clusters.labels import pairs_in
from project.clusters.models import Cluster
from releases_app.charts import ordering
from releases_app.fleet import oddities
from releases_app.releases.models import Release
from releases_app.releases.service import queries
from releases_app.stacks.models import Member
from releases_app.stacks.observed.sync import OUT_OF_SYNC, Sync, judge, of_rows, rolling

Name = tuple[str, str]  # a namespace, and a release's name in it


@dataclass(frozen=True)
class Cell:
    cluster: str
    stale: bool  # the release is only what was last seen; without one, it is not known whether there is one
    release: Release | None = None
    sync: Sync | None = None  # None outside a stack. Without a release, it means that the stack declares one
    has_other_version: bool = False
    oddities: Sequence[str] = ()

    @property
    def address(self) -> str:
        return f"{self.cluster}/{self.release.namespace}/{self.release.name}" if self.release else ""


@dataclass(frozen=True)
class Row:
    namespace: str
    name: str
    chart: str  # and the version that most of its cells have
    version: str
    cells: list[Cell]  # one for each cluster

    @property
    def installed(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.release]

    @property
    def missing(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.sync and not cell.release]

    @property
    def odd_cells(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.oddities]

    @property
    def is_odd(self) -> bool:
        return bool(self.odd_cells)

    @property
    def promotable_version(self) -> str:
        """The newest of its usual chart that is deployed somewhere. A module would undo a promotion."""
        of_chart = (cell.release for cell in self.cells if cell.release and cell.release.chart == self.chart)
        releases = (release for release in of_chart if not release.module)
        deployed = (release.chart_version for release in releases if release.shown_status == "deployed")
        return next(iter(ordering.newest_first(deployed)), "")


class Table:
    """`labels` chooses the columns, and the rest the rows."""

    def __init__(self, actor: Actor, *, labels: str = "", namespace: str = "", q: str = "", odd: bool = False) -> None:
        self._actor, wanted = actor, set(pairs_in(labels))
        self.reached = [cluster for cluster in access.every() if actor.reaches_into(cluster.name)]
        self.clusters = [cluster for cluster in self.reached if wanted <= cluster.all_labels.items()]
        found = queries.search_for(actor, None, namespace=namespace, q=q).filter(cluster__in=self.clusters)
        lacking = self._lacking(namespace, q)
        names = (each.order_by().values_list("namespace", "name").distinct() for each in (found, lacking))
        self.names: list[Name] = sorted({name for each in names for name in each})
        if odd:
            self.names = [(row.namespace, row.name) for row in self.rows(self.names) if row.is_odd]

    def rows(self, names: Sequence[Name]) -> list[Row]:
        releases, by_name = self._releases(names), defaultdict[Name, dict[str, Release]](dict)
        for release in releases:
            by_name[release.namespace, release.name][release.cluster_id] = release
        syncs, missing = of_rows(releases), self._missing(names)
        return [self._row(name, by_name[name], syncs, missing[name]) for name in names]

    def _lacking(self, namespace: str = "", q: str = "") -> QuerySet[Member]:
        """What stacks declare, and the mirror has no release for. The filters are those of releases."""
        release = Release.objects.filter(**{field: OuterRef(field) for field in ("cluster", "namespace", "name")})
        members = Member.objects.filter(~Exists(release), cluster__in=self.clusters)
        if namespace := namespace.strip().lower():
            members = members.filter(namespace=namespace)
        for word in q.split()[:10]:
            members = members.filter(Q(name__icontains=word) | Q(namespace__icontains=word) | Q(chart__icontains=word))
        return scopes.narrow(members, self._actor)

    def _missing(self, names: Sequence[Name]) -> defaultdict[Name, dict[str, Sync]]:
        found, busy = defaultdict[Name, dict[str, Sync]](dict), rolling()
        for member in self._lacking().filter(name__in={each[1] for each in names}).select_related("cluster"):
            verdict = judge(member, None, is_rolling=member.stack_id in busy)
            found[member.namespace, member.name][member.cluster_id] = Sync(member.stack_id, *verdict)
        return found

    def _releases(self, names: Sequence[Name]) -> list[Release]:
        clusters, wanted = {cluster.name: cluster for cluster in self.clusters}, set(names)
        candidates = queries.search_for(self._actor, None).filter(
            cluster__in=clusters, namespace__in={each[0] for each in names}, name__in={each[1] for each in names}
        )
        # A join would make a cluster anew for each of its releases.
        lean = candidates.select_related(None).defer("workloads", "description").order_by()
        releases = [release for release in lean if (release.namespace, release.name) in wanted]
        for release in releases:
            release.cluster = clusters[release.cluster_id]
        queries.note_stuck_and_held(releases)
        return releases

    def _row(self, name: Name, releases: dict[str, Release], syncs: dict[str, Sync], missing: dict[str, Sync]) -> Row:
        in_sync = {cluster: syncs.get(release.key) for cluster, release in releases.items()}
        states = {cluster: _state(release, in_sync[cluster]) for cluster, release in releases.items()}
        usual = oddities.usual(states.values())

        def cell(cluster: Cluster) -> Cell:
            stale = cluster.is_stale(name[0])
            if not (state := states.get(cluster.name)):
                if stale or not (cluster.listed_at and self._actor.reaches(cluster.name, name[0])):
                    return Cell(cluster.name, stale=True)
                is_odd = (sync := missing.get(cluster.name)) and sync.state == OUT_OF_SYNC
                return Cell(cluster.name, stale=False, sync=sync, oddities=[oddities.MISSING] if is_odd else ())
            odd = (oddities.has_other_version(state, *usual), oddities.of(state, *usual))
            return Cell(cluster.name, stale, releases[cluster.name], in_sync[cluster.name], *odd)

        return Row(*name, *usual, [cell(cluster) for cluster in self.clusters])


def _state(release: Release, sync: Sync | None) -> oddities.State:
    in_sync = sync.state if sync else ""
    return oddities.State(release.chart, release.chart_version, release.shown_status, release.health, in_sync)
