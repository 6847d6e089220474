"""Which data a rollout or a deletion would destroy."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from project.common.trees import Tree, at, mappings_at
from project.kube.status_fields import is_going
from project.operations.planning import Loss, loss_id
from releases_app.installations.clickhouse.transport import SqlFailed
from releases_app.installations.observed import membership, servers
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import CLAIM, POD, STATEFUL_SET, label_of, name_of
from releases_app.installations.plan import leftovers
from releases_app.installations.plan.goal import Goal
from releases_app.installations.plan.leftovers import Leftovers
from releases_app.installations.plan.verdicts import STOP, Verdict


@dataclass(frozen=True)
class DataLoss(Loss):
    """A loss, with what a rollout has to know of it."""

    uid: str
    can_be_spared: bool = False  # the rollout can go on and keep it


def find(goal: Goal, seen: Live, left: Leftovers, verdicts: Iterable[Verdict]) -> list[DataLoss]:
    found = []
    for claim in left.of_kind(CLAIM):
        shard = seen.members(label_of(claim, "cluster"), label_of(claim, "shard"))
        copies = "Other replicas have its replicated tables, and no others."
        if not _shard_survives(goal, claim):
            copies = "Its whole shard goes."
        elif not any(name in goal.hosts and not name_of(claim).endswith(f"-{name}-0") for name in shard):
            copies = "No other replica has its data now."
        found.append(of_claim(claim, copies, can_be_spared=True))
    for live in left.of_kind(STATEFUL_SET):
        found += pod_disk_loss(seen, name_of(live), is_last=not _shard_survives(goal, live))
    for verdict in verdicts:
        found += _losses_of(goal, seen, verdict)
    return found


def pod_disk_loss(seen: Live, name: str, *, is_last: bool) -> list[DataLoss]:
    """For a host that is removed."""
    record = seen.ledger.host(name)
    is_volatile = membership.is_on_pod_disk(record.volume) if record else not membership.claims_in(seen.pod(name))
    return _disk_loss(seen, name, is_last=is_last) if is_volatile else []


def _shard_survives(goal: Goal, live: Tree) -> bool:
    place = (label_of(live, "cluster"), label_of(live, "shard"))
    return any((host.cluster, host.shard) == place for host in goal.installation.hosts)


def _losses_of(goal: Goal, seen: Live, verdict: Verdict) -> list[DataLoss]:
    name = verdict.host.stateful_set
    volume = membership.record_of(seen, name).volume or membership.volume_of(goal.installation, verdict.host, seen)
    claim, is_alone = seen.get(CLAIM, membership.claim_of(volume)), not goal.installation.siblings_of(verdict.host)
    if claim and at(claim, "status", "phase") == "Lost" and is_alone:
        return [of_claim(claim, "Its volume is lost, and the shard starts empty unless that is restored.")]
    if not (verdict.replaces_pod or verdict.action == STOP) or membership.loss(seen, name):
        return []
    if claim and is_going(claim):
        return [of_claim(claim, "Someone has deleted it, and it goes as soon as its pod does.")]
    if claim and verdict.leaves_volume and is_alone and leftovers.is_retained(claim, goal.installation):
        return [of_claim(claim, "It is retained, but its shard starts again on an empty volume.")]
    return _disk_loss(seen, name, is_last=verdict.action == STOP) if membership.is_on_pod_disk(volume) else []


def _disk_loss(seen: Live, name: str, *, is_last: bool) -> list[DataLoss]:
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
    return [_loss(POD, pod, reason)]


def of_claim(claim: Tree, reason: str, *, can_be_spared: bool = False) -> DataLoss:
    size = at(claim, "status", "capacity", "storage") or at(claim, "spec", "resources", "requests", "storage")
    return _loss(CLAIM, claim, f"{size}. {reason}", can_be_spared=can_be_spared)


def _loss(kind: str, live: Tree, reason: str, *, can_be_spared: bool = False) -> DataLoss:
    """A plan that showed a host leaving its claim has not shown that claim being deleted, so their ids differ."""
    namespace, name, uid = (live["metadata"][field] for field in ("namespace", "name", "uid"))
    return DataLoss("v1", kind, namespace, name, reason, loss_id(uid, can_be_spared), uid, can_be_spared)
