"""The plan for one release in one cluster. It comes from the functions that plan a single change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from project.clusters import access
from project.common.errors import Invalid
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.operations.lanes import EXCLUSIVE
from project.operations.planning import CREATE, Plan, listed
from project.operations.rollouts import Action
from releases_app.guards import declarations
from releases_app.guards.premises import App
from releases_app.helm import crd_specs, records
from releases_app.helm.commands import Helm
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Header, Record
from releases_app.plans import blindness, crds, forecasts, planner, rendering, unfinished_hooks
from releases_app.plans.intents import Deploy, Rollback
from releases_app.releases.observed import neighbours, owners, secrecy
from releases_app.releases.plan import assessment, common, deployments, remedies
from releases_app.releases.plan.common import Planned
from releases_app.releases.plan.survey import Survey
from releases_app.releases.requests import (
    DeployRequest,
    Expected,
    InstallRequest,
    ReleaseRequest,
    RepairRequest,
    RollbackRequest,
    UninstallRequest,
    UpgradeRequest,
)
from releases_app.stacks.desired.wishes import Goal, Wish
from releases_app.stacks.models import Placement
from releases_app.stacks.observed import standing
from releases_app.stacks.plan import looks
from releases_app.stacks.plan.looks import Look


@dataclass(frozen=True)
class Brought:
    """What changes leave behind for the releases after them."""

    crds: Mapping[str, Tree] = field(default_factory=dict)
    names: frozenset[str] = frozenset()
    apps: Mapping[str, App | None] = field(default_factory=dict)

    def __or__(self, other: "Brought") -> "Brought":
        return Brought({**self.crds, **other.crds}, self.names | other.names, {**self.apps, **other.apps})


@dataclass(frozen=True)
class Drawn:
    placement: Placement
    plan: Plan = field(default_factory=Plan)
    brought: Brought = field(default_factory=Brought)
    created: Mapping[tuple[str, ...], Rendered] = field(default_factory=dict)  # what no other release may create too
    obstacle: str = ""  # to an undo that nobody has previewed


def stack_labels(wish: Wish) -> dict[str, str]:
    hidden = {records.hidden_label(each.keys): "true" for each in wish.values_from}
    return {records.STACK_LABEL: wish.stack, records.INPUTS_LABEL: wish.fingerprint, **hidden} if wish.stack else {}


def is_quick(wish: Wish, look: Look) -> bool:
    """Whether `draw` has nothing to read for it."""
    return wish.goal == Goal.LEAVE or bool(look.is_as_wished and not (look.has_drifted or look.may_lack_crds))


def draw(wish: Wish, look: Look, before: Brought) -> Drawn:
    if wish.goal == Goal.LEAVE:
        return Drawn(_placement(wish, look, Action.ORPHAN))
    if is_quick(wish, look):
        return _unchanged(wish, look)
    masker = secrecy.masker_for(looks.ref(wish), look.history)
    draw_up = {Goal.DEPLOY: _of_deploy, Goal.UNDO: _of_undo}.get(wish.goal, _of_removal)
    hider = blindness.for_errors(masker) if wish.goal == Goal.DEPLOY else masker
    with neighbours.foreseeing(before.apps):
        return common.limited(lambda: common.masked(hider, lambda: draw_up(wish, look, before, masker)))


def _placement(wish: Wish, look: Look, action: Action, **fields: object) -> Placement:
    where = {name: getattr(wish, name) for name in ("stage", "cluster", "namespace", "name", "after")}
    is_removal = wish.goal in (Goal.REMOVE, Goal.PRUNE)
    basis = standing.basis(look.history)
    return Placement(**where, action=action, is_removal=is_removal, basis=basis, wish=wish.stored(), **fields)


def _as_it_is(wish: Wish, look: Look) -> Tree:
    needs_labels = wish.stack and (look.history[-1].stack, look.history[-1].declared) != (wish.stack, wish.fingerprint)
    return {
        "chart": look.chart,
        "from_chart": look.chart,
        "has_tests": look.has_tests,
        "needs_labels": bool(needs_labels),
    }


def _unchanged(wish: Wish, look: Look, notes: Sequence[str] = (), unknowns: Sequence[str] = ()) -> Drawn:
    fields = {**_as_it_is(wish, look), "plan": Plan(unknowns=[*unknowns]).shown() if unknowns else {}}
    placement = _placement(wish, look, Action.ADOPT if fields["needs_labels"] else Action.UNCHANGED, **fields)
    return Drawn(placement, Plan(notes=[*look.notes, *notes]))


def _change(wish: Wish, look: Look, action: Action, request: ReleaseRequest, plan: Plan, **fields: object) -> Placement:
    created = [each.kind for each in plan.changes if each.action == CREATE]
    about = common.inputs if action == Action.REPAIR else common.inputs_with_stack  # a repair may follow its adoption
    expected = Expected(about(look.history) | plan.inputs, created)
    request = request.but(known_records=[each.uid for each in look.history], expected=expected)
    fields = {"lanes": {wish.key: EXCLUSIVE}, **fields}
    return _placement(wish, look, action, request=request.stored(), plan=plan.shown(), **fields)


def _of_deploy(wish: Wish, look: Look, before: Brought, masker: Masker) -> Drawn:
    if look.is_as_wished and not (look.may_lack_crds and _lacks_crds(wish, look, masker)):
        return _of_drift(wish, look, masker)
    request, made = _rendered(wish, look, before, masker)
    draft, plan, release = made.draft, made.plan, request.release
    assert draft and draft.output and isinstance(draft.intent, Deploy)
    intent = draft.intent
    if not wish.archive:
        looks.require_version(wish, intent.chart.version)
    may_be_same = look.is_as_wished is None and not (plan.writes or plan.refusals)
    if may_be_same and intent.base and (blindness.is_on() or _renders_the_same(intent.base, draft.output)):
        return _unchanged(wish, look, unknowns=plan.unknowns * blindness.is_on())
    if before.apps and intent.templates.uses_lookup:
        plan.inputs.pop(planner.LOOKED_UP, None)
        plan.unknowns.append("Its `lookup` may find more once the releases that it needs have changed.")
    if not wish.stack:
        plan.notes += owners.notes_on_stack(look.history)
    placement = _change(
        wish,
        look,
        Action.UPGRADE if intent.base else Action.INSTALL,
        request.but(
            found=made.found, rendered=None if blindness.is_on() else rendering.to_keep(intent, draft.output.raw)
        ),
        plan,
        chart=intent.chart.label,
        from_chart=intent.base.chart_label if intent.base else "",
        has_tests=any("test" in (hook.get("events") or ()) for hook in draft.output.hooks),
        hazard=_hazard(made),
        lanes={**assessment.needed_lanes(release, intent.chart), wish.key: EXCLUSIVE},
    )
    definitions = (item for item in (*draft.crd_draft.due, *draft.output.objects) if item.kind == crd_specs.KIND)
    new = [each.item for each in draft.found.written if each.item.name and not each.live]
    needs = neighbours.needs_of(release, intent.chart.metadata)
    brought = Brought(
        {item.name: item.body for item in definitions},
        frozenset([*(item.name for item in new), *[wish.namespace] * draft.creates_namespace]),
        {wish.label: App(wish.label, intent.chart.name, wish.repository, intent.chart.version, needs)},
    )
    client = access.client(wish.cluster)
    return Drawn(placement, plan, brought, {forecasts.key_of(client, item): item for item in new})


def _lacks_crds(wish: Wish, look: Look, masker: Masker) -> bool:
    request = UpgradeRequest.about(looks.ref(wish), **wish.options, archive=wish.archive)
    intent, _ = deployments.intend_upgrade(request, look.history)
    definitions = common.masked(masker, lambda: rendering.crds_of(intent))  # Helm gets the real values
    return bool(crds.of_chart(intent, definitions, masker).plan.changes)


def _renders_the_same(base: Record, output: rendering.Output) -> bool:
    """Objects that were edited into the same state do not count, or the next repair would undo the change."""

    def contents(objects: Sequence[Rendered], hooks: Sequence[Tree]) -> list[str]:
        return sorted([*(digest(item.body) for item in objects), *(str(hook.get("manifest")) for hook in hooks)])

    return contents(base.objects, base.hooks) == contents(output.objects, output.hooks)


def _hazard(made: Planned) -> str:
    assert made.draft and made.guard
    if taken := [f"{each.item.kind} {each.item.name}" for each in made.draft.found.adopted]:
        return f"Going back deletes {listed(taken)}, which it took over."
    action, because = declarations.policy(made.guard.on_failure, after_script=bool(made.guard.scripts))
    return f"It is not meant to be rolled back unasked, because {because}." * (action == declarations.HOLD)


def _rendered(wish: Wish, look: Look, before: Brought, masker: Masker) -> tuple[DeployRequest, Planned]:
    release, history = looks.ref(wish), look.history
    values, origins = looks.real_values(wish, history)
    for origin in origins:
        origin.teach(masker)
    fields = {**wish.options, "values": values, "values_from": wish.values_from, "labels": stack_labels(wish)}
    fields |= {"archive": wish.archive, "repository": wish.repository}
    helm, coming = (
        Helm(wish.cluster, wish.namespace, wish.name),
        deployments.Coming([*before.crds.values()], [*before.names], look.has_plain_namespace),
    )
    if look.is_installed and not _starts_afresh(wish, history):
        upgrade = UpgradeRequest.about(release, **fields)
        return upgrade, deployments.of_upgrade(helm, upgrade, history, masker, coming)
    if not (wish.archive and wish.stack):
        raise Invalid("It is not installed, so it needs a `chart`." if wish.stack else "It is no longer installed.")
    server = access.client(wish.cluster).server
    install = InstallRequest.about(release, **fields, server=server, is_again=look.is_installed)
    return install, deployments.of_install(helm, install, history, masker, coming)


def _starts_afresh(wish: Wish, history: list[Header]) -> bool:
    """An install would pass over the guard's settings."""
    release = looks.ref(wish)
    can_install = wish.archive and wish.stack and history[-1].status == "failed" and not neighbours.settings_of(release)
    return bool(can_install) and unfinished_hooks.has_made_nothing(release, history)


