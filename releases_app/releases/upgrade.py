"""Upgrading a release with new values, a new chart, or both."""

from dataclasses import dataclass

from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds
from project.operations.run import Run
from releases_app.helm import cautions, charts, commands, manifests, store
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases import archives, changes, targets


@dataclass(frozen=True)
class Upgrade(targets.Target):
    base: Record

    @classmethod
    def resolve(cls, request: Tree, history: list[Header]) -> "Upgrade":
        """Whatever the request leaves out comes from the last deployed revision."""
        release = changes.release_of(request)
        changes.require_installed(release, history, not_in=("uninstalled",))
        base = release.read(store.last_deployed(history).revision)
        values = base.values if request["values"] is None else request["values"]
        if request["archive"]:
            return cls(base, targets.requested_chart(request), request["archive"], values)
        if chart := archives.find(archive := kept_chart(release, base, history)):
            return cls(base, chart, archive, values)
        return cls(base, charts.rebuild(base), "", values)


def kept_chart(release: ReleaseRef, record: Record, history: list[Header]) -> str:
    """A rollback has the chart of its target, which may be a rollback itself."""
    while not record.kept_chart and (target := record.replayed_revision):
        if all(header.revision != target for header in history):
            break
        record = release.read(target)
    return record.kept_chart


def plan(request: Tree, history: list[Header], helm: commands.Helm, masker: Masker) -> Tree:
    upgrade = Upgrade.resolve(request, history)
    draft = targets.draft(request, history, upgrade, helm, masker)
    base, objects = upgrade.base, draft.side.objects
    notes = changes.notes_on(history) + cautions.printed_as_floats(base, upgrade.values, draft.manifest)
    if not upgrade.archive:
        charts.require_own(base, manifests.only_in(base.objects, objects))
        creates = bool(manifests.only_in(objects, base.objects))
        notes += cautions.dormant_subcharts(base, upgrade.chart, upgrade.values, creates_objects=creates)
    elif (was := base.chart_metadata.get("name")) != upgrade.chart.name:
        notes.append(f"This replaces the chart {was} with a different one, {upgrade.chart.name}.")
    if base.header != history[-1] and not history[-1].is_locked:
        notes.append(
            f"Revision {history[-1].revision} is {history[-1].status}; this starts from the last deployed one."
        )
    return {**draft.plan, "from_revision": base.header.revision, "notes": notes + draft.plan["notes"]}


def _plan_step(run: Run) -> kinds.Outcome:
    helm, request = changes.helm_for(run, changes.release_of(run.request)), targets.with_chart(run)
    return changes.planned(run, lambda history: plan(request, history, helm, run.masker))


def _apply_step(run: Run) -> kinds.Outcome:
    def change(history: list[Header]) -> None:
        request, description = targets.with_chart(run), f"Upgraded by {run.operation.requested_by} in Quarterdeck"
        targets.deploy(run, request, history, Upgrade.resolve(request, history), description)

    return changes.applied(run, changes.stamped_by(run), change)


KIND = kinds.register(
    kinds.Kind(
        "release.upgrade",
        steps=(
            kinds.StepKind("plan", "Check the release and plan", _plan_step, kinds.HELM_POOL, changes.PLAN_TIMEOUT),
            kinds.StepKind("apply", "Upgrade with Helm", _apply_step, kinds.HELM_POOL, commands.CHANGE_TIMEOUT + 60),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=changes.UNLOCK,
    )
)
