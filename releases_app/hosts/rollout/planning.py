"""The plan of a rollout. A preview and a run both come through here, and nothing here writes."""

from collections import Counter
from dataclasses import dataclass, fields
from functools import cached_property, partial

from project.common.errors import Invalid
from project.common.masking import Masker
from project.common.trees import Tree, at, digest
from project.kube.errors import ApiError
from project.operations.planning import Loss
from releases_app.helm import manifests
from releases_app.hosts import masking, resources
from releases_app.hosts.rollout import (
    differences,
    leftovers,
    membership,
    obstacles,
    scene,
    servers,
    takeover,
    verdicts,
    waves,
)
from releases_app.hosts.rollout.differences import RECREATE, Difference
from releases_app.hosts.rollout.leftovers import Leftovers, Stake
from releases_app.hosts.rollout.scene import CLAIM, CONFIG_MAP, SECRET, SERVICE, STATEFUL_SET, Scene
from releases_app.hosts.rollout.verdicts import ADD, KEEP, RELOAD, REMOVE, START, STOP, Verdict
from releases_app.hosts.rollout.wanted import Wanted

_BEGUN, _DOWN, _EMPTY, _SERVING = range(4)

NO_SQL = "SQL is off: nothing is drained, copied or awaited, and what a host without a volume holds is unknown."
UNMET = "unmet"  # as the reason of a refusal: the cluster would accept the object, but its host could not join


