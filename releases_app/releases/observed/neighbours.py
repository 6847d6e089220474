"""Helm releases as the premises see them. Each is named `namespace/name`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from types import MappingProxyType

from django.db.models import QuerySet

from project.accounts import confinement
from project.accounts.roles import COMMAND_LINE
from project.clusters import access
from project.common.errors import Invalid, Problem
from project.common.trees import Tree, at
from project.kube import health
from project.kube.errors import ApiError
from project.storage.prepared import prepared
from releases_app.charts import ordering, sources
from releases_app.guards import declarations
from releases_app.guards.models import GuardSettings
from releases_app.guards.premises import STALE, App, Need
from releases_app.guards.semver_ranges import SEMVER
from releases_app.helm import archives, store
from releases_app.helm.manifests import WORKLOADS, Rendered
from releases_app.helm.records import Damaged, Record
from releases_app.helm.store import ReleaseRef
from releases_app.live_objects import checkup
from releases_app.releases.models import Release, Revision
from releases_app.releases.observed import newer

# Only a chart's archive says what it needs, so each candidate costs a download.
OLDEST_CANDIDATES, NEWEST_CANDIDATES = 4, 2
# Stands for all the dependants that a limited person may not see. They still must not be broken.
UNSEEN = "a release in another namespace"

_foreseen: ContextVar[Mapping[str, App | None]] = ContextVar("neighbours", default=MappingProxyType({}))


@contextmanager
def foreseeing(apps: Mapping[str, App | None]) -> Iterator[None]:
    """`around` takes these as the earlier changes of a rollout will leave them. None is one that will be gone."""
    token = _foreseen.set(apps)
    try:
        yield
    finally:
        _foreseen.reset(token)


def settings_of(release: ReleaseRef) -> str:
    return next(iter(_settings(release.cluster, release.namespace, release.name)), "")


@prepared
def _settings(cluster: str, namespace: str, name: str) -> QuerySet[GuardSettings, str]:
    return GuardSettings.objects.filter(cluster=cluster, namespace=namespace, name=name).values_list("text", flat=True)


def ref(cluster: str, name: str) -> ReleaseRef:
    return ReleaseRef(cluster, *name.split("/"))


def is_seen(cluster: str, name: str) -> bool:
    """To a limited person, a release in another namespace looks absent."""
    return name != UNSEEN and confinement.sees(cluster, name.partition("/")[0])


def of_cluster(cluster: str) -> dict[str, App]:
    """From the mirror: the releases that declare a dependency or are one."""
    needs = {name: each for name, each in _mirrored_needs(cluster).items() if is_seen(cluster, name)}
    wanted = {*needs, *(need.name for each in needs.values() for need in each)}
    rows = Release.objects.filter(cluster=cluster, name__in={name.partition("/")[2] for name in wanted})
    found = {f"{row.namespace}/{row.name}": row for row in rows.exclude(status="uninstalled").select_related("cluster")}
    return {
        name: App(
            name,
            row.chart,
            row.repository,
            row.chart_version,
            needs.get(name, ()),
            None if row.stale or row.health == health.UNKNOWN else row.health in ("", health.HEALTHY),
            STALE if row.stale else row.health_reason,
        )
        for name, row in found.items()
        if name in wanted and is_seen(cluster, name)
    }


def around(release: ReleaseRef, needs: Iterable[Need]) -> dict[str, App]:
    """All that these needs lead to, and what needs the release. The mirror only says which to read from the cluster."""
    mirrored = _mirrored_needs(release.cluster)
    dependants = [name for name, theirs in mirrored.items() if any(need.name == str(release) for need in theirs)]
    unread, seen, apps = [*dependants, *(need.name for need in needs)], {str(release)}, {}
    while unread:
        if (name := unread.pop()) not in seen and is_seen(release.cluster, name):
            seen.add(name)
            with confinement.only_reading():
                foreseen = _foreseen.get()
                app = foreseen[name] if name in foreseen else _read(ref(release.cluster, name), mirrored.get(name, ()))
            if app:
                apps[name] = app
                unread += [need.name for need in app.needs]
    unseen = (need for name in sorted(dependants) if not is_seen(release.cluster, name) for need in mirrored[name])
    if theirs := tuple(need for need in unseen if need.name == str(release)):
        apps[UNSEEN] = App(UNSEEN, "", "", "", theirs)
    return apps


def needs_of(release: ReleaseRef, metadata: Tree) -> tuple[Need, ...]:
    return _needs(declarations.annotation_of(metadata), settings_of(release), release.namespace)


def app_of(release: ReleaseRef, record: Record, checked: Sequence[checkup.Checked]) -> App:
    name, version = (str(record.chart_metadata.get(field)) for field in ("name", "version"))
    needs = needs_of(release, record.chart_metadata)
    app = App(str(release), name, record.header.repository, version, needs)
    if record.header.status != "deployed":
        return replace(
            app, healthy=False, health_reason=f"Revision {record.header.revision} is {record.header.status}."
        )
    troubled = [each for each in checked if each.health.state != health.HEALTHY]
    if worst := min(troubled, key=lambda each: each.health.state == health.UNKNOWN, default=None):
        healthy = None if worst.health.state == health.UNKNOWN else False
        return replace(
            app, healthy=healthy, health_reason=f"{worst.item.kind} {worst.item.name}: {worst.health.reason}"
        )
    return app


def rolling(objects: Iterable[Rendered]) -> list[Rendered]:
    """The workloads that roll out by themselves. Waiting for any other would only ever end at the deadline."""
    return [
        item
        for item in objects
        if item.kind in WORKLOADS and item.api_version.startswith("apps/") and item.name and not item.is_hook
        if at(item.body, "spec", "updateStrategy", "type") != "OnDelete" and not at(item.body, "spec", "paused")
    ]


def newer_versions(cluster: str, name: str, among: Mapping[str, App]) -> Iterator[App]:
    """A few newer versions of a release's chart, for naming the upgrades that would unblock another."""
    if not is_seen(cluster, name):
        return
    release = ref(cluster, name)
    if not (row := Release.objects.filter(cluster=cluster, namespace=release.namespace, name=release.name).first()):
        return
    newer.annotate([row])
    if not row.newer_chart or name not in among:
        return
    ranges = [need.constraint for app in among.values() for need in app.needs if need.name == name]
    offered = [
        each
        for each in reversed(sources.versions(*row.newer_chart.split("/")))
        if ordering.newer([each], row.chart_version)
    ]
    offered.sort(key=lambda version: -sum(SEMVER.admits(constraint, version) for constraint in ranges))
    for version in dict.fromkeys([*offered[:OLDEST_CANDIDATES], *offered[-NEWEST_CANDIDATES:]]):
        with suppress(Problem):
            if chart := archives.find(sources.fetch(COMMAND_LINE, row.newer_chart, version).digest):
                needs = needs_of(release, chart.metadata)
                yield replace(among[name], version=version, needs=needs)


