"""Previewing and requesting rollouts: of a stack, of one release's new version, or back again."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from project.accounts import audit, confinement, scopes_gate
from project.accounts.roles import COMMAND_LINE, Actor, Role
from project.clusters import access
from project.common.errors import Conflict, Invalid, NotFound, StalePlan
from project.common.targets import Target
from project.common.trees import digest, merge
from project.controls.changes import PlannedChange, require_previewer
from project.live import feed
from project.operations import previews, queries, service, steering
from project.operations.models import Operation
from project.operations.planning import Plan, listed
from project.operations.rollouts import UNDO_STAGE, Action, PlannedStage
from project.storage.transactions import writing
from releases_app.guards import checklist
from releases_app.helm import archives
from releases_app.helm.commands import LONGEST_PHASE
from releases_app.plans import blindness
from releases_app.releases.observed import secret_values
from releases_app.releases.plan import assessment
from releases_app.stacks.desired import order, wishes
from releases_app.stacks.desired.document import PromotionIn, StackIn, StackReleaseIn, StagedIn
from releases_app.stacks.desired.wishes import Goal, Wish
from releases_app.stacks.models import TOPIC, Member, Placement, Rollout, Stack
from releases_app.stacks.observed import standing
from releases_app.stacks.operations.requests import RolloutRequest
from releases_app.stacks.operations.rollout import KIND
from releases_app.stacks.plan import drafts, leftovers, looks, promotions, undoing
from releases_app.stacks.plan.chart_choice import Charts
from releases_app.stacks.plan.drafts import Draft

_STAND_IN = "value-from-a-Secret"


@dataclass
class RolloutChange(PlannedChange[RolloutRequest]):
    draft: Draft
    charts: Charts | None = None  # None if the draft is stored already
    obstacles: Sequence[str] = ()  # that only a named plan gets past

    def preview(self) -> Plan:
        """One that was planned blind is not kept, since it does not show what would run."""
        is_blind = not self.actor.is_operator or (self.charts and self.charts.local and not self.actor.is_admin)
        steps = [step for step, _ in order.agenda(self.draft.rollout.planned_stages)]
        if is_blind:
            return replace(previews.described(self.kind, self.target, self.warning_of(self.plan)), steps=steps)
        self._keep_charts()
        with writing():
            self._store()
        return replace(super().preview(), steps=steps)

    def prepare(self) -> None:
        replaced = Rollout.objects.filter(operation__in=Operation.objects.on(self.target.key))
        _require_reach(self.actor, (place for places in replaced.values_list("places", flat=True) for place in places))
        if self.draft.rollout.admin_only:
            self.actor.require(Role.ADMIN, self.draft.rollout.admin_only)
        if self.obstacles:
            advice = "To go on all the same, preview it and name that plan: `--dry-run`, then `--plan ID`."
            raise Conflict(" ".join([*self.obstacles, advice]))
        self._keep_charts()

    def require_possible(self, plan: Plan) -> None:
        drafts.require_possible(plan.refusals, "Nothing was changed.")

    def start(self, request: RolloutRequest, plan: Plan | None, namespaces: Collection[str]) -> Operation:
        rollout = self.draft.rollout
        self._store()
        archives.pin(*{each.wish.get("archive", "") for each in self.draft.placements})
        if rollout.undoes:
            _make_way(self.actor, self.draft)
        operation = service.submit(
            self.kind,
            target=self.target,
            title=self.title,
            request=request,
            actor=self.actor,
            supersede_key="" if rollout.undoes else self.kind.name,
            plan=plan,
            namespaces=namespaces,
            cause=self.purpose,
            audited=f"{self.purpose} {self.plan.headline}".strip(),
            steps=[step for step, _ in order.agenda(rollout.planned_stages)],
        )
        if not Rollout.objects.filter(id=rollout.id, operation=None).update(operation=operation):
            raise StalePlan("That plan was applied already. Preview again.")
        feed.publish(TOPIC)
        return operation

    def _keep_charts(self) -> None:
        if self.charts:
            self.charts.keep()

    def _store(self) -> None:
        if self.charts:
            self.draft.rollout.save()
            Placement.objects.bulk_create(self.draft.placements)


def applying(actor: Actor, asked: StackIn) -> RolloutChange:
    require_previewer(actor, "apply a stack", asked.plan)
    blindness.expect_guesses(actor)
    if asked.plan:
        return _named(actor, asked.plan, asked, "stack")
    if not asked.name or asked.releases is None:
        raise wishes.refuse("", "A stack needs a `name` and `releases`, unless `plan` names a preview.")
    labels, charts = _labels(), Charts(actor, asked.charts)
    stages = wishes.staged(asked.stages, labels)
    for cluster in (each for stage in stages for each in stage.clusters if not actor.reaches_into(each)):
        scopes_gate.require(actor, cluster, "")  # before any message can name it
    wished = wishes.of_stack(asked.name, asked.releases, stages, labels, LONGEST_PHASE)
    members = list(Member.objects.filter(stack=asked.name))
    left, notes = leftovers.of_stack(asked, wished, members, stages)
    _require_reach(
        actor, [*(each.place for each in (*wished, *left)), *(f"{m.cluster_id}/{m.namespace}" for m in members)]
    )
    wished = [_completed(wish, asked.releases[int(wish.field.partition(".")[2])], charts) for wish in wished]
    if not actor.is_operator:
        wished = _without_new_secrets(actor, wished, members, notes)
    rollout = Rollout(target=Target.stack(asked.name).key, title=f"Roll out the stack {asked.name}", stack=asked.name)
    rollout.on_failure, rollout.notes = asked.on_failure, notes
    draft, _ = _draft(actor, rollout, stages, wishes.removals_in_turn([*wished, *left]), charts)
    passed = _passed(asked.name, members, stages)
    for wish, placement in zip(wished, draft.placements, strict=False):
        placement.has_passed = (wish.key, wish.stage, wish.fingerprint) in passed
    return _change(actor, draft, asked, charts)


def promoting(actor: Actor, asked: PromotionIn) -> RolloutChange:
    require_previewer(actor, "promote a release", asked.plan)
    if asked.plan:
        return _named(actor, asked.plan, asked, "promotion")
    if not (asked.namespace and asked.name and asked.version and asked.stages):
        raise Invalid("A promotion needs `namespace`, `name`, `version` and `stages`, unless `plan` names a preview.")
    stages, charts = wishes.staged(asked.stages, _labels()), Charts(actor)
    _require_reach(actor, (f"{cluster}/{asked.namespace}" for stage in stages for cluster in stage.clusters))
    stages, wished, version = promotions.wished(actor, asked.namespace, asked.name, asked, stages, charts)
    target = Target.promotion(asked.namespace, asked.name)
    rollout = Rollout(target=target.key, title=f"Promote {target.name} to {version}", on_failure=asked.on_failure)
    draft, _ = _draft(actor, rollout, stages, wished, charts)
    return _change(actor, draft, asked, charts)


def undoing_of(actor: Actor, operation_id: int, plan: uuid.UUID | None = None) -> RolloutChange:
    require_previewer(actor, "undo a rollout", plan)
    if not (source := Rollout.objects.filter(operation=queries.get_for(actor, operation_id)).first()):
        raise NotFound(f"Operation {operation_id} is not a rollout.")
    if source.undoes:
        raise Conflict(f"Operation {operation_id} is an undo. To go forward again, request the rollout anew.")
    if plan:
        if (change := _named(actor, plan, None, Target.parse(source.target).kind)).draft.rollout.undoes != operation_id:
            raise StalePlan("That plan was made for another change. Preview again.")
        return change
    wished, notes = undoing.wishes_for(source)
    clusters = list(dict.fromkeys(wish.cluster for wish in wished))
    rollout = Rollout(target=source.target, title=f"Undo operation {operation_id}: {source.title}", undoes=operation_id)
    rollout.notes, charts = notes, Charts(actor)
    draft, obstacles = _draft(
        actor, rollout, [PlannedStage(UNDO_STAGE, clusters, at_once=len(clusters))], wished, charts
    )
    if not any(each.is_changed for each in draft.placements):
        raise Conflict(" ".join([f"Operation {operation_id} has left nothing that can be undone.", *rollout.notes]))
    return replace(_change(actor, draft, None, charts), obstacles=obstacles)


def forget(actor: Actor, name: str) -> None:
    """Its releases stay as they are, and are free for another stack."""
    actor.require(Role.OPERATOR, "forget a stack")
    with writing():
        if not (stack := Stack.objects.filter(name=name, is_forgotten=False).first()):
            raise NotFound(f"There is no stack named {name[:100]}.")
        _require_reach(actor, ("/".join(each) for each in stack.members.values_list("cluster", "namespace")))
        if busy := Operation.objects.on(stack.target.key).first():
            raise Conflict(f"Operation {busy.id} is rolling it out. Wait for it, or cancel it.")
        stack.members.all().delete()
        Stack.objects.filter(name=name).update(is_forgotten=True)
        audit.record(actor, "stack.forget", stack.target.key)
        feed.publish(TOPIC)


def _completed(wish: Wish, release: StackReleaseIn, charts: Charts) -> Wish:
    with wishes.at(f"{wish.field}.overrides"):  # that they take an admin counts only when it is applied
        options = {**wish.options, "overrides": checklist.checked_overrides(COMMAND_LINE, release.overrides)}
    with wishes.at(f"{wish.field}.chart"):
        chart = charts.choose(release.chart, release.version, release.repository) if release.installed else {}
    return wish.model_copy(update={"options": options, **chart})


def _without_new_secrets(actor: Actor, wished: list[Wish], members: Iterable[Member], notes: list[str]) -> list[Wish]:
    """Or a planner could compare any Secret of a namespace with those of the release."""
    known = {(member.ref.key, each["secret"], each["key"]) for member in members for each in member.values_from}
    found = []
    for wish in wished:
        if new := [each for each in wish.values_from if (wish.key, each.secret, each.key) not in known]:
            with confinement.acting(actor, wish.cluster, wish.namespace), looks.blaming(wish):
                secret_values.read(looks.ref(wish), wish.values_from)  # all, while each has its place in the request
            stand_ins = secret_values.as_values({each.keys: _STAND_IN for each in new})
            notes.append(f"{looks.about(wish)}: this preview has a stand-in for {listed(each.path for each in new)}.")
            old = [each for each in wish.values_from if each not in new]
            wish = wish.model_copy(update={"values": merge(wish.values or {}, stand_ins), "values_from": old})
        found.append(wish)
    return found


def _labels() -> wishes.Labels:
    return {cluster.name: cluster.all_labels for cluster in access.every()}


def _require_reach(actor: Actor, places: Iterable[str]) -> None:
    for place in set(places):
        scopes_gate.require(actor, *place.split("/"))


def _draft(
    actor: Actor, rollout: Rollout, stages: Sequence[PlannedStage], wished: Sequence[Wish], charts: Charts
) -> tuple[Draft, list[str]]:
    """With what stands in the way of an undo."""
    with archives.lending(charts.local):
        drawn = list(zip(wished, drafts.draw(actor, wished), strict=True))
    obstacles = [f"{looks.about(wish)}: {each.obstacle}" for wish, each in drawn if each.obstacle]
    unread = [
        f"{looks.about(wish)}: {why}"
        for wish, each in drawn
        if not each.placement.is_changed
        for why in each.plan.notes
    ]
    rollout.stages, rollout.places = [asdict(stage) for stage in stages], sorted({wish.place for wish in wished})
    rollout.notes = [*rollout.notes, *charts.notes, *obstacles, *unread]
    rollout.admin_only = next(filter(None, map(_takes_an_admin, wished)), "")
    for _, each in drawn:
        each.placement.rollout = rollout
    return Draft(rollout, [each.placement for _, each in drawn]), obstacles


def _takes_an_admin(wish: Wish) -> str:
    """Also where nothing changes, since its release may have to be planned again."""
    if wish.is_local:
        return "apply a local chart"
    if wish.options.get("overrides"):
        return "override a premise"
    skips_gate = wish.goal == Goal.DEPLOY and wish.options.get("wait") is False
    return assessment.SKIP_SET_GATE * (skips_gate and assessment.has_set_gate(looks.ref(wish)))


def _passed(name: str, members: Iterable[Member], stages: Iterable[PlannedStage]) -> set[tuple[str, str, str]]:
    """The key, stage and fingerprint of each that has passed all that its stage asks now."""
    before = {each["name"]: each for stack in Stack.objects.filter(name=name) for each in stack.stages}
    asks_no_more = {
        stage.name
        for stage in stages
        if (was := before.get(stage.name)) and stage.tests <= was["tests"] and stage.soak <= was["soak"]
    }
    return {(m.ref.key, m.stage, m.fingerprint) for m in members if m.has_passed and m.stage in asks_no_more}


def _surroundings(rollout: Rollout) -> dict[str, str]:
    """What its plan rests on besides the releases."""
    applied = Stack.objects.filter(name=rollout.stack).values_list("applied_at", "is_forgotten")
    return (
        {} if rollout.undoes else {"the stack": digest(str(list(applied))), "the clusters' labels": digest(_labels())}
    )


def _fingerprint(asked: StagedIn | None) -> str:
    return digest(asked.model_dump(mode="json", exclude={"plan"})) if asked else ""


def _change(actor: Actor, draft: Draft, asked: StagedIn | None, charts: Charts) -> RolloutChange:
    request = RolloutRequest(rollout=draft.rollout.id, asked=_fingerprint(asked))
    target = Target.parse(draft.rollout.target)
    (plan := draft.plan()).inputs |= _surroundings(draft.rollout)
    return RolloutChange(actor, KIND, target, draft.rollout.title, request, plan, draft, charts)


def _named(actor: Actor, plan_id: uuid.UUID, asked: StagedIn | None, kind: str) -> RolloutChange:
    """Nothing is planned again. Its releases must be as they were, and each child checks the rest."""
    named = previews.find(plan_id, None, KIND)
    rollout = Rollout.objects.filter(id=named.request.rollout, target__startswith=f"{kind}:").first()
    if not rollout or (asked and rollout.undoes):
        raise StalePlan("That plan has expired, or was made for another change. Preview again.")
    _require_reach(actor, rollout.places)
    if rollout.operation_id:
        raise StalePlan(f"That plan was applied already, by operation {rollout.operation_id}. Preview again.")
    if asked and not asked.is_only_a_plan and _fingerprint(asked) != named.request.asked:
        raise StalePlan("The plan is stale: it was previewed for something other than this. Preview again.")
    draft = Draft(rollout, list(rollout.placements.all()))
    read = [each for each in draft.placements if each.action != Action.ORPHAN]
    histories = standing.histories(actor, read)
    now = drafts.inputs((each, standing.basis(histories[each.cluster, each.namespace, each.name])) for each in read)
    previews.require_fresh(named.inputs, now | _surroundings(rollout))
    request = named.request.but(shown_losses=[])
    return RolloutChange(
        actor, KIND, Target.parse(rollout.target), rollout.title, request, draft.plan(), draft, named=named
    )


def _make_way(actor: Actor, undo: Draft) -> None:
    source = Rollout.objects.filter(operation=undo.rollout.undoes).first()
    if not source or undoing.begun(source.id).filter(action__in=undoing.UNDOABLE).count() != len(undo.placements):
        raise StalePlan("The plan is stale: the rollout has gone on since. Pause it, and preview again.")
    for other in Operation.objects.on(source.target):
        if other.id != source.operation_id:
            raise Conflict(f"Operation {other.id} ({other.title}) has not finished. Wait for it, or cancel it.")
        steering.cancel(actor, other.id)