@dataclass(frozen=True)
class Plan:
    wanted: Wanted
    seen: Scene
    verdicts: list[Verdict]
    shared: list[Difference]
    left: Leftovers
    losses: list[Stake]
    refusals: list[Tree]
    doubts: list[str]  # what may stop it half-way

    @property
    def is_adoption(self) -> bool:
        return bool(self.seen.all(STATEFUL_SET)) and not self.seen.ledger.accepted

    @property
    def is_empty(self) -> bool:
        return not (self.shared or self.left.objects or self.stages)

    @cached_property
    def stages(self) -> list[waves.Stage]:
        busy = {each.host.stateful_set: each for each in self.verdicts if each.action != KEEP}
        members = [name for name in self.wanted.hosts if membership.has_data(self.seen, name)]
        is_down = not any(self.seen.pod(name) for name in members)  # so there is nothing to protect
        is_founding = all(
            membership.record_of(self.seen, name).is_founder and not each.replaces_pod for name, each in busy.items()
        )
        if is_down or is_founding or self.wanted.installation.is_stopped:
            return waves.all_at_once(busy)
        stages = []
        for cluster in self.wanted.installation.clusters:
            shards = ([each.stateful_set for each in shard.hosts] for shard in cluster.shards)
            queues = [sorted(filter(busy.__contains__, shard), key=self._urgency) for shard in shards]
            # A host that an earlier attempt left down is the one to try the change on.
            queues.sort(key=lambda queue: not any(membership.record_of(self.seen, n).is_starting for n in queue))
            at_once = waves.width(len(cluster.shards), cluster.threads, cluster.concurrency_percent)
            stages += waves.canary_first(queues, at_once)
        return stages

    @property
    def inputs(self) -> dict[str, str]:
        actions = [(each.host.stateful_set, each.action) for each in self.verdicts]
        return {
            "the installation": digest(self.seen.resource and scene.edition_of(self.seen.resource)),
            "the manifest or its templates": digest(self.wanted.snapshot.manifest, self.wanted.snapshot.templates),
            "what its hosts need": digest(actions, [each.uid for each in self.losses]),
        }

    def shown(self, masker: Masker) -> Tree:
        completed = self.seen.ledger.completed
        before = completed.manifest if completed else None
        if before == self.wanted.snapshot.manifest and self.seen.resource:  # it goes back
            before = resources.manifest_of(self.seen.resource)
        masking.teach(masker, before, self.wanted.snapshot.manifest, *self.wanted.snapshot.templates)
        masker.learn_secrets(self.wanted.secrets.values())
        restarting = {each.host.stateful_set for each in self.verdicts if each.replaces_pod and each.action != STOP}
        found = [*self.shared, *(change for each in self.verdicts for change in each.changes)]
        changes = [deletion(each) for each in self.left.objects] + [_change(each, restarting, masker) for each in found]
        wanted_count = sum(len(each.objects.all) for each in self.verdicts) + len(self.wanted.surroundings) + 2
        body = outline(self.seen, changes, self._hosts(), self.losses, self._notes())
        body["summary"] |= {"restart": len(restarting), "unchanged": max(0, wanted_count - len(found))}
        sides = (each and masking.manifest(masker, each) for each in (before, self.wanted.snapshot.manifest))
        refusals = [{**each, "message": masker.text(each["message"])} for each in self.refusals]
        return body | {"values_diff": manifests.diff(*sides), "refusals": refusals, "is_adoption": self.is_adoption}

    def _urgency(self, stateful_set: str) -> int:
        return urgency(self.seen, stateful_set)

    def _hosts(self) -> list[Tree]:
        numbers = waves.numbered(self.stages)
        reloads = any(each.body["kind"] == CONFIG_MAP for each in self.shared)
        hosts = []
        for each in self.verdicts:
            host, action, reasons = each.host, each.action, each.reasons
            if action == KEEP and reloads and self.seen.pod(host.stateful_set):
                action, reasons = RELOAD, ["The configuration that all hosts share changes."]
            is_alone = not siblings(self.wanted, self.seen, host.stateful_set)
            goes_down = action == STOP or (each.replaces_pod and is_alone and action not in (ADD, START))
            place = {field: getattr(host, field) for field in ("name", "cluster", "shard", "replica", "stateful_set")}
            wave = numbers.get(host.stateful_set)
            hosts.append({**place, "action": action, "reasons": reasons, "wave": wave, "downtime": goes_down})
        last = max(numbers.values(), default=0) + 1
        gone = self.left.of_kind(STATEFUL_SET)
        return hosts + [removal(each, "The manifest no longer has it.", last) for each in gone]

    def _notes(self) -> list[str]:
        notes = [*self.doubts, *self.wanted.warnings, *(takeover.notes(self.seen) if self.is_adoption else ())]
        notes += [NO_SQL] * (not servers.has_sql())
        if self.wanted.installation.is_suspended:
            notes.append("spec.suspend is set, so nothing is rolled out until it is removed.")
        for claim in (claim for each in self.verdicts for claim in each.objects.claims):
            live, name = self.seen.get(CLAIM, scene.name_of(claim)), scene.name_of(claim)
            if live and differences.size_of(claim) < differences.size_of(live):
                notes.append(f"The claim {name} cannot shrink, and keeps its size.")
            if live and at(claim, "spec", "storageClassName") not in (None, at(live, "spec", "storageClassName")):
                notes.append(f"The claim {name} keeps its storage class. Only new claims get the other.")
        found = (*self.shared, *(change for each in self.verdicts for change in each.changes))
        remade = [
            scene.name_of(each.body) for each in found if each.action == RECREATE and each.body["kind"] == SERVICE
        ]
        notes += [f"The Service {name} has to be made anew, and loses its address." for name in remade]
        return notes + [f"The claim {scene.name_of(each)} is unused, and retained." for each in self.left.kept_claims]


def make(wanted: Wanted, seen: Scene, *, removes: bool = True) -> Plan:
    """A repair `removes` nothing, and does what it can in spite of obstacles."""
    found = servers.side_by_side(partial(verdicts.judge, wanted, seen), wanted.installation.hosts)
    shared = [each for obj in wanted.shared_objects(seen) if (each := differences.find(seen, obj)).action]
    host_objects = [obj for each in found for obj in each.objects.all]
    left = leftovers.find(wanted, seen, host_objects) if removes else Leftovers([], [])
    changes = [*shared, *(change for each in found for change in each.changes)]
    refusals = [_refusal(each.body, each.refusal) for each in changes if each.refusal]
    if not refusals:
        new_pods = [each.objects.stateful_set for each in found if each.action not in (KEEP, RELOAD, STOP)]
        errors = servers.side_by_side(partial(differences.pod_refusal, seen), new_pods)
        refusals = [_refusal(obj, error) for obj, error in zip(new_pods, errors, strict=True) if error]
    doubts = []
    for obstacle in obstacles.find(wanted, seen, found, partial(siblings, wanted, seen)):
        if obstacle.refuses and removes:
            refusals.append({**address(obstacle.stateful_set), "reason": UNMET, "message": obstacle.message})
        else:
            doubts.append(obstacle.message)
    return Plan(wanted, seen, found, shared, left, leftovers.losses(wanted, seen, left, found), refusals, doubts)


