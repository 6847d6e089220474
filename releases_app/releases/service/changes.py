"""Previewing and requesting changes to a release."""

import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from project.accounts import confinement, scopes_gate
from project.accounts.roles import Actor, Role
from project.clusters import access
from project.common.errors import Conflict, Invalid, StalePlan
from project.common.masking import Masker
from project.common.trees import digest
from project.controls.changes import Change, require_previewer
from project.operations import kinds, previews, waking
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation
from project.operations.planning import Plan
from project.storage import keys
from releases_app.guards import checklist
from releases_app.helm import archives, drift
from releases_app.helm.charts import Chart, SourceNeeded
from releases_app.helm.commands import LONGEST_PHASE, Helm
from releases_app.helm.failures import HelmFailed
from releases_app.helm.records import Header
from releases_app.helm.sides import Side
from releases_app.helm.store import ReleaseRef
from releases_app.plans import blindness, locks, planner
from releases_app.releases import desired
from releases_app.releases.desired import Asked
from releases_app.releases.observed import owners, secrecy
from releases_app.releases.observed.objects import ObjectName
from releases_app.releases.operations import install, recover, repair, repair_record, rollback, test, uninstall, upgrade
from releases_app.releases.operations.steps import Requested
from releases_app.releases.plan import assessment, chart_choice, common, deployments, record_repair, remedies
from releases_app.releases.plan.chart_choice import Choice
from releases_app.releases.plan.common import Planned
from releases_app.releases.plan.survey import Survey, repair_refusal
from releases_app.releases.requests import DeployRequest, RepairRequest, UpgradeRequest

# What a request calls the fields that it is compared with its plan by.
_FIELD_NAMES = dict.fromkeys(("archive", "repository", "source"), "chart")
_HARMLESS_TO_OWNERS = (recover.KIND.name, test.KIND.name, repair_record.KIND.name)

Compute = Callable[[Requested, list[Header], Masker], Planned]


@dataclass
class ReleaseChange(Change[Requested]):
    """Previewing it and running it lead to the same plan function."""

    history: list[Header]
    compute: Compute[Requested]

    def draw_up(self) -> tuple[Plan, Requested]:
        masker = secrecy.masker_for(self.request.release, self.history)
        with nullcontext() if self.actor.is_operator else blindness.blindfolded():
            hider = blindness.for_errors(masker) if isinstance(self.request, DeployRequest) else masker
            planned = common.limited(
                lambda: common.masked(hider, partial(self.compute, self.request, self.history, masker))
            )
        plan = replace(planned.plan, inputs={**common.inputs(self.history), **planned.plan.inputs})
        if self.kind.name not in _HARMLESS_TO_OWNERS:
            plan.notes += owners.notes_on_stack(self.history)
        return plan, self.request.but(seen_warnings=plan.checklist.warnings, found=planned.found)

    def prepare(self) -> None:
        if isinstance(self.request, DeployRequest) and self.request.archive:
            archives.pin(self.request.archive)
        if self.kind.name not in _HARMLESS_TO_OWNERS:
            self.cause = owners.of(self.request.release, self.history).warning

    def start(self, request: Requested, plan: Plan | None, namespaces: Collection[str]) -> Operation:
        if self.kind.name in (rollback.KIND.name, uninstall.KIND.name):
            waking.prompt(*(each.topic for each in Operation.objects.holding(self.target.key)))  # so that they give way
        return super().start(request.but(known_records=[header.uid for header in self.history]), plan, namespaces)


class Repair(Change[RepairRequest]):
    def draw_up(self) -> tuple[Plan, RepairRequest]:
        masker = keys.new_masker()
        survey = Survey.take(self.request.release, self.request.objects, masker)
        return replace(survey.draft(masker).plan, inputs=survey.inputs), self.request


def addressed(cluster: str, namespace: str | None, name: str | None, plan: uuid.UUID | None) -> ReleaseRef:
    if namespace is None or name is None:
        if not plan:
            raise Invalid("`namespace` and `name` are needed, unless `plan` names a preview.")
        planned = previews.find(plan, None, install.KIND).request
        namespace = planned.namespace if namespace is None else namespace
        name = planned.name if name is None else name
    return ReleaseRef.new(cluster, namespace, name)


def installing(actor: Actor, release: ReleaseRef, asked: Asked) -> Change:
    require_previewer(actor, "install a release", asked.plan)
    blindness.expect_guesses(actor)
    scopes_gate.require(actor, release.cluster, release.namespace)
    access.require_namespace(release.cluster, release.namespace)
    access.require_reachable(release.cluster)
    parsed = None if asked.values is None else desired.parse_values(asked.values)
    fields = asked.options(LONGEST_PHASE)
    deployments.require_free(release, history := release.history())
    if not asked.chart.strip() and not asked.plan:
        raise Invalid("`chart` is needed: `repository/name`, or for admins an archive's URL or an oci:// address.")
    choice = chart_choice.named(actor, asked.chart, asked.version)
    fields["values"], origins = secrecy.unmask(parsed, release, history, choice.defaults)
    fields |= {**choice.fields, "server": access.client(release.cluster).server}
    compute = _with_helm(deployments.of_install, release)
    change = _change(actor, install.KIND, "Install", release, history, asked, compute, **fields)
    chart = chart_choice.requested_chart(change.request.archive) if change.request.archive else None
    return _rendering(change, asked, chart, origins, choice)