def siblings(release: ReleaseRef, chart: str) -> list[tuple[ReleaseRef, int]]:
    """The other installed releases of this chart in its cluster, each with its revision."""
    found = Release.objects.filter(cluster=release.cluster, chart=chart).exclude(status="uninstalled")
    return [(each.ref, each.revision) for each in found.exclude(namespace=release.namespace, name=release.name)]


def _read(release: ReleaseRef, mirrored_needs: tuple[Need, ...]) -> App | None:
    try:
        if not (history := release.history()) or history[-1].status == "uninstalled":
            return None
        record = release.read(store.last_deployed(history).revision)
        return app_of(release, record, checkup.health_of(access.client(release.cluster), rolling(record.objects)))
    except (ApiError, Damaged) as problem:
        if problem.transient:
            raise
        return App(str(release), "", "", "", mirrored_needs, None, str(problem))


@prepared
def _declarations(cluster: str) -> QuerySet[Revision, tuple[str, int, str, str, str]]:
    rows = Revision.objects.filter(cluster=cluster).exclude(declaration="").exclude(status="uninstalled")
    return rows.values_list("status", "revision", "namespace", "name", "declaration")


@prepared
def _all_settings(cluster: str) -> QuerySet[GuardSettings, tuple[str, str, str]]:
    return GuardSettings.objects.filter(cluster=cluster).values_list("namespace", "name", "text")


def _mirrored_needs(cluster: str) -> dict[str, tuple[Need, ...]]:
    # The deployed revision comes last, and so counts.
    ordered = sorted(_declarations(cluster), key=lambda row: (row[0] == "deployed", row[1]))
    annotations = {row[2:4]: row[4] for row in ordered}
    settings = {row[:2]: row[2] for row in _all_settings(cluster)}
    return {
        "/".join(key): needs
        for key in annotations.keys() | settings.keys()
        if (needs := _needs(annotations.get(key, ""), settings.get(key, ""), key[0]))
    }


def _needs(annotation: str, settings: str, namespace: str) -> tuple[Need, ...]:
    """A broken annotation of what is installed must not lock out the upgrade that mends it."""
    for usable in (annotation, ""):
        with suppress(Invalid):
            return declarations.read(usable, settings, namespace).needs
    return ()
