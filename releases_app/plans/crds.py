"""The plan for the CRDs of a crds/ folder, which Quarterdeck writes itself, before Helm runs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from project.clusters import access
from project.common.errors import NotFound, Problem
from project.common.masking import Masker
from project.common.trees import Tree, at, mapping_at
from project.kube import discovery
from project.kube.client import KubeClient
from project.kube.errors import ApiError
from project.operations.planning import Plan, Refusal, listed
from releases_app.charts import ordering
from releases_app.helm import crd_specs, crd_writes, field_sets, live, manifests, rehearsal
from releases_app.helm.crd_specs import CREATE_CRDS
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Record
from releases_app.helm.rehearsal import Forecast
from releases_app.helm.store import ReleaseRef
from releases_app.plans import blindness, entries, locks, losses
from releases_app.plans.intents import Deploy

# On a CRD that Quarterdeck wrote for a release: `namespace/name`, and the chart's `name version`.
RELEASE_ANNOTATION, CHART_ANNOTATION = "quarterdeck.io/release", "quarterdeck.io/chart"
_WAY_OUT = "To leave it, choose the option that only creates missing CRDs (crds: create)."


@dataclass
class Draft:
    marks: crd_writes.Marks = field(default_factory=crd_writes.Marks)
    plan: Plan = field(default_factory=Plan)
    due: list[Rendered] = field(default_factory=list)


def kind_defined_by(definition: Tree) -> tuple[str, str]:
    return str(at(definition, "spec", "group")), str(at(definition, "spec", "names", "kind"))


def of_chart(intent: Deploy, items: Sequence[Rendered], masker: Masker) -> Draft:
    marks = {RELEASE_ANNOTATION: str(intent.release), CHART_ANNOTATION: intent.chart.label}
    draft, client = Draft(crd_writes.Marks(annotations=marks)), access.client(intent.release.cluster)
    keeps_chart = bool(intent.base and intent.base.chart_label == intent.chart.label)
    newer = []
    for observed in live.read(client, items):
        item, present = observed.item, observed.live
        if observed.problem:
            _unread(draft, item, observed.problem, is_needed=not keeps_chart)
        elif present and (intent.crds == CREATE_CRDS or not _is_crd(item)):
            draft.plan.unchanged += 1
        elif present and keeps_chart and _is_from_a_newer_chart(intent, present):  # as after a rollback
            draft.plan.unchanged += 1
            newer.append(item.name)
        elif present and blindness.is_on() and (keeper := _keeper(intent, item, present)):
            _add_unseen(draft, item, present, keeper, masker)
        elif _add(draft, client, item, present, masker) and present and (keeper := _keeper(intent, item, present)):
            draft.plan.losses.append(losses.loss(item, present, f"It is overwritten, but {keeper}. {_WAY_OUT}", keeper))
    if newer:
        draft.plan.notes.append(f"These CRDs come from a newer version of the chart, and stay so: {listed(newer)}.")
    return draft


def of_module(cluster: str, definitions: Sequence[Tree], marks: crd_writes.Marks, masker: Masker) -> Draft:
    draft, client = Draft(marks), access.client(cluster)
    for observed in live.read(client, (Rendered(definition, "", "") for definition in definitions)):
        item, present = observed.item, observed.live
        if observed.problem:
            raise observed.problem
        if _add(draft, client, item, present, masker) and present:
            is_a_modules = marks.labels.items() <= mapping_at(present, "metadata", "labels").items()
            if keeper := _release_of(cluster, present, None) or (
                "" if is_a_modules else _tool_of(present, crd_writes.MANAGER)
            ):
                draft.plan.losses.append(losses.loss(item, present, f"It is overwritten, but {keeper}.", keeper))
    return draft


def _add(draft: Draft, client: KubeClient, item: Rendered, present: Tree | None, masker: Masker) -> bool:
    """Whether it overwrites a definition with another."""
    body = crd_writes.due(item.body, draft.marks, present) if _is_crd(item) else item.body
    if not body:
        draft.plan.unchanged += 1
        draft.due += [item] if present and not crd_writes.is_served(present) else []  # so that it is waited for
        return False
    draft.due.append(item)
    forecast = Forecast(item, present, body)
    try:
        if _is_crd(item):
            forecast.after = crd_writes.rehearse(client, body, present)
        else:
            discovery.resolve(client, item.kind, item.api_version)
    except discovery.UnknownKind as problem:
        draft.plan.refusals.append(_refusal(item, rehearsal.INVALID, f"{problem} Set `crds` to `skip` to go without."))
    except ApiError as error:
        if error.transient:
            raise
        reason = rehearsal.FORBIDDEN if error.http_status == 403 else rehearsal.INVALID
        draft.plan.refusals.append(_refusal(item, reason, masker.text(rehearsal.words(error))))
    entries.add(draft.plan, forecast, None, masker)
    if not present:
        return False
    draft.plan.losses += losses.in_crd(client, item, present, forecast.after or body)
    return not crd_specs.matches({**body, "metadata": present["metadata"]}, present)


def _add_unseen(draft: Draft, item: Rendered, present: Tree, keeper: str, masker: Masker) -> None:
    if not (body := crd_writes.due(item.body, draft.marks, present)):
        draft.plan.unchanged += 1
        return
    draft.due.append(item)
    entries.add(draft.plan, Forecast(item, blindness.outline(present)), None, masker)
    draft.plan.unknowns.append(f"The cluster cannot check {item.kind} {item.name} beforehand: {blindness.UNSEEN}")
    if not crd_specs.matches({**body, "metadata": present["metadata"]}, present):
        draft.plan.losses.append(losses.loss(item, present, f"It is overwritten, but {keeper}. {_WAY_OUT}", keeper))


def _unread(draft: Draft, item: Rendered, problem: Problem, *, is_needed: bool) -> None:
    if problem.transient and not isinstance(problem, discovery.UnknownKind):
        raise problem
    if is_needed:
        reason = rehearsal.FORBIDDEN if isinstance(problem, ApiError) else rehearsal.INVALID
        draft.plan.refusals.append(_refusal(item, reason, f"{problem} Set `crds` to `skip` to go without."))
    elif (unknown := "The chart's CRDs cannot be read, and are left as they are.") not in draft.plan.unknowns:
        draft.plan.unknowns.append(unknown)


def _keeper(intent: Deploy, item: Rendered, present: Tree) -> str:
    """Who else keeps it, in words. The Helm CLI leaves no mark on what it takes from crds/."""
    release = intent.release
    if keeper := _release_of(release.cluster, present, release):
        return keeper + ", from a newer chart" * _is_from_a_newer_chart(intent, present)
    if mark := at(present, "metadata", "annotations", RELEASE_ANNOTATION):
        is_downgrade = _is_from_a_newer_chart(intent, present) and not (intent.base and mark == str(release))
        written_from = at(present, "metadata", "annotations", CHART_ANNOTATION)
        return f"it comes from a newer chart, {written_from}" if is_downgrade else _tool_of(present, crd_writes.MANAGER)
    if keeper := _tool_of(present):
        return keeper
    if not intent.base:
        return "it was there before this release"
    if not _may_have_brought(intent.base, item):
        return "it was there before this release brought it"
    for sibling, revision in intent.siblings(release, intent.chart.name):
        with suppress(NotFound):
            # One that was installed before the CRD existed would have made it.
            theirs, made_at = sibling.read(revision), present["metadata"]["creationTimestamp"]
            if theirs.installed_at + locks.SKEW >= datetime.fromisoformat(made_at) and _may_have_brought(theirs, item):
                return f"the release {sibling} has it from the same chart"
    return ""


def _may_have_brought(record: Record, item: Rendered) -> bool:
    """A record holds the files of its own chart, but of subcharts at most their names."""
    is_from_a_subchart = item.source.startswith("charts/") and bool(record.chart_metadata.get("dependencies"))
    return is_from_a_subchart or any(item.name.encode() in text for text in record.crd_files)


def _release_of(cluster: str, present: Tree, own: ReleaseRef | None) -> str:
    templated = manifests.release_marked_on(present)
    written = str(at(present, "metadata", "annotations", RELEASE_ANNOTATION) or "").split("/")
    for namespace, name in (mark for mark in (templated, written) if len(mark) == 2 and all(mark)):
        try:
            if (other := ReleaseRef(cluster, namespace, name)) == own:
                continue
            is_there = bool(history := other.history()) and history[-1].status != "uninstalled"
        except Problem as problem:
            if problem.transient:
                raise
            is_there = True
        if is_there:
            return f"the release {namespace}/{name} keeps it"
    return ""


def _tool_of(present: Tree, *own: str) -> str:
    others = field_sets.managers_of(present, "spec", "versions") - {field_sets.HELM, *own}
    return f"{'a module' if min(others) == crd_writes.MANAGER else min(others)} keeps it" if others else ""


def _is_from_a_newer_chart(intent: Deploy, present: Tree) -> bool:
    name, _, version = str(at(present, "metadata", "annotations", CHART_ANNOTATION)).partition(" ")
    versions = ordering.parse(version), ordering.parse(intent.chart.version)
    return name == intent.chart.name and bool(versions[0] and versions[1] and versions[0] > versions[1])


def _is_crd(item: Rendered) -> bool:
    return (item.api_version, item.kind) == (crd_specs.API_VERSION, crd_specs.KIND)


def _refusal(item: Rendered, reason: str, message: str) -> Refusal:
    return Refusal(**item.summary(), reason=reason, message=message[: entries.MAX_MESSAGE])
