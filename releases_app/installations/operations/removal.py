"""The steps of a rollout that remove hosts and what else is left over, and what a deletion shares with them."""

import time
from collections import defaultdict
from collections.abc import Iterable

from project.common.trees import Tree
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.planning import listed
from releases_app.installations.clickhouse import replicas
from releases_app.installations.clickhouse.transport import SqlFailed
from releases_app.installations.desired.objects import labels
from releases_app.installations.observed import ledger, membership, servers
from releases_app.installations.observed.ledger import Drop
from releases_app.installations.observed.objects import CLAIM, STATEFUL_SET, is_ready, label_of, name_of
from releases_app.installations.operations import gates
from releases_app.installations.operations.attempt import Attempt
from releases_app.installations.operations.requests import HostProgress
from releases_app.installations.plan import leftovers

DROP_AGAIN_SECONDS = 3.0

Named = tuple[str, str]  # a kind and a name


def remove(attempt: Attempt) -> Outcome:
    """Deletes only the very objects that the plan named."""
    memo = attempt.memo
    if not memo.removed:
        return Skipped("Nothing is left over.")
    if again := attempt.plan_again():
        return again
    seen, writer = attempt.seen, attempt.writer
    named = ((seen.get(kind, name), uid) for kind, name, uid in memo.removed)
    left = [live for live, uid in named if live and live["metadata"]["uid"] == uid]
    claims = [each for each in left if each["kind"] == CLAIM and each["metadata"]["uid"] in memo.approved]
    waits = {name_of(each): _retire(attempt, each, claims) for each in left if each["kind"] == STATEFUL_SET}
    memo.progress = {name: HostProgress(step="remove", reason=reason) for name, reason in waits.items() if reason}
    attempt.show()
    for name, progress in memo.progress.items():
        return attempt.wait(f"{name}: {progress.reason}")
    names = [each.name for each in memo.removed if each.kind == STATEFUL_SET]
    if running := [name for name in names if seen.pod(name)]:
        return attempt.wait(f"These have not stopped yet: {listed(running)}.")
    kept = [each for each in left if each["kind"] == CLAIM and each not in claims]
    for each in left:
        if each in kept:
            spare(attempt, each)
        else:
            writer.delete(each)
    if not attempt.run.request.is_repair:
        writer.set_status({"hostsDeleted": len(names) or None})
    for name in names:
        writer.tell("DeleteCompleted", f"The host {name} is removed.")
    return Done(
        summary([(kind, name) for kind, name, uid in memo.removed if kind != CLAIM or uid in memo.approved], kept)
    )


def drop(attempt: Attempt) -> Outcome:
    """A replica that is still connected to ZooKeeper cannot be dropped, so this waits for as long as that takes."""
    if attempt.goal.installation.is_stopped or not (drops := attempt.seen.ledger.drops):
        return Skipped("No replica is to be dropped now.")
    if again := attempt.plan_again():
        return again
    pending = {each: reason for each in drops if (reason := _drop(attempt, each))}
    attempt.writer.note({ledger.DROPS: list(pending) or None})
    for each, reason in pending.items():
        return Wait(f"The replica {each.replica} is not dropped yet. {reason}", DROP_AGAIN_SECONDS)
    return Done()


def summary(deleted: Iterable[Named], kept_claims: Iterable[Tree]) -> str:
    parts = {"Deleted": _by_kind(deleted), "Kept": _by_kind((CLAIM, name_of(each)) for each in kept_claims)}
    return " ".join(f"{verb} {objects}." for verb, objects in parts.items() if objects)


def spare(attempt: Attempt, claim: Tree) -> None:
    attempt.writer.mark(claim, {"labels": {labels.key("reclaimPolicy"): leftovers.RETAIN}})
    attempt.run.log(f"The claim {name_of(claim)} is kept.")


def forget_tables(attempt: Attempt, stateful_set: str) -> None:
    """Where no sibling stays that could drop the replica afterwards."""
    try:
        if server := servers.of(attempt.seen, stateful_set):
            attempt.run.check()
            replicas.retire(server, log=attempt.run.log)
    except SqlFailed as failure:
        text = attempt.run.masker.text(f"ZooKeeper may keep the tables of {stateful_set}. {failure}")
        attempt.writer.tell("DeleteInProgress", text, warning=True)


def loses_disk(attempt: Attempt, stateful_set: str, doomed: list[Tree]) -> bool:
    seen = attempt.seen
    volume = membership.record_of(seen, stateful_set).volume
    claims = {membership.claim_of(volume)} if volume else set(membership.claims_in(seen.pod(stateful_set)))
    return membership.is_on_pod_disk(volume) or (bool(claims) and claims <= set(map(name_of, doomed)))


def _retire(attempt: Attempt, live: Tree, doomed: list[Tree]) -> str:
    goal, seen, writer, name = attempt.goal, attempt.seen, attempt.writer, name_of(live)
    cluster, shard = label_of(live, "cluster"), label_of(live, "shard")
    staying = [each for each in seen.members(cluster, shard) if each in goal.hosts]
    policy, is_wiped = goal.installation.policy, loses_disk(attempt, name, doomed)
    if staying and is_ready(seen.pod(name)) and not goal.installation.is_stopped:
        if missing := gates.sibling_serves(seen, staying, policy.max_lag_seconds):
            writer.bring_back(name)
            return missing
        was_serving = seen.is_serving(name)
        writer.record(name, is_out=True)
        writer.route(name, in_traffic=False)
        out_since = attempt.memo.out_since
        if was_serving or name not in out_since:
            out_since[name] = time.time()
            attempt.run.remember()
        if servers.has_sql() and time.time() - out_since[name] < policy.propagation_seconds:
            return "Clients are turning away from it."
        if busy := (policy.drains and gates.idle(seen, name)) or gates.handed_over(seen, name):
            return busy
    if is_wiped and staying and policy.drops_removed and servers.has_sql():
        entry = Drop(name, live["spec"]["serviceName"], cluster, shard)
        writer.note({ledger.DROPS: [*(each for each in seen.ledger.drops if each != entry), entry]})
    writer.record(name, has_joined=False, is_founder=False, is_out=False)
    writer.route(name, in_traffic=False)
    if is_wiped and not staying and policy.drops_removed:
        forget_tables(attempt, name)
    writer.delete(live)
    return ""


def _drop(attempt: Attempt, entry: Drop) -> str:
    goal, seen = attempt.goal, attempt.seen
    if any(host.service.service == entry.replica for host in goal.hosts.values()) or not servers.has_sql():
        return ""  # it is back, and what was stale went as it joined
    if not (staying := [name for name in seen.members(entry.cluster, entry.shard) if name in goal.hosts]):
        return ""
    if not (serving := gates.serving(seen, staying)):
        return "No replica of its shard serves."
    attempt.run.check()
    return servers.ask(
        seen, serving[0], lambda sibling: replicas.drop(sibling, entry.replica, entry.shard, log=attempt.run.log)
    )


def _by_kind(objects: Iterable[Named]) -> str:
    """Each kind is shortened by itself, so that many Services cannot hide a claim."""
    names: dict[str, list[str]] = defaultdict(list)
    for kind, name in objects:
        names[kind].append(name)
    return "; ".join(f"the {kind}{'s' * (len(each) > 1)} {listed(each)}" for kind, each in names.items())
