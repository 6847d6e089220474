"""Which chart a request means."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from project.accounts.roles import COMMAND_LINE, Actor
from project.common.errors import Invalid, NotFound, Problem, StalePlan
from project.common.masking import Masker
from project.common.trees import Tree, scalars
from project.storage import keys
from releases_app.charts import ordering, sources
from releases_app.helm import archives, charts, manifests, store
from releases_app.helm.charts import Chart, SourceNeeded
from releases_app.helm.commands import Flags, Helm, Rendering
from releases_app.helm.manifests import Rendered
from releases_app.helm.postrender import edits
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import rendering
from releases_app.plans.intents import Deploy
from releases_app.releases.observed import owners
from releases_app.releases.plan import common
from releases_app.releases.requests import FoundChart, UpgradeRequest

Leaves = dict[tuple[Any, ...], Any]


@dataclass(frozen=True)
class Source:
    chart: Chart
    archive: str = ""  # its digest; empty if it was rebuilt from the record
    repository: str | None = None  # None if the release keeps its own


@dataclass(frozen=True)
class Choice:
    """Without any of these, the release keeps its chart."""

    fetched: sources.Fetched | None = None
    # If its server is away, a preview fails, and an operation fetches it with bounded attempts.
    source: dict[str, str] | None = None
    trouble: Problem | None = None

    @property
    def fields(self) -> Tree:
        if self.fetched:
            return {"archive": self.fetched.digest, "repository": self.fetched.repository, "source": None}
        return {"archive": None, "repository": None, "source": self.source}

    @property
    def defaults(self) -> list[Tree]:
        chart = archives.find(self.fetched.digest) if self.fetched else None
        return chart.defaults if chart else []


def named(actor: Actor, chart: str, version: str) -> Choice:
    if not (chart := chart.strip()):
        return Choice()
    try:
        return Choice(sources.fetch(actor, chart, version.strip()))
    except Problem as problem:
        if not problem.transient:
            raise
        return Choice(source={"chart": chart, "version": version.strip()}, trouble=problem)


def recorded(actor: Actor, release: ReleaseRef, history: list[Header], version: str) -> Choice:
    """From the repository that Quarterdeck took the chart from. Another one's chart of that name is never assumed."""
    base = release.read(store.last_deployed(history).revision)
    name, deployed = (str(base.chart_metadata.get(field)) for field in ("name", "version"))
    if not (repository := base.header.repository):
        return Choice()
    if version.strip() and not ordering.is_same(version.strip(), deployed):
        return named(actor, f"{repository}/{name}", version)
    if (kept := kept_chart(release, base, history)) and not archives.find(kept):  # the database was lost
        with suppress(Invalid, NotFound):
            return named(actor, f"{repository}/{name}", deployed)
    return Choice()


def require_version(chart: Chart, version: str, *, is_planned: bool) -> None:
    if version.strip() and not ordering.is_same(version.strip(), chart.version):
        if is_planned:
            raise StalePlan("The plan is stale: it was not previewed with this `version`. Preview again.")
        known = " or ".join(f"`{repository}/{chart.name}`" for repository in sources.offering(chart.name))
        raise Invalid(
            f"The chart has version {chart.version}, not {version}. For another version, name its source in `chart`"
            + (f", such as {known}." if known else ".")
        )


def requested_chart(archive: str) -> Chart:
    if not (chart := archives.find(archive)):
        raise StalePlan("The chart of this request is no longer kept. Preview again.")
    chart.require_installable()
    return chart


def base_of(release: ReleaseRef, history: list[Header]) -> Record:
    common.require_installed(release, history, not_in=("uninstalled",))
    return release.read(store.last_deployed(history).revision)


def source_of(request: UpgradeRequest, history: list[Header], base: Record) -> Source:
    if request.archive:
        return Source(requested_chart(request.archive), request.archive, request.repository)
    if (found := request.found) and found.record == base.header.uid:
        return Source(requested_chart(found.archive), found.archive, found.repository)
    if chart := archives.find(archive := kept_chart(request.release, base, history)):
        return Source(chart, archive)
    return Source(charts.rebuild(base))


def kept_chart(release: ReleaseRef, record: Record, history: list[Header]) -> str:
    """A rollback has the chart of its target, which may be a rollback itself."""
    while not record.kept_chart and (target := record.replayed_revision):
        if all(header.revision != target for header in history):
            break
        record = release.read(target)
    return record.kept_chart


def with_found_chart(request: UpgradeRequest, history: list[Header], helm: Helm, lack: SourceNeeded) -> UpgradeRequest:
    """Looks for the installed chart in the repositories. Two of them may use one name for unrelated charts."""
    base = base_of(release := request.release, history)
    name, version = (str(base.chart_metadata.get(field)) for field in ("name", "version"))
    trouble = None
    for repository in sorted(sources.offering(name), key=lambda each: (each != base.header.repository, each)):
        if not ordering.choose(sources.versions(repository, name), version):
            continue
        try:
            archive = sources.fetch(COMMAND_LINE, f"{repository}/{name}", version).digest
            if chart := archives.find(archive):
                labels = owners.of(release, history).labels
                intent = Deploy(release, history, base, chart, base.values, Flags(), object_labels=labels)
                if common.masked(masker := keys.new_masker(), partial(_renders, intent, base, helm, masker)):
                    return request.but(found=FoundChart(archive, repository, base.header.uid))
        except Problem as problem:
            trouble = problem if problem.transient else trouble
    raise trouble or lack


def is_same(recorded: Leaves, one: Leaves, other: Leaves) -> bool:
    """What differs between two renderings is random, or depends on the revision, and so says nothing."""
    return all(
        recorded.get(path, ()) == one.get(path, ())
        for path in recorded.keys() | one.keys()
        if one.get(path, ()) == other.get(path, ())
    )


def _renders(intent: Deploy, base: Record, helm: Helm, masker: Masker) -> bool:
    namespace = intent.release.namespace
    with rendering.deployment(intent, masker) as deployment:
        renderings = [helm.render_apart(replace(deployment, is_install=True))]
        with suppress(Problem):  # a chart may refuse to be upgraded with the values that installed it
            is_locked = intent.history[-1].is_locked
            renderings.append(helm.render_apart(deployment) if is_locked else helm.render(deployment))

    def leaves(rendered: Rendering, rules: edits.Rules | None) -> Leaves:
        text = edits.apply(rendered.manifest, namespace, rules).text if rules else rendered.manifest
        return _leaves(manifests.parse(text, namespace))

    recorded = _leaves(base.objects)
    return any(
        is_same(recorded, leaves(renderings[0], rules), leaves(renderings[-1], rules))
        for rules in (None, rendering.rules_for(intent, helm, renderings[0])[0])
    )


def _leaves(objects: Sequence[Rendered]) -> Leaves:
    return {(item.identity, *path): leaf for item in objects for path, leaf in scalars(item.body)}
