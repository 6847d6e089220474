"""The plans of an install and of an upgrade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from project.common.errors import Conflict
from project.common.masking import Masker
from project.common.trees import Tree, merge
from releases_app.charts import ordering
from releases_app.helm import cautions, charts, manifests
from releases_app.helm.commands import Helm
from releases_app.helm.records import STACK_LABEL, Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import blindness, planner, unfinished_hooks
from releases_app.plans.intents import Deploy
from releases_app.releases.observed import owners, secret_values
from releases_app.releases.observed.neighbours import siblings
from releases_app.releases.plan import assessment, chart_choice, common
from releases_app.releases.plan.chart_choice import Source
from releases_app.releases.plan.common import Planned
from releases_app.releases.requests import DeployRequest, InstallRequest, UpgradeRequest


@dataclass(frozen=True)
class Coming:
    """What the earlier changes of a rollout will have made by the time of this one."""

    crds: Sequence[Tree] = ()
    names: Sequence[str] = ()
    has_plain_namespace: bool = False  # as for `Deploy`


_NOTHING = Coming()


def _completed(intent: Deploy, request: DeployRequest, coming: Coming) -> Deploy:
    read = secret_values.read(request.release, request.values_from)
    values = merge(intent.values, secret_values.as_values(read)) if read else intent.values
    intent = replace(intent, values=values, secrets=read, sent=request.values or {}, rendered=request.rendered)
    return replace(
        intent, coming_crds=coming.crds, coming_names=coming.names, has_plain_namespace=coming.has_plain_namespace
    )


def require_free(release: ReleaseRef, history: list[Header]) -> None:
    if history and history[-1].status != "uninstalled":
        raise Conflict(f"The release {release} exists and is {history[-1].status}. Upgrade it, or choose another name.")


def intend_install(request: InstallRequest, history: list[Header], coming: Coming = _NOTHING) -> Deploy:
    chart = chart_choice.requested_chart(request.archive)
    intent = Deploy(request.release, history, None, chart, request.values or {}, request.flags, request.crds)
    return _completed(intent, request, coming)


def of_install(
    helm: Helm, request: InstallRequest, history: list[Header], masker: Masker, coming: Coming = _NOTHING
) -> Planned:
    draft = planner.draft(intend_install(request, history, coming), helm, masker)
    return Planned(draft.plan, draft, assessment.of_install(draft, request.overrides, request.gate).add_to(draft.plan))


def intend_upgrade(request: UpgradeRequest, history: list[Header], coming: Coming = _NOTHING) -> tuple[Deploy, Source]:
    """Whatever the request leaves out comes from the last deployed revision."""
    release = request.release
    source = chart_choice.source_of(request, history, base := chart_choice.base_of(release, history))
    values = request.values
    if values is None or request.reuse_values:
        values = merge(base.values, values or {})
    intent = _completed(
        Deploy(release, history, base, source.chart, values, request.flags, request.crds), request, coming
    )
    labels = owners.of(release, history).labels
    return replace(intent, is_rebuilt=not source.archive, object_labels=labels, siblings=siblings), source


def of_upgrade(
    helm: Helm, request: UpgradeRequest, history: list[Header], masker: Masker, coming: Coming = _NOTHING
) -> Planned:
    try:
        return _of_upgrade(helm, request, history, masker, coming)
    except charts.SourceNeeded as lack:
        return _of_upgrade(helm, chart_choice.with_found_chart(request, history, helm, lack), history, masker, coming)


def _of_upgrade(helm: Helm, request: UpgradeRequest, history: list[Header], masker: Masker, coming: Coming) -> Planned:
    intent, source = intend_upgrade(request, history, coming)
    draft, base, newest = planner.draft(intent, helm, masker), intent.base, history[-1]
    assert base and draft.output and isinstance(draft.intent, Deploy)
    objects = draft.output.objects
    before = "" if blindness.is_on() else base.manifest  # or a missing note would mark the right guess at a number
    notes = common.notes_on(history) + cautions.printed_as_floats(before, draft.intent.values, draft.output.manifest)
    if intent.is_rebuilt:
        charts.require_own(base, manifests.only_in(base.objects, objects))
        creates = bool(manifests.only_in(objects, base.objects))
        notes += cautions.dormant_subcharts(base, intent.chart, intent.values, creates_objects=creates)
    else:
        notes += _notes_on_chart(request, base, source)
    if base.header != newest and not newest.is_locked:
        notes.append(f"Revision {newest.revision} is {newest.status}; this starts from the last deployed one.")
    repository = base.header.repository if source.repository is None else source.repository
    guard = assessment.of_upgrade(draft, request.overrides, request.gate, repository).add_to(draft.plan)
    draft.plan.inputs |= assessment.inputs(intent.release)
    draft.plan.notes[:0] = [*notes, *owners.of(intent.release, history).notes]
    # A rerun of a pipeline's failed job would otherwise succeed without them, and nobody would read the note.
    skipped = [note for note in draft.plan.notes if note.startswith(unfinished_hooks.SKIPPED)]
    return Planned(draft.plan, draft, guard, request.found, skipped * (STACK_LABEL in request.labels))


def _notes_on_chart(request: UpgradeRequest, base: Record, source: Source) -> list[str]:
    name, version = (str(base.chart_metadata.get(field)) for field in ("name", "version"))
    if name != source.chart.name:
        return [f"This replaces the chart {name} with a different one, {source.chart.name}."]
    if request.takes_newest and not ordering.is_same(version, source.chart.version):
        return [
            f"No version was named, so this goes from {version} to the newest, {source.chart.version}. "
            f"To change only values, name the version {version}, or leave the chart out."
        ]
    if not request.archive and source.repository:
        return [f"The chart is {source.repository}/{name} {version}, which matches what is installed."]
    return []