def upgrading(actor: Actor, release: ReleaseRef, asked: Asked) -> Change:
    require_previewer(actor, "upgrade a release", asked.plan)
    blindness.expect_guesses(actor)
    parsed = None if asked.values is None else desired.parse_values(asked.values, replaces=not asked.reuse_values)
    fields, history = asked.options(LONGEST_PHASE), _changeable_history(release)
    choice = chart_choice.named(actor, asked.chart, asked.version)
    if not asked.chart.strip() and not asked.plan:
        choice = chart_choice.recorded(actor, release, history, asked.version)
    fields["values"], origins = secrecy.unmask(parsed, release, history, choice.defaults)
    fields |= {**choice.fields, "reuse_values": asked.reuse_values}
    if not asked.plan:
        fields["takes_newest"] = bool(asked.chart.strip()) and "://" not in asked.chart and not asked.version.strip()
    compute = _with_helm(deployments.of_upgrade, release)
    change = _change(actor, upgrade.KIND, "Upgrade", release, history, asked, compute, **fields)
    if not change.request.wait and assessment.has_set_gate(release):
        actor.require(Role.ADMIN, assessment.SKIP_SET_GATE)
    return _rendering(change, asked, None if change.request.source else _upgrades_chart(change), origins, choice)


def rolling_back(actor: Actor, release: ReleaseRef, asked: Asked) -> Change:
    require_previewer(actor, "roll back a release", asked.plan)
    history, revision = _changeable_history(release), asked.revision
    target = None if asked.plan and revision is None else remedies.target_revision(release, history, revision)
    fields = {"revision": target, **asked.options(LONGEST_PHASE)}
    change = _change(actor, rollback.KIND, "Roll back", release, history, asked, remedies.of_rollback, **fields)
    return replace(change, title=f"{change.title} to revision {change.request.revision}")


def uninstalling(actor: Actor, release: ReleaseRef, asked: Asked) -> Change:
    require_previewer(actor, "uninstall a release", asked.plan)
    history, fields = _history(release), {"keep_history": asked.keep_history}
    change = _change(actor, uninstall.KIND, "Uninstall", release, history, asked, remedies.of_uninstall, **fields)
    remedies.require_something_left(change.request, history)
    return change


def recovering(actor: Actor, release: ReleaseRef, asked: Asked) -> Change:
    """Asking for it is the person's word that the writer is gone."""
    actor.require(Role.OPERATOR, "recover a release")
    history = _history(release)
    lock = remedies.fingerprint(remedies.locked_revision(release, history))
    if asked.plan and previews.find(asked.plan, release.target, recover.KIND).request.lock != lock:
        raise StalePlan("The plan is stale: the release was written since the preview, so its writer may be alive.")
    change = _change(actor, recover.KIND, "Recover", release, history, asked, remedies.of_recovery, lock=lock)
    return replace(change, lanes=recover.lanes(release))


def testing(actor: Actor, release: ReleaseRef, asked: Asked) -> Change:
    actor.require(Role.OPERATOR, "test a release")
    remedies.tested_revision(release, history := _changeable_history(release))
    return _change(actor, test.KIND, "Test", release, history, asked, remedies.of_tests)


def repairing(actor: Actor, release: ReleaseRef, asked: Asked, only: Sequence[ObjectName] | None = None) -> Change:
    require_previewer(actor, "repair a release", asked.plan)
    access.require_reachable(release.cluster)
    history = release.existing_history()
    if refusal := repair_refusal(release, history):
        raise Conflict(refusal)
    chosen = None if only is None else _keys(release, history[-1], only)
    accepted, named = desired.accepted(asked.accept_refusals), None
    request = RepairRequest.about(release, objects=chosen, known_record=history[-1].uid, accept_refusals=accepted)
    if asked.plan:
        request = (named := previews.find(asked.plan, release.target, repair.KIND)).request
        if chosen not in (None, request.objects):
            raise StalePlan("The plan is stale: it was not previewed with these `objects`. Preview again.")
        with confinement.acting(actor, release.cluster, release.namespace):
            previews.require_fresh(named.inputs, Survey.take(release, request.objects, keys.new_masker()).inputs)
        request = request.but(accept_refusals=accepted or request.accept_refusals)
    return Repair(actor, repair.KIND, release.target, f"Repair {release}", request, named=named)


