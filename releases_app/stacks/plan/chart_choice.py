"""Which archive each release of a rollout means. It is decided once, so that every stage gets the same."""

import base64
import binascii
from collections.abc import Mapping
from dataclasses import dataclass, field

from project.accounts.roles import Actor
from project.common import downloads
from project.common.errors import Invalid, Problem, TooLarge
from project.common.trees import Tree
from releases_app.charts import ordering, refreshing, repositories, sources
from releases_app.charts.models import Repository
from releases_app.guards.semver_ranges import SEMVER
from releases_app.helm import archives, charts
from releases_app.helm.charts import Chart

MAX_LOCAL_BYTES = 200 << 20


@dataclass
class Charts:
    actor: Actor
    sent: Mapping[str, str] = field(default_factory=dict)  # local charts in base64, by what releases call them
    notes: list[str] = field(default_factory=list)
    local: dict[str, Chart] = field(default_factory=dict)  # by digest, as `archives.lending` takes them
    _archives: dict[str, bytes] = field(default_factory=dict)
    _chosen: dict[tuple[str, str, str], Tree] = field(default_factory=dict)
    _troubles: dict[str, Problem] = field(default_factory=dict)  # by repository
    _unpacked_bytes: int = 0
    _refreshed: set[tuple[str, str]] = field(default_factory=set)

    def choose(self, chart: str, version: str, url: str = "") -> Tree:
        """The fields of a `Wish`."""
        if (chart, version, url) not in self._chosen:
            self._chosen[chart, version, url] = self._choose(chart, version, url)
        return self._chosen[chart, version, url]

    def keep(self) -> None:
        archives.keep_all(self._archives)

    def _choose(self, chart: str, version: str, url: str) -> Tree:
        if not chart:
            return {"version": version}
        if chart in self.sent:
            return {"archive": self._unpack(chart, version), "is_local": True}
        if chart.startswith((".", "/")):
            raise Invalid(f"The local chart {chart} was not sent. `quarterdeck ctl` sends it, in `charts`.")
        if url:
            chart = _named(url, chart) or _unregistered(url)
        elif chart.startswith("oci://") and not {":", "@"} & set((parts := chart.rpartition("/"))[2]):
            chart = _named(parts[0], parts[2]) or chart
        if "://" not in chart and not is_exact(version):
            version = self._newest(*chart.partition("/")[::2], version)
        fetched = sources.fetch(self.actor, chart, version)
        return {"archive": fetched.digest, "repository": fetched.repository}

    def _unpack(self, name: str, version: str) -> str:
        try:
            archive = base64.b64decode(self.sent[name], validate=True)
        except (binascii.Error, ValueError):
            raise Invalid(f"The local chart {name} is not in base64.") from None
        charts.require_size(len(archive))
        (chart := charts.unpack(archive, f"The local chart {name}")).require_installable()
        if version and not SEMVER.admits(version, chart.version):
            raise Invalid(f"The local chart {name} has version {chart.version}, not {version}.")
        self.local[digest := archives.digest_of(archive)], self._archives[digest] = chart, archive
        self._unpacked_bytes += chart.size
        if self._unpacked_bytes > MAX_LOCAL_BYTES:
            raise TooLarge(f"The local charts unpack to more than {MAX_LOCAL_BYTES >> 20} MiB in all.")
        return digest

    def _newest(self, repository: str, name: str, constraint: str) -> str:
        """Empty where `sources` can tell better what is wrong, or which is the newest."""
        SEMVER.require_constraint(constraint)
        if found := Repository.objects.filter(name=repository).first():
            self._refresh(found, name)
        if not constraint or not found:
            return ""
        if not (offered := sources.versions(repository, name)):
            raise self._troubles.get(repository) or Invalid(f"The repository {repository} has no chart named {name}.")
        if not (version := next((each for each in offered if SEMVER.admits(constraint, each)), "")):
            raise Invalid(f"{repository}/{name} has no version in {constraint}. Its newest: {', '.join(offered[:5])}.")
        return version

    def _refresh(self, repository: Repository, chart: str) -> None:
        """A pipeline may have published a version a moment ago."""
        if (what := (repository.name, chart if repository.is_oci else "")) in self._refreshed:
            return
        self._refreshed.add(what)
        try:
            refreshing.look_for(repository, chart, "")
        except Problem as problem:
            self._troubles[repository.name] = problem
            self.notes.append(f"The repository {repository.name} may have newer versions than these. {problem}")


def is_exact(version: str) -> bool:
    """To Helm, `15.2` is any patch of that version."""
    return ordering.parse(version) is not None and version.partition("-")[0].partition("+")[0].count(".") == 2


def _named(url: str, chart: str) -> str:
    """In a registry, the folders of a chart's name may be a part of the registered address."""
    parts = chart.split("/")
    for taken in range(len(parts) - 1, -1, -1):
        if found := repositories.at("/".join([url.rstrip("/"), *parts[:taken]])):
            return "/".join([found.name, *parts[taken:]])
    return ""


def _unregistered(url: str) -> str:
    raise Invalid(f"No registered repository has the address {downloads.shown(url)}. An admin can add it.")
