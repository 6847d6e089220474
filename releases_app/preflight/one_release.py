"""Checks one release or module: its record, its chart's `kubeVersion`, and what the chart would render."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from project.accounts.roles import Actor
from project.common.errors import Conflict, Problem
from project.common.masking import Masker
from project.common.trees import Tree
from project.kube.errors import Unreachable
from project.operations.planning import listed
from project.storage import keys
from releases_app.charts import ordering, sources
from releases_app.helm import archives, charts, manifests, store
from releases_app.helm.charts import Chart
from releases_app.helm.failures import HelmFailed
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import outdated_records
from releases_app.preflight import findings, simulation
from releases_app.preflight.findings import HOOK, KUBE_VERSION, RECORD, RENDERING, Finding, Move
from releases_app.releases.plan import chart_choice

SEARCH_SECONDS = 20  # after which no further version of a chart is tried
MAX_MESSAGE = 600

_RUN_FROM_THE_RECORD = {"pre-rollback", "post-rollback", "pre-delete", "post-delete", "test"}

# The chart and the values of a module's next run. It teaches the masker their secrets.
ModuleChart = Callable[[list[Header], Masker], tuple[Chart, Tree]]


@dataclass(frozen=True)
class NewerChart:
    chart: str
    version: str


@dataclass
class Checked:
    cluster: str
    namespace: str
    name: str
    module: str = ""
    chart: str = ""
    revision: int | None = None
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    newer_chart: NewerChart | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return findings.verdict(breaks=bool(self.findings), has_gaps=bool(self.unchecked))

    @property
    def can_repair(self) -> bool:
        return any(each.is_broken_now and each.source in (RECORD, HOOK) for each in self.findings)


def check(actor: Actor, move: Move, row: Checked, module_chart: ModuleChart | None) -> Checked | None:
    """Fills the row in. None if nothing is installed or wanted under its name."""
    masker = keys.new_masker()
    try:
        release = ReleaseRef(row.cluster, row.namespace, row.name)
        history = release.history()
        is_installed = bool(history) and history[-1].status != "uninstalled"
        if not (is_installed or module_chart):
            return None
        base = release.read(store.last_deployed(history).revision) if is_installed else None
        _Check(actor, move, release, history, base, masker, row).run(module_chart)
    except Unreachable:
        raise
    except Problem as problem:
        row.unchecked.append(str(problem))
    row.findings = [_masked(each, masker) for each in row.findings]
    row.unchecked, row.notes = (
        [masker.text(text)[:MAX_MESSAGE] for text in dict.fromkeys(texts)] for texts in (row.unchecked, row.notes)
    )
    return row


def _masked(finding: Finding, masker: Masker) -> Finding:
    message = masker.text(finding.message)[:MAX_MESSAGE]
    return replace(finding, message=message, objects=[masker.text(name) for name in finding.objects])


@dataclass(frozen=True)
class _Outcome:
    objects: list[manifests.Rendered]
    findings: list[Finding]
    doubts: list[str]


@dataclass(frozen=True)
class _Check:
    actor: Actor
    move: Move
    release: ReleaseRef
    history: list[Header]
    base: Record | None
    masker: Masker
    row: Checked

    def run(self, module_chart: ModuleChart | None) -> None:
        row, base = self.row, self.base
        if base:
            self._check_record(base)
        if module_chart:
            chart, values = module_chart(self.history, self.masker)
            row.chart = chart.label
            row.findings += self.move.in_constraint(chart.fact("kubeVersion"))
            self._check_rendering(chart, values)
            return
        assert base
        row.findings += self.move.in_constraint(str(base.chart_metadata.get("kubeVersion") or ""))
        try:
            self._check_rendering(chart := self._installed_chart(base), base.values)
            is_due = any(not each.is_broken_now for each in row.findings) and not _is_the_charts_fault(row.findings)
            is_in_the_way = is_due and bool(self._obstacle_today(chart, base.values))
            if is_due and not (is_in_the_way or row.unchecked):
                row.notes.append(
                    "An upgrade with the installed chart and values is enough: they no longer render that."
                )
        except Unreachable:
            raise
        except Problem as problem:
            row.unchecked.append(f"The chart was not rendered. {problem}")
            is_in_the_way = bool(row.findings)
        if not row.module and (is_in_the_way or _is_the_charts_fault(row.findings)):
            row.newer_chart = self._newer_chart(base)

    def _check_record(self, base: Record) -> None:
        row, newest = self.row, self.history[-1]
        row.chart, row.revision = base.chart_label, base.header.revision
        self._check_stored(base)
        if newest.is_locked:
            row.unchecked.append(f"Revision {newest.revision} is {newest.status}, and may replace the one checked.")
        elif newest.revision != base.header.revision:  # a rollback and an uninstall start from that one
            self._check_stored(self.release.read(newest.revision), newest.revision)

    def _check_stored(self, record: Record, failed: int = 0) -> None:
        """An upgrade renders its hooks anew, so a stored one counts only if something else runs it."""
        row, address = self.row, outdated_records.address(self.release)
        archives.side_of(record).teach(self.masker)
        due = (hook for hook in record.hooks if not _RUN_FROM_THE_RECORD.isdisjoint(hook.get("events") or ()))
        hooks = [item for hook in due for item in manifests.parse(str(hook.get("manifest") or ""), row.namespace)]
        known = {(each.api_version, each.kind) for each in row.findings}
        for source, objects in ((RECORD, record.objects), (HOOK, hooks)):
            found = self.move.in_record(objects, source, address, failed)
            row.findings += [each for each in found if (each.api_version, each.kind) not in known]
            row.unchecked += self.move.doubts(objects)

    def _check_rendering(self, chart: Chart, values: Tree) -> None:
        outcome = self._of_rendering(chart, values)
        self.row.findings += outcome.findings
        self.row.unchecked += outcome.doubts

    def _of_rendering(self, chart: Chart, values: Tree) -> _Outcome:
        self.masker.learn_values(values, *chart.defaults)
        then = self.move.then
        try:
            objects = self._rendered(chart, values, then)
        except HelmFailed as failure:
            if failure.transient or not self._renders_today(chart, values):
                why = "" if failure.transient else " apart from the cluster, even for today's version"
                return _Outcome([], [], [f"The chart cannot be rendered{why}. {failure}"])
            message = f"The chart renders today, but not for {then.version.short}. {failure}"
            return _Outcome([], [Finding(RENDERING, message, "Change the chart or its values.", False)], [])
        self.masker.learn_objects(item.body for item in objects)
        found, doubts = list(self.move.in_rendering(objects)), list(self.move.doubts(objects))
        at_risk = {version for version, _ in self.move.leaving} - {each.api_version for each in found}
        templates = chart.given(values)
        if templates.uses_lookup and (named := sorted(each for each in at_risk if templates.mentions(each.encode()))):
            doubts.append(
                f"The chart names {listed(named)}, and its `lookup`, which finds nothing here, may pick that."
            )
        if simulation.asks_otherwise(templates):
            doubts.append("The chart reads `APIVersions` other than by `Has` in a template, which cannot be simulated.")
        return _Outcome(objects, found, doubts)

    def _rendered(self, chart: Chart, values: Tree, platform: findings.Platform) -> list[manifests.Rendered]:
        try:
            return simulation.render(self.release, chart, values, platform, is_upgrade=bool(self.base))
        except HelmFailed as failure:
            if failure.transient or not (self.base and chart.given(values).uses_lookup):
                raise
        # Many charts refuse an upgrade unless `lookup` finds the password that they made.
        return simulation.render(self.release, chart, values, platform, is_upgrade=False)

    def _renders_today(self, chart: Chart, values: Tree) -> bool:
        with suppress(HelmFailed):
            self._rendered(chart, values, self.move.now)
            return True
        return False

    def _installed_chart(self, base: Record) -> Chart:
        if kept := archives.find(chart_choice.kept_chart(self.release, base, self.history)):
            return kept
        with suppress(charts.SourceNeeded):
            return charts.rebuild(base)
        name, version = (str(base.chart_metadata.get(key)) for key in ("name", "version"))
        for repository in self._repositories(base):
            chart = self._fetched(f"{repository}/{name}", version) if self._has(repository, name, version) else None
            if chart and charts.has_templates_of(chart, base):
                return chart
        raise Conflict(
            f"Helm's record does not keep its subcharts, and no registered repository has {base.chart_label} as it is "
            "installed. Add its repository."
        )

    def _repositories(self, base: Record) -> list[str]:
        """Unrelated charts share names, so a repository counts only if the release came from it or could have."""
        name, version = (str(base.chart_metadata.get(key)) for key in ("name", "version"))
        if base.header.repository in (offering := sorted(sources.offering(name))):
            return [base.header.repository]
        return [each for each in offering if self._has(each, name, version)]

    def _has(self, repository: str, name: str, version: str) -> bool:
        return bool(ordering.choose(sources.versions(repository, name), version))

    def _fetched(self, chart: str, version: str) -> Chart | None:
        return archives.find(sources.fetch(self.actor, chart, version).digest)

    def _newer_chart(self, base: Record) -> NewerChart | None:
        """Only one that passes the same checks, with the release's values. At best one that settles it today."""
        give_up_at, tried, notes = time.monotonic() + SEARCH_SECONDS, [], self.row.notes
        best: tuple[NewerChart, list[str]] | None = None
        for offer in (offers := list(self._offers(base))):
            if time.monotonic() > give_up_at:
                notes.append(f"The search for a newer chart ran out of time before {offer.version}.")
                break
            try:
                if not (chart := self._fetched(offer.chart, offer.version)) or not (made := self._passed(chart, base)):
                    tried.append(offer.version)
                elif not (obstacle := self._obstacle_today(chart, base.values)):
                    best = offer, self._left_out(offer, base, made)
                    break
                elif _is_the_charts_fault(self.row.findings):
                    best = best or (offer, [f"{offer.version} {obstacle}", *self._left_out(offer, base, made)])
                else:
                    tried.append(offer.version)
            except Problem as problem:
                notes.append(f"{offer.chart} {offer.version} could not be tried. {problem}")
                break
        if best:
            notes += best[1]
        elif tried:
            notes.append(f"These newer versions do not pass this check with the release's values: {listed(tried)}.")
        elif not offers:
            notes.append("No registered repository is known to have a newer version of this chart.")
        return best[0] if best else None

    def _offers(self, base: Record) -> Iterator[NewerChart]:
        name, installed = (str(base.chart_metadata.get(key)) for key in ("name", "version"))
        for repository in self._repositories(base):
            for version in ordering.stepping_stones(sources.versions(repository, name), installed):
                yield NewerChart(f"{repository}/{name}", version)

    def _passed(self, chart: Chart, base: Record) -> _Outcome | None:
        chart.require_installable()
        if any(self.move.in_constraint(chart.fact("kubeVersion"))):
            return None
        outcome = self._of_rendering(chart, base.values)
        return None if outcome.findings or outcome.doubts else outcome

    def _obstacle_today(self, chart: Chart, values: Tree) -> str:
        """Why an upgrade to a chart that suits the later version would not settle the matter beforehand."""
        today, later = self.move.today, "can be installed only after the cluster's upgrade."
        if today == self.move:
            return ""
        try:
            objects = self._rendered(chart, values, today.now)
        except HelmFailed as failure:
            if failure.transient:
                raise
            return later
        if any(today.in_constraint(chart.fact("kubeVersion"))) or any(today.in_rendering(objects)):
            return later
        if old := [f"`{each.api_version}` {each.kind}" for each in self.move.in_rendering(objects)]:
            return f"renders {listed(old)} until the cluster's upgrade, so the record needs a repair afterwards."
        return ""

    def _left_out(self, offer: NewerChart, base: Record, made: _Outcome) -> list[str]:
        """A chart also passes if it has renamed a value, and so renders nothing in the place of the old object."""
        rendered, served = {(item.kind, item.name) for item in made.objects}, self.move.then.served
        lasting = (item for item in base.objects if served.successor((item.api_version, item.kind)))
        left = [f"{item.kind} {item.name}" for item in lasting if (item.kind, item.name) not in rendered]
        return [f"With these values, {offer.version} no longer has {listed(left)}."] if left else []


def _is_the_charts_fault(found: list[Finding]) -> bool:
    return any(each.source in (RENDERING, KUBE_VERSION) for each in found)
