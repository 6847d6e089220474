"""What a rollout has to do. A preview and a run both come through here, and nothing here writes."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from project.common import waves
from project.common.masking import Masker
from project.common.trees import at, digest
from project.kube import api_warnings
from project.operations.planning import Refusal
from releases_app.helm import manifests
from releases_app.installations import masking, resources
from releases_app.installations.observed import servers
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import CLAIM, CONFIG_MAP, SERVICE, STATEFUL_SET, edition_of, name_of
from releases_app.installations.plan import (
    data_losses,
    differences,
    dry_runs,
    leftovers,
    obstacles,
    order,
    shown,
    takeover,
)
from releases_app.installations.plan.data_losses import DataLoss
from releases_app.installations.plan.differences import RECREATE, Difference
from releases_app.installations.plan.goal import Goal
from releases_app.installations.plan.leftovers import Leftovers
from releases_app.installations.plan.shown import UNMET, InstallationName, InstallationPlan, PlannedHost
from releases_app.installations.plan.verdicts import ADD, KEEP, RELOAD, START, STOP, Verdict

NO_SQL = "SQL is off: nothing is drained, copied or awaited, and what a host without a volume holds is unknown."


@dataclass(frozen=True)
class Rollout:
    goal: Goal
    seen: Live
    verdicts: list[Verdict]
    shared: list[Difference]
    changes: list[Difference]  # those, and the ones of the hosts
    left: Leftovers
    losses: list[DataLoss]
    refusals: list[Refusal]
    doubts: list[str]  # what may stop it half-way
    heard: api_warnings.Heard = field(default_factory=api_warnings.Heard)

    @property
    def is_adoption(self) -> bool:
        return bool(self.seen.all(STATEFUL_SET)) and not self.seen.ledger.accepted

    @property
    def is_empty(self) -> bool:
        return not (self.shared or self.left.objects or self.stages)

    @cached_property
    def stages(self) -> list[waves.Stage]:
        due = {each.host.stateful_set: each.replaces_pod for each in self.verdicts if each.action != KEEP}
        return order.stages(self.goal.installation, self.seen, due)

    @property
    def inputs(self) -> dict[str, str]:
        actions = [(each.host.stateful_set, each.action) for each in self.verdicts]
        return {
            "the installation": digest(self.seen.resource and edition_of(self.seen.resource)),
            "the manifest or its templates": digest(self.goal.snapshot.manifest, self.goal.snapshot.templates),
            "what its hosts need": digest(actions, [each.uid for each in self.losses]),
        }

    def plan(self, masker: Masker) -> InstallationPlan:
        completed = self.seen.ledger.completed
        before = completed.manifest if completed else None
        if before == self.goal.snapshot.manifest and self.seen.resource:  # it goes back
            before = resources.manifest_of(self.seen.resource)
        masking.teach(masker, before, self.goal.snapshot.manifest, *self.goal.snapshot.templates)
        masker.learn_secrets(self.goal.secrets.values())
        restarting = {each.host.stateful_set for each in self.verdicts if each.replaces_pod and each.action != STOP}
        changes = [
            *map(shown.deletion, self.left.objects),
            *(shown.change(each, restarting, masker) for each in self.changes),
        ]
        desired_count = sum(len(each.objects.all) for each in self.verdicts) + len(self.goal.surroundings) + 2
        sides = (each and masking.manifest(masker, each) for each in (before, self.goal.snapshot.manifest))
        return InstallationPlan(
            changes=changes,
            unchanged=max(0, desired_count - len(self.changes)),
            losses=[*self.losses],
            notes=[*self._notes(), *self.heard.notes(masker.text)],
            values_diff=manifests.diff(*sides),
            refusals=[replace(each, message=masker.text(each.message)) for each in self.refusals],
            installation=InstallationName(self.seen.namespace, self.seen.name),
            hosts=self._hosts(),
            is_adoption=self.is_adoption,
            restarts=len(restarting),
            inputs=self.inputs,
        )

    def _hosts(self) -> list[PlannedHost]:
        numbers = waves.numbered(self.stages)
        reloads = any(each.body["kind"] == CONFIG_MAP for each in self.shared)
        hosts = []
        for each in self.verdicts:
            host, action, reasons = each.host, each.action, each.reasons
            if action == KEEP and reloads and self.seen.pod(host.stateful_set):
                action, reasons = RELOAD, ["The configuration that all hosts share changes."]
            is_alone = not self.goal.siblings(self.seen, host.stateful_set)
            goes_down = action == STOP or (each.replaces_pod and is_alone and action not in (ADD, START))
            place = host.name, host.cluster, host.shard, host.replica, host.stateful_set
            hosts.append(PlannedHost(*place, action, reasons, numbers.get(host.stateful_set), goes_down))
        last = max(numbers.values(), default=0) + 1
        gone = self.left.of_kind(STATEFUL_SET)
        return hosts + [shown.removal(each, "The manifest no longer has it.", last) for each in gone]

    def _notes(self) -> list[str]:
        notes = [*self.doubts, *self.goal.warnings, *(takeover.notes(self.seen) if self.is_adoption else ())]
        notes += [NO_SQL] * (not servers.has_sql())
        if self.goal.installation.is_suspended:
            notes.append("spec.suspend is set, so nothing is rolled out until it is removed.")
        for claim in (claim for each in self.verdicts for claim in each.objects.claims):
            live, name = self.seen.get(CLAIM, name_of(claim)), name_of(claim)
            if live and differences.size_of(claim) < differences.size_of(live):
                notes.append(f"The claim {name} cannot shrink, and keeps its size.")
            if live and at(claim, "spec", "storageClassName") not in (None, at(live, "spec", "storageClassName")):
                notes.append(f"The claim {name} keeps its storage class. Only new claims get the other.")
        remade = [
            name_of(each.body) for each in self.changes if (each.action, each.body["kind"]) == (RECREATE, SERVICE)
        ]
        notes += [f"The Service {name} has to be made anew, and loses its address." for name in remade]
        return notes + [f"The claim {name_of(each)} is unused, and retained." for each in self.left.kept_claims]


def plan_rollout(goal: Goal, seen: Live, *, removes: bool = True) -> Rollout:
    """A repair `removes` nothing, and does what it can in spite of obstacles."""
    with api_warnings.listening() as heard:
        return replace(_planned(goal, seen, removes), heard=heard)


def _planned(goal: Goal, seen: Live, removes: bool) -> Rollout:
    found = servers.side_by_side(partial(dry_runs.judge, goal, seen), goal.installation.hosts)
    shared = [each for obj in goal.shared_objects(seen) if (each := dry_runs.find(seen, obj)).action]
    host_objects = [obj for each in found for obj in each.objects.all]
    left = leftovers.find(goal, seen, host_objects) if removes else Leftovers([], [])
    changes = [*shared, *(change for each in found for change in each.changes)]
    refusals = [shown.refusal(each.body, each.refusal) for each in changes if each.refusal]
    if not refusals:
        new_pods = [each.objects.stateful_set for each in found if each.action not in (KEEP, RELOAD, STOP)]
        errors = servers.side_by_side(partial(dry_runs.pod_refusal, seen), new_pods)
        refusals = [shown.refusal(obj, error) for obj, error in zip(new_pods, errors, strict=True) if error]
    doubts = []
    for obstacle in obstacles.find(goal, seen, found):
        if obstacle.refuses and removes:
            refusals.append(Refusal(**shown.address(obstacle.stateful_set), reason=UNMET, message=obstacle.message))
        else:
            doubts.append(obstacle.message)
    losses = data_losses.find(goal, seen, left, found)
    return Rollout(goal, seen, found, shared, changes, left, losses, refusals, doubts)
