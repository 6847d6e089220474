"""What has the installation's labels but is no longer wanted, and which data would go with it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from project.common.trees import Tree, at, mappings_at
from project.operations.planning import Loss, loss_id
from releases_app.hosts.clickhouse.server import SqlFailed
from releases_app.hosts.manifest.model import Installation
from releases_app.hosts.rollout import ledger, membership, scene, servers
from releases_app.hosts.rollout.scene import BUDGET, CLAIM, CONFIG_MAP, POD, SERVICE, STATEFUL_SET, Scene
from releases_app.hosts.rollout.verdicts import STOP, Verdict
from releases_app.hosts.rollout.wanted import Wanted

RETAIN = "Retain"


@dataclass(frozen=True)
class Stake(Loss):
    """A loss, with what a rollout has to know of it."""

    uid: str
    can_be_spared: bool = False  # the rollout can go on and keep it


@dataclass(frozen=True)
class Leftovers:
    objects: list[Tree]  # to be deleted
    kept_claims: list[Tree]

    def of_kind(self, kind: str) -> list[Tree]:
        return [each for each in self.objects if each["kind"] == kind]


def find(wanted: Wanted, seen: Scene, host_objects: Iterable[Tree]) -> Leftovers:
    objects = [*host_objects, *wanted.surroundings, *wanted.config_maps(wanted.final_config)]
    needed = {(each["kind"], scene.name_of(each)) for each in objects} | {(CONFIG_MAP, ledger.name_of(seen.name))}
    needed |= {(CLAIM, name) for each in objects for name in membership.claims_in(at(each, "spec", "template"))}
    retained_kinds = set(wanted.installation.policy.retained_kinds)
    if STATEFUL_SET in retained_kinds:  # a host that stays needs them
        retained_kinds |= {CLAIM, CONFIG_MAP}
    unknown = [
        each
        for kind in (STATEFUL_SET, SERVICE, CONFIG_MAP, BUDGET, CLAIM)
        for each in seen.all(kind)
        if (kind, scene.name_of(each)) not in needed and is_ours(each, seen)
    ]
    going = [scene.name_of(each) for each in unknown if each["kind"] == STATEFUL_SET]
    strangers = [name for name in seen.objects[STATEFUL_SET] if name not in wanted.hosts and name not in going]

    def is_kept(claim: Tree) -> bool:
        is_in_use = scene.name_of(claim).endswith(tuple(f"-{name}-0" for name in strangers))
        return CLAIM in retained_kinds or is_in_use or is_retained(claim, wanted.installation)

    kept = [each for each in unknown if each["kind"] == CLAIM and is_kept(each)]
    return Leftovers([each for each in unknown if each not in kept and each["kind"] not in retained_kinds], kept)


def is_retained(claim: Tree, installation: Installation | None) -> bool:
    """The manifest counts too, since it may say Retain in the same edit that removes the host."""
    templates = installation.claim_templates.values() if installation else ()
    is_asked = any(each.is_retained and scene.name_of(claim).startswith(f"{each.name}-") for each in templates)
    return is_asked or scene.label_of(claim, "reclaimPolicy").lower() == RETAIN.lower()


def is_ours(obj: Tree, seen: Scene) -> bool:
    """People copy labels into objects of their own. Only a claim has no owner to tell by."""
    return bool(scene.label_of(obj, "replica")) if obj["kind"] == CLAIM else seen.owns(obj)


def unused_claim(claim: Tree, reason: str) -> Stake:
    return _claim_loss(claim, reason, can_be_spared=True)


def _claim_loss(claim: Tree, reason: str, *, can_be_spared: bool = False) -> Stake:
    size = at(claim, "status", "capacity", "storage") or at(claim, "spec", "resources", "requests", "storage")
    return _stake(CLAIM, claim, f"{size}. {reason}", can_be_spared=can_be_spared)


def _stake(kind: str, live: Tree, reason: str, *, can_be_spared: bool = False) -> Stake:
    """A plan that showed a host leaving its claim has not shown that claim being deleted, so their ids differ."""
    namespace, name, uid = (live["metadata"][field] for field in ("namespace", "name", "uid"))
    return Stake("v1", kind, namespace, name, reason, loss_id(uid, can_be_spared), uid, can_be_spared)


def losses(wanted: Wanted, seen: Scene, left: Leftovers, verdicts: Iterable[Verdict]) -> list[Stake]:
    found = []
    for claim in left.of_kind(CLAIM):
        shard = seen.members(scene.label_of(claim, "cluster"), scene.label_of(claim, "shard"))
        copies = "Other replicas have its replicated tables, and no others."
        if not shard_survives(wanted, claim):
            copies = "Its whole shard goes."
        elif not any(name in wanted.hosts and not scene.name_of(claim).endswith(f"-{name}-0") for name in shard):
            copies = "No other replica has its data now."
        found.append(unused_claim(claim, copies))
    for live in left.of_kind(STATEFUL_SET):
        found += pod_disk_loss(seen, scene.name_of(live), is_last=not shard_survives(wanted, live))
    for verdict in verdicts:
        found += _losses_of(wanted, seen, verdict)
    return found


def shard_survives(wanted: Wanted, live: Tree) -> bool:
    place = (scene.label_of(live, "cluster"), scene.label_of(live, "shard"))
    return any((host.cluster, host.shard) == place for host in wanted.installation.hosts)


def pod_disk_loss(seen: Scene, name: str, *, is_last: bool) -> list[Stake]:
    """For a host that is removed."""
    record = seen.ledger.host(name)
    is_volatile = membership.is_on_pod_disk(record.volume) if record else not membership.claims_in(seen.pod(name))
    return _disk_loss(seen, name, is_last=is_last) if is_volatile else []


def _losses_of(wanted: Wanted, seen: Scene, verdict: Verdict) -> list[Stake]:
    name = verdict.host.stateful_set
    volume = membership.record_of(seen, name).volume or membership.volume_of(wanted.installation, verdict.host, seen)
    claim, is_alone = seen.get(CLAIM, membership.claim_of(volume)), not wanted.installation.siblings_of(verdict.host)
    if claim and at(claim, "status", "phase") == "Lost" and is_alone:
        return [_claim_loss(claim, "Its volume is lost, and the shard starts empty unless that is restored.")]
    if not (verdict.replaces_pod or verdict.action == STOP) or membership.loss(seen, name):
        return []
    if claim and scene.is_going(claim):
        return [_claim_loss(claim, "Someone has deleted it, and it goes as soon as its pod does.")]
    if claim and verdict.leaves_volume and is_alone and is_retained(claim, wanted.installation):
        return [_claim_loss(claim, "It is retained, but its shard starts again on an empty volume.")]
    return _disk_loss(seen, name, is_last=verdict.action == STOP) if membership.is_on_pod_disk(volume) else []


def _disk_loss(seen: Scene, name: str, *, is_last: bool) -> list[Stake]:
    pod, server = seen.pod(name), servers.of(seen, name)
    is_running = any(at(each, "state", "running") for each in mappings_at(pod, "status", "containerStatuses"))
    if not (pod and servers.has_sql() and is_running and membership.has_data(seen, name)):
        return []
    reason = "It has no volume, and no other replica keeps its data."
    if not is_last:
        reason = "It has no volume, and its server does not tell what it holds."
        with suppress(SqlFailed):
            if server and not server.unshared_rows():
                return []
            reason = "It has no volume, and holds rows that no other replica has." if server else reason
    return [_stake(POD, pod, reason)]
