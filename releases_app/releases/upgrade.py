"""Upgrading a release with new values, a new chart, or both."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from project.common.masking import Masker
from project.common.trees import Tree, merge
from project.operations import kinds
from project.operations.models import IS_SPENT
from project.operations.run import Run
from releases_app.catalog import ordering
from releases_app.helm import cautions, charts, commands, manifests, store
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, planner
from releases_app.plans.intents import Deploy
from releases_app.releases import archives, changes, installed_chart, options, owners
from releases_app.upgrades import announcing, assessment, scripts, steps


@dataclass(frozen=True)
class Source:
    chart: charts.Chart
    archive: str = ""  # its digest; empty if it was rebuilt from the record
    repository: str | None = None  # None if the release keeps its own


def base_of(release: ReleaseRef, history: list[Header]) -> Record:
    changes.require_installed(release, history, not_in=("uninstalled",))
    return release.read(store.last_deployed(history).revision)


def source_of(request: Tree, history: list[Header], base: Record) -> Source:
    if request["archive"]:
        return Source(changes.requested_chart(request["archive"]), request["archive"], request.get("repository") or "")
    if (found := request.get("found")) and found["record"] == base.header.uid:
        return Source(changes.requested_chart(found["archive"]), found["archive"], found["repository"])
    if chart := archives.find(archive := kept_chart(changes.release_of(request), base, history)):
        return Source(chart, archive)
    return Source(charts.rebuild(base))


def with_found_chart(request: Tree, history: list[Header], helm: commands.Helm, lack: charts.SourceNeeded) -> Tree:
    release = changes.release_of(request)
    if not (found := installed_chart.find(release, history, base_of(release, history), helm)):
        raise lack
    return {**request, "found": found}


def intend(request: Tree, history: list[Header]) -> tuple[Deploy, Source]:
    """Whatever the request leaves out comes from the last deployed revision."""
    release = changes.release_of(request)
    source = source_of(request, history, base := base_of(release, history))
    values = request["values"]
    if values is None or request.get("reuse_values"):
        values = merge(base.values, values or {})
    intent = Deploy(release, history, base, source.chart, values, options.flags(request), options.crds(request))
    return replace(intent, is_rebuilt=not source.archive, object_labels=owners.of(release, history).labels), source


def kept_chart(release: ReleaseRef, record: Record, history: list[Header]) -> str:
    """A rollback has the chart of its target, which may be a rollback itself."""
    while not record.kept_chart and (target := record.replayed_revision):
        if all(header.revision != target for header in history):
            break
        record = release.read(target)
    return record.kept_chart


def plan(request: Tree, history: list[Header], helm: commands.Helm, masker: Masker) -> changes.Planned:
    try:
        return _plan(request, history, helm, masker)
    except charts.SourceNeeded as lack:
        return _plan(with_found_chart(request, history, helm, lack), history, helm, masker)


def _plan(request: Tree, history: list[Header], helm: commands.Helm, masker: Masker) -> changes.Planned:
    intent, source = intend(request, history)
    draft, base, release = planner.draft(intent, helm, masker), intent.base, intent.release
    assert base and draft.output
    objects = draft.output.objects
    notes = changes.notes_on(history) + cautions.printed_as_floats(base, intent.values, draft.output.manifest)
    if intent.is_rebuilt:
        charts.require_own(base, manifests.only_in(base.objects, objects))
        creates = bool(manifests.only_in(objects, base.objects))
        notes += cautions.dormant_subcharts(base, intent.chart, intent.values, creates_objects=creates)
    else:
        notes += _notes_on_chart(request, base, source)
    if base.header != history[-1] and not history[-1].is_locked:
        notes.append(
            f"Revision {history[-1].revision} is {history[-1].status}; this starts from the last deployed one."
        )
    guard = assessment.of_upgrade(
        draft,
        source=base.header.repository if source.repository is None else source.repository,
        overrides=request.get("overrides"),
        gate=assessment.gate_of(request),
    )
    draft.plan.guard = guard.shown
    draft.plan.inputs |= assessment.inputs(release)
    draft.plan.notes = [*notes, *owners.of(release, history).notes, *draft.plan.notes, *guard.notes]
    return changes.Planned(draft.plan, draft, {assessment.MEMO: guard.memo, "found": request.get("found")})


def _notes_on_chart(request: Tree, base: Record, source: Source) -> list[str]:
    name, version = (str(base.chart_metadata.get(field)) for field in ("name", "version"))
    if name != source.chart.name:
        return [f"This replaces the chart {name} with a different one, {source.chart.name}."]
    if request.get("takes_newest") and not ordering.is_same(version, source.chart.version):
        return [
            f"No version was named, so this goes from {version} to the newest, {source.chart.version}. "
            f"To change only values, name the version {version}, or leave the chart out."
        ]
    if not request["archive"] and source.repository:
        return [f"The chart is {source.repository}/{name} {version}, which matches what is installed."]
    return []


def _plan_step(run: Run, release: ReleaseRef) -> kinds.Outcome:
    helm, request = applier.helm_for(run, release), changes.with_chart(run)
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
    def change(history: list[Header]) -> kinds.Wait | None:
        intent, source = intend(changes.with_chart(run), history)
        archives.pin(source.archive)
        signature = changes.signature(run, "Upgraded", steps.gate_label(run), source.archive, source.repository)
        with steps.applying(run, release):
            return applier.apply(run, changes.draft_for(run, history, lambda: intent), signature)

    return changes.applied(run, changes.stamped_by(run), change)


def _clean_up(run: Run, release: ReleaseRef) -> kinds.Outcome:
    try:
        return steps.clean_up(run, release, options.flags(run.request).force_conflicts)
    finally:
        if run.memo.get(steps.UNDONE_AS) and not run.memo.get(IS_SPENT):
            run.remember(**{IS_SPENT: "It was rolled back, so it cannot go on. Request the upgrade again."})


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
            _step("apply", "Upgrade with Helm", _apply_step, changes.APPLY_TIMEOUT),
            _step(steps.POST, "Run the post-upgrade script", steps.post_upgrade, scripts.STEP_TIMEOUT),
            _step(steps.GATE, "Pass the health gate", steps.health_gate),
            _step("commit", "Record the installed version", steps.commit),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=_step("unlock", "Unlock, and roll back by policy", _clean_up, changes.APPLY_TIMEOUT),
    )
)
