"""Upgrading a release with new values, a new chart, or both."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from project.common import scratch
from project.common.errors import TooLarge
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds
from project.operations.run import Run
from releases_app.helm import cautions, charts, commands, manifests, plans, records, store
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases import archives, changes, locks

_MISSING_TEMPLATE = re.compile(r'no template "([^"]+)" associated|template "([^"]+)" not defined')
_RECORD_TOO_LARGE = re.compile(r"create: failed to create: .*(too long|too large)", re.IGNORECASE)


@dataclass(frozen=True)
class Upgrade:
    base: Record
    chart: charts.Chart
    archive: str  # the chart's digest; empty if it was rebuilt from the record
    values: Tree

    @classmethod
    def resolve(cls, request: Tree, history: list[Header]) -> "Upgrade":
        """Whatever the request leaves out comes from the last deployed revision."""
        release = changes.release_of(request)
        changes.require_installed(release, history, not_in=("uninstalling", "uninstalled"))
        base = release.read(store.last_deployed(history).revision)
        values = base.values if request["values"] is None else request["values"]
        archive = request["archive"] or _kept_chart(release, base, history)
        if chart := archives.find(archive):
            return cls(base, chart, archive, values)
        return cls(base, charts.rebuild(base), "", values)

    @contextmanager
    def deployment(self, masker: Masker) -> Iterator[commands.Deployment]:
        plans.Side.of(self.base).teach(masker).learn_values(self.values, *self.chart.defaults)
        with scratch.folder() as folder:
            try:
                yield commands.Deployment(self.chart.write_to(folder), self.values)
            except commands.HelmFailed as failure:
                self._explain(str(failure))
                raise

    def _explain(self, failure: str) -> None:
        """Raises a clearer problem where Helm's own words hide the cause."""
        if not self.archive and (missing := _MISSING_TEMPLATE.search(failure)):
            name = missing[1] or missing[2]
            raise charts.SourceNeeded(self.base, f"it lacks the template {name}, which a library chart may define")
        if _RECORD_TOO_LARGE.search(failure):
            raise TooLarge(
                "Helm keeps the chart, values and manifest in one Secret, and they exceed its limit of 1 MiB. "
                f"Nothing was changed. The chart's largest files are {self.chart.largest_files()}."
            )


def _kept_chart(release: ReleaseRef, record: Record, history: list[Header]) -> str:
    """A rollback has the chart of its target, which may be a rollback itself."""
    while not record.kept_chart and (target := record.replayed_revision):
        if all(header.revision != target for header in history):
            break
        record = release.read(target)
    return record.kept_chart


def plan(request: Tree, history: list[Header], helm: commands.Helm, masker: Masker) -> Tree:
    upgrade = Upgrade.resolve(request, history)
    with upgrade.deployment(masker) as deployment:
        rendering = helm.render(deployment, locked=history[-1].is_pending)
    after = plans.Side(
        manifests.parse(rendering.manifest, request["namespace"]), upgrade.values, defaults=upgrade.chart.defaults
    )
    notes = changes.notes_on(history) + cautions.printed_as_floats(upgrade.base, upgrade.values, rendering.manifest)
    if not upgrade.archive:
        charts.require_own(upgrade.base, manifests.only_in(upgrade.base.objects, after.objects))
        creates = bool(manifests.only_in(after.objects, upgrade.base.objects))
        notes += cautions.dormant_subcharts(upgrade.base, upgrade.chart, upgrade.values, creates_objects=creates)
    elif (was := upgrade.base.chart_metadata.get("name")) != (name := upgrade.chart.label.rpartition(" ")[0]):
        notes.append(f"This replaces the chart {was} with a different one, {name}.")
    if upgrade.base.header != history[-1] and not history[-1].is_pending:
        notes.append(
            f"Revision {history[-1].revision} is {history[-1].status}; this starts from the last deployed one."
        )
    if upgrade.chart.is_unrepeatable:
        notes.append(plans.UNREPEATABLE)
    return {
        "from_revision": upgrade.base.header.revision,
        "chart": upgrade.chart.label,
        **plans.compare(
            plans.Side.of(upgrade.base), after, masker, hooks=rendering.hooks, event="upgrade", notes=notes
        ),
    }


def _plan_step(run: Run) -> kinds.Outcome:
    helm = changes.helm_for(run, changes.release_of(run.request))
    return changes.planned(run, lambda history: plan(run.request, history, helm, run.masker))


def _apply_step(run: Run) -> kinds.Outcome:
    def made(history: list[Header]) -> Header | None:
        return next((header for header in history if locks.is_own(run, header) and header.status in records.GOOD), None)

    def change(history: list[Header]) -> None:
        upgrade = Upgrade.resolve(run.request, history)
        labels = {
            **locks.stamp(run, history),
            records.CHART_LABEL: upgrade.archive or "none",
            records.INPUTS_LABEL: "none",
        }
        with upgrade.deployment(run.masker) as deployment:
            helm = changes.helm_for(run, changes.release_of(run.request))
            helm.upgrade(deployment, labels, f"Upgraded by {run.operation.requested_by} in Quarterdeck")

    return changes.applied(run, made, change)


KIND = kinds.register(
    kinds.Kind(
        "release.upgrade",
        steps=(
            kinds.StepKind("plan", "Check the release and plan", _plan_step, kinds.HELM_POOL),
            kinds.StepKind("apply", "Upgrade with Helm", _apply_step, kinds.HELM_POOL, commands.CHANGE_TIMEOUT + 60),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=changes.UNLOCK,
    )
)
