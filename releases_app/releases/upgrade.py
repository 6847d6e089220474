"""Upgrading a release with new values, a new chart, or both."""

from collections.abc import Callable
from dataclasses import dataclass

from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds
from project.operations.run import Run
from releases_app.helm import cautions, charts, commands, manifests, records, store
from releases_app.helm.plans import INPUTS, MEMO
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases import archives, changes, targets
from releases_app.upgrades import announcing, assessment, scripts, steps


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
    release, source = (
        changes.release_of(request),
        request.get("repository") if request["archive"] else base.header.repository,
    )
    guard = assessment.of_upgrade(
        release, history, upgrade.chart, objects, source=source or "", overrides=request.get("overrides")
    )
    draft.plan[INPUTS] |= assessment.inputs(release)
    draft.plan[MEMO][assessment.MEMO] = guard.memo
    notes += draft.plan["notes"] + guard.notes
    return {**draft.plan, **guard.shown, "from_revision": base.header.revision, "notes": notes}


def _plan_step(run: Run, release: ReleaseRef) -> kinds.Outcome:
    helm, request = changes.helm_for(run, release), targets.with_chart(run)
    outcome = changes.planned(run, lambda history: plan(request, history, helm, run.masker))
    if not isinstance(outcome, kinds.Done):
        return outcome
    memo = run.memo[assessment.MEMO]
    return kinds.Done(f"From {' to '.join(memo['versions'])}. {outcome.note}", skip=steps.needless(memo))


def _pre_upgrade_step(run: Run, release: ReleaseRef) -> kinds.Outcome:
    if not isinstance(history := changes.as_planned(run), list):
        return history
    return steps.pre_upgrade(run, release)


def _apply_step(run: Run, release: ReleaseRef) -> kinds.Outcome:
    def change(history: list[Header]) -> None:
        request, description = targets.with_chart(run), f"Upgraded by {run.operation.requested_by} in Quarterdeck"
        gate = steps.labels(run)[records.GATE_LABEL]
        with steps.applying(run, release):
            targets.deploy(run, request, history, Upgrade.resolve(request, history), description, gate)

    steps.require_not_undone(run)
    return changes.applied(run, changes.stamped_by(run), change)


def _step(
    name: str, title: str, work: Callable[[Run, ReleaseRef], kinds.Outcome], timeout: float = 120
) -> kinds.StepKind:
    step = kinds.StepKind(name, title, lambda run: work(run, changes.release_of(run.request)), kinds.HELM_POOL, timeout)
    return announcing.announced(step, lambda run: steps.subject(changes.release_of(run.request)))


KIND = kinds.register(
    kinds.Kind(
        "release.upgrade",
        steps=(
            _step("plan", "Check the premises and plan", _plan_step, changes.PLAN_TIMEOUT),
            _step(steps.PRE, "Run the pre-upgrade script", _pre_upgrade_step, scripts.STEP_TIMEOUT),
            _step("apply", "Upgrade with Helm", _apply_step, commands.CHANGE_TIMEOUT + 60),
            _step(steps.POST, "Run the post-upgrade script", steps.post_upgrade, scripts.STEP_TIMEOUT),
            _step("gate", "Pass the health gate", steps.health_gate),
            _step("commit", "Record the installed version", steps.commit),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=_step("unlock", "Unlock, and roll back by policy", steps.clean_up, commands.CHANGE_TIMEOUT + 60),
    )
)