def require_accepted(refusals: list[Tree]) -> None:
    if refusals:
        first, more = refusals[0], len(refusals) - 1
        if first["reason"] == UNMET:
            rest = f" The plan shows {more} more." if more else ""
            raise Invalid(f"The host {first['name']} could not join. {first['message']}{rest}")
        rest = f" It refuses {more} more." if more else ""
        raise Invalid(f"A dry run of the {first['kind']} {first['name']} failed. {first['message']}{rest}")


def siblings(wanted: Wanted, seen: Scene, stateful_set: str) -> list[str]:
    """The others of its shard: those that are wanted, and those that are not yet removed."""
    host = wanted.hosts[stateful_set]
    planned = [each.stateful_set for each in wanted.installation.siblings_of(host)]
    return [name for name in dict.fromkeys([*planned, *seen.members(host.cluster, host.shard)]) if name != stateful_set]


def urgency(seen: Scene, stateful_set: str) -> int:
    """In a shard, what was begun goes first, then what is down, then what is empty and needs a sibling to copy from."""
    record = membership.record_of(seen, stateful_set)
    if not membership.is_member(seen, stateful_set):
        return _EMPTY
    if record.is_out or record.is_starting:
        return _BEGUN
    return _SERVING if seen.is_serving(stateful_set) else _DOWN


def outline(seen: Scene | None, changes: list[Tree], hosts: list[Tree], losses: list[Stake], notes: list[str]) -> Tree:
    counts = Counter(change["action"] for change in changes)
    return {
        "installation": seen and {"namespace": seen.namespace, "name": seen.name},
        "summary": {
            action: counts[action] for action in ("create", "update", "delete", "keep", "restart", "unchanged")
        },
        "changes": changes,
        "hosts": hosts,
        "losses": [{field.name: getattr(each, field.name) for field in fields(Loss)} for each in losses],
        "notes": notes,
        "values_diff": "",
        "hooks": [],
        "refusals": [],
        "is_adoption": False,
    }


def removal(stateful_set: Tree, reason: str, wave: int) -> Tree:
    place = {field: scene.label_of(stateful_set, field) for field in ("cluster", "shard", "replica")}
    full_name = scene.name_of(stateful_set)
    name = full_name.removeprefix(f"chi-{scene.label_of(stateful_set, 'chi')}-{place['cluster']}-")
    outcome = {"action": REMOVE, "reasons": [reason], "wave": wave, "downtime": False}
    return {"name": name, **place, "stateful_set": full_name, **outcome}


def deletion(live: Tree) -> Tree:
    diff = manifests.diff({"kind": live["kind"], "name": scene.name_of(live)}, None)
    return {**address(live), "action": "delete", "restarts": False, "diff": diff}


def address(obj: Tree) -> Tree:
    place = {"namespace": obj["metadata"]["namespace"], "name": scene.name_of(obj)}
    return {"api_version": obj["apiVersion"], "kind": obj["kind"], **place}


def _change(difference: Difference, restarting: set[str], masker: Masker) -> Tree:
    kind = difference.body["kind"]
    # Something new is shown as it is sent, since the server's defaults would bury it.
    after = difference.result if difference.live else difference.body
    sides = (each and masking.obj(masker, differences.content(each)) for each in (difference.live, after))
    return {
        **address(difference.body),
        "action": "update" if difference.live else "create",
        "restarts": kind == STATEFUL_SET and scene.name_of(difference.body) in restarting,
        "diff": "+a random secret" if kind == SECRET else manifests.diff(*sides),
    }


def _refusal(obj: Tree, error: ApiError) -> Tree:
    return {**address(obj), "reason": "forbidden" if error.http_status == 403 else "invalid", "message": str(error)}
