"""Which chart a request means."""

from contextlib import suppress
from dataclasses import dataclass

from project.accounts.roles import Actor
from project.common.errors import Invalid, NotFound, Problem, StalePlan
from project.common.trees import Tree
from releases_app.catalog import ordering, sources
from releases_app.helm import store
from releases_app.helm.charts import Chart
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.releases import archives, upgrade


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
    if (kept := upgrade.kept_chart(release, base, history)) and not archives.find(kept):  # the database was lost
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