def _of_drift(wish: Wish, look: Look, masker: Masker) -> Drawn:
    survey = Survey.take(release := looks.ref(wish), None, masker)
    plan = survey.draft(masker).plan
    if not survey.due:
        return _unchanged(wish, look, plan.notes, plan.unknowns)
    accepted = wish.options.get("accept_refusals")
    request = RepairRequest.about(release, known_record=look.history[-1].uid, accept_refusals=accepted)
    return Drawn(_change(wish, look, Action.REPAIR, request, plan, **_as_it_is(wish, look)), plan)


def _of_removal(wish: Wish, look: Look, before: Brought, masker: Masker) -> Drawn:
    if not look.is_installed or (wish.goal == Goal.PRUNE and look.history[-1].stack != wish.stack):
        return Drawn(_placement(wish, look, Action.UNCHANGED))
    request = UninstallRequest.about(looks.ref(wish), **wish.options)
    plan = remedies.of_uninstall(request, look.history, masker).plan
    placement = _change(wish, look, Action.UNINSTALL, request, plan, from_chart=plan.chart or "")
    return Drawn(placement, plan, Brought(apps={wish.label: None}))


def _of_undo(wish: Wish, look: Look, before: Brought, masker: Masker) -> Drawn:
    release, history = looks.ref(wish), look.history
    nothing = Drawn(_placement(wish, look, Action.UNCHANGED))
    if not look.is_installed:
        return nothing if wish.was_installed else replace(nothing, obstacle="It was uninstalled since.")
    if not (own := [each for each in history if each.writer == wish.writer]):
        is_forgotten = bool(wish.known_records) and {each.uid for each in history}.isdisjoint(wish.known_records[-1:])
        return replace(nothing, obstacle="Its history no longer reaches back that far." * is_forgotten)
    since = f"It has changed since, up to revision {history[-1].revision}." if history[-1] != own[-1] else wish.hazard
    if wish.was_installed:
        return replace(_of_removal(wish, look, before, masker), obstacle=since)
    if not (good := _last_good(history, own[0])):
        return replace(nothing, obstacle="It has no earlier revision that was deployed and passed its health gate.")
    if history[-1].is_good and release.read(history[-1].revision).replayed_revision == good.revision:
        return nothing
    request = RollbackRequest.about(release, **wish.options, revision=good.revision)
    made = remedies.of_rollback(request, history, masker)
    intent = made.draft.intent if made.draft else None
    assert isinstance(intent, Rollback) and intent.base
    charts = {"chart": intent.target.chart_label, "from_chart": intent.base.chart_label}
    brought = Brought(apps={wish.label: replace(neighbours.app_of(release, intent.target, ()), healthy=True)})
    return Drawn(_change(wish, look, Action.ROLLBACK, request, made.plan, **charts), made.plan, brought, obstacle=since)


def _last_good(history: list[Header], before: Header) -> Header | None:
    return next((each for each in reversed(history) if each.revision < before.revision and each.is_good), None)