def repairing_record(actor: Actor, release: ReleaseRef, asked: Asked) -> Change:
    require_previewer(actor, "repair a release's record", asked.plan)
    common.require_installed(release, history := _changeable_history(release), not_in=("uninstalled",))
    return _change(actor, repair_record.KIND, "Repair the record of", release, history, asked, record_repair.of_repair)


def _keys(release: ReleaseRef, newest: Header, names: Sequence[ObjectName]) -> list[str]:
    if not names:
        raise Invalid("Name at least one object to repair.")
    rendered = release.read(newest.revision).objects
    chosen = [name.among(rendered, release) for name in names]
    if exempt := next(filter(drift.is_exempt, chosen), None):
        raise Invalid(f"{exempt.kind} {exempt.name} is exempt from drift detection, so it is not repaired.")
    return sorted({"/".join(item.identity) for item in chosen})


def _history(release: ReleaseRef) -> list[Header]:
    access.require_namespace(release.cluster, release.namespace)
    access.require_reachable(release.cluster)
    return release.existing_history()


def _changeable_history(release: ReleaseRef) -> list[Header]:
    """Waiting makes sense for a pending revision, but an uninstall that is alive leaves nothing to change."""
    history = _history(release)
    if (newest := history[-1]).status == "uninstalling" and not locks.is_abandoned(newest):
        raise Conflict(f"The release {release} is uninstalling. If that is stuck, recover it or uninstall it again.")
    return history


def _helm(release: ReleaseRef) -> Helm:
    return Helm(release.cluster, release.namespace, release.name)


def _with_helm(plan: Callable[..., Planned], release: ReleaseRef) -> Callable[..., Planned]:
    """Helm is set up only once the plan is drawn up, where it acts as a limited person's account."""
    return lambda *arguments: plan(_helm(release), *arguments)


def _upgrades_chart(change: ReleaseChange[UpgradeRequest]) -> Chart:
    """If that has to be looked for, the change's request is told where it was found."""
    release, history = change.request.release, change.history
    base = chart_choice.base_of(release, history)
    try:
        return chart_choice.source_of(change.request, history, base).chart
    except SourceNeeded as lack:
        with confinement.acting(change.actor, release.cluster, release.namespace):
            find = partial(chart_choice.with_found_chart, change.request, history, _helm(release), lack)
            change.request = common.limited(find)
    return chart_choice.source_of(change.request, history, base).chart


def _rendering(
    change: ReleaseChange[Requested], asked: Asked, chart: Chart | None, origins: list[Side], choice: Choice
) -> Change:
    """Refuses now what would be refused later. A chart that has yet to be fetched is None."""
    release, lanes = change.request.release, {}
    if chart:
        chart_choice.require_version(chart, asked.version, is_planned=bool(asked.plan))
        lanes = assessment.needed_lanes(release, chart)

    def compute(request: Requested, history: list[Header], masker: Masker) -> Planned:
        if choice.trouble:
            raise choice.trouble
        for origin in origins:  # or a preview would show an older secret that was moved under an ordinary name
            origin.teach(masker)
        try:
            return change.compute(request, history, masker)
        except HelmFailed as failure:
            if isinstance(asked.values, str) and "specifications of the schema" in str(failure):
                places = desired.located(str(failure), asked.values, chart.name if chart else "")
                failure.args = ("\n".join([str(failure), *places]),)
            raise

    return replace(change, compute=compute, lanes={**lanes, release.key: EXCLUSIVE})


def _change(
    actor: Actor,
    kind: kinds.Kind[Requested],
    verb: str,
    release: ReleaseRef,
    history: list[Header],
    asked: Asked,
    compute: Compute[Requested],
    **fields: object,
) -> ReleaseChange[Requested]:
    """A named plan supplies the `fields` that are None, and must agree with the rest."""
    if named := (previews.find(asked.plan, release.target, kind) if asked.plan else None):
        planned = named.request.model_dump(mode="json")
        for key, value in fields.items():
            if value is not None and digest(value) != digest(planned[key]):
                name = _FIELD_NAMES.get(key, key)
                raise StalePlan(f"The plan is stale: it was not previewed with this `{name}`. Preview again.")
        current = common.inputs(history) | planner.registry_inputs(release.cluster) | assessment.inputs(release)
        previews.require_fresh(named.inputs, current)
    request = named.request if named else kind.request.about(release, **fields)
    # Both can be given with a plan that showed the failure. The overrides of an admin's plan still take an admin.
    request = request.but(
        overrides=checklist.checked_overrides(actor, asked.overrides or request.overrides),
        accept_refusals=desired.accepted(asked.accept_refusals or request.accept_refusals),
    )
    return ReleaseChange(actor, kind, release.target, f"{verb} {release}", request, history, compute, named=named)
