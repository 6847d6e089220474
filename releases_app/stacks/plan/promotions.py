"""One release's new version through stages. Each cluster keeps its own values."""

from collections.abc import Sequence
from dataclasses import replace

from project.accounts import confinement
from project.accounts.roles import Actor
from project.common.errors import Invalid
from project.operations.planning import listed
from project.operations.rollouts import PlannedStage
from releases_app.charts import ordering, sources
from releases_app.helm import store
from releases_app.helm.records import Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases.plan import chart_choice
from releases_app.stacks.desired import wishes
from releases_app.stacks.desired.document import PromotionIn
from releases_app.stacks.desired.wishes import Wish
from releases_app.stacks.observed import standing
from releases_app.stacks.plan.chart_choice import Charts


def wished(
    actor: Actor, namespace: str, name: str, asked: PromotionIn, stages: Sequence[PlannedStage], charts: Charts
) -> tuple[list[PlannedStage], list[Wish], str]:
    """The stages without the clusters that lack the release, the wishes, and the version."""
    releases = [ReleaseRef(cluster, namespace, name) for stage in stages for cluster in stage.clusters]
    histories = standing.histories(actor, releases)
    deployed = {}
    for release in releases:
        if (history := histories[release.cluster, namespace, name]) and history[-1].status != "uninstalled":
            with confinement.acting(actor, release.cluster, namespace):
                deployed[release.cluster] = release.read(store.last_deployed(history).revision)
    having = [replace(stage, clusters=[each for each in stage.clusters if each in deployed]) for stage in stages]
    for number, stage in enumerate(having):
        if not stage.clusters:
            raise wishes.refuse(f"stages.{number}", f"No cluster of the stage {stage.name} has {namespace}/{name}.")
    if lacking := [each.cluster for each in releases if each.cluster not in deployed]:
        charts.notes.append(f"{namespace}/{name} is not installed in {listed(lacking)}, so nothing happens there.")
    chosen = charts.choose(asked.chart or _source(list(deployed.values())), asked.version)
    found = [
        Wish(stage=stage.name, cluster=cluster, namespace=namespace, name=name, **chosen)
        for stage in having
        for cluster in stage.clusters
    ]
    return having, found, chart_choice.requested_chart(chosen["archive"]).version


def _source(records: Sequence[Record]) -> str:
    """Unrelated charts share names, so a repository counts only if a release came from it or could have."""
    names = sorted({str(each.chart_metadata.get("name")) for each in records})
    versions = {str(each.chart_metadata.get("version")) for each in records}
    found = {each.header.repository for each in records} - {""} or {
        repository
        for repository in sources.offering(names[0])
        if any(ordering.choose(sources.versions(repository, names[0]), version) for version in versions)
    }
    if len(names) > 1 or len(found) != 1:
        known = " or ".join(f"`{repository}/{name}`" for repository in sorted(found) for name in names)
        raise Invalid(
            f"It is not clear where the chart {listed(names)} comes from. Name `chart`"
            + f", as {known}" * bool(known)
            + "."
        )
    return f"{found.pop()}/{names[0]}"
