"""The steps of a rollout after its hosts: the full configuration, removals, and the record of completion."""

import time
from dataclasses import replace

from django.conf import settings

from project.common.errors import Problem
from project.common.trees import Tree
from project.operations import kinds
from releases_app.hosts.clickhouse import replicas
from releases_app.hosts.clickhouse.server import SqlFailed
from releases_app.hosts.objects import labels
from releases_app.hosts.rollout import (
    gates,
    ledger,
    leftovers,
    membership,
    propagation,
    rolling,
    scene,
    servers,
    status,
    summaries,
)
from releases_app.hosts.rollout.attempt import LOOK_AGAIN_SECONDS, Attempt
from releases_app.hosts.rollout.scene import CLAIM, STATEFUL_SET
from releases_app.hosts.rollout.wanted import listed

DROP_AGAIN_SECONDS = 3.0


def publish(attempt: Attempt) -> kinds.Outcome:
    if again := rolling.plan_again(attempt):
        return again
    loaded = dict(attempt.run.memo["loaded"])
    behind = propagation.spread(attempt.wanted, attempt.writer, loaded)
    attempt.run.remember(loaded=loaded)
    for name, reason in behind.items():
        return wait(attempt, f"{attempt.wanted.hosts[name].name} has not loaded the configuration. {reason}")
    return kinds.Done()


def remove(attempt: Attempt) -> kinds.Outcome:
    """Deletes only the very objects that the plan named."""
    run, seen, writer = attempt.run, attempt.seen, attempt.writer
    if not run.memo["removed"]:
        return kinds.Skipped("Nothing is left over.")
    if again := rolling.plan_again(attempt):
        return again
    named = ((seen.get(kind, name), uid) for kind, name, uid in run.memo["removed"])
    left = [live for live, uid in named if live and live["metadata"]["uid"] == uid]
    claims = [
        each for each in left if each["kind"] == CLAIM and each["metadata"]["uid"] in run.memo.get("approved", ())
    ]
    hosts = [each for each in left if each["kind"] == STATEFUL_SET]
    waits = {scene.name_of(each): _retire(attempt, each, claims) for each in hosts}
    attempt.show(progress={name: {"step": "remove", "reason": reason} for name, reason in waits.items() if reason})
    for name, reason in waits.items():
        if reason:
            return wait(attempt, f"{name}: {reason}")
    names = [name for kind, name, _ in run.memo["removed"] if kind == STATEFUL_SET]
    if running := [name for name in names if seen.pod(name)]:
        return wait(attempt, f"These have not stopped yet: {listed(running)}.")
    for each in left:
        if each["kind"] != CLAIM or each in claims:
            writer.delete(each)
        else:
            spare(attempt, each)
    if not run.request.get("is_repair"):
        writer.set_status({"hostsDeleted": len(names) or None})
    for name in names:
        writer.tell("DeleteCompleted", f"The host {name} is removed.")
    approved = run.memo.get("approved", ())
    deleted = [(kind, name) for kind, name, uid in run.memo["removed"] if kind != CLAIM or uid in approved]
    kept = [(CLAIM, scene.name_of(each)) for each in left if each["kind"] == CLAIM and each not in claims]
    return kinds.Done(summaries.of_removal(deleted, kept))


def drop(attempt: Attempt) -> kinds.Outcome:
    """A replica that is still connected to ZooKeeper cannot be dropped, so this waits for as long as that takes."""
    wanted, seen = attempt.wanted, attempt.seen
    if not (drops := seen.ledger.get(ledger.DROPS)) or wanted.installation.is_stopped:
        return kinds.Skipped("No replica is to be dropped now.")
    if again := rolling.plan_again(attempt):
        return again
    pending = [(each, reason) for each in drops if (reason := _drop(attempt, each))]
    attempt.writer.note({ledger.DROPS: [each for each, _ in pending] or None})
    for each, reason in pending:
        return kinds.Wait(f"The replica {each['replica']} is not dropped yet. {reason}", DROP_AGAIN_SECONDS)
    return kinds.Done()


def finish(attempt: Attempt) -> kinds.Outcome:
    run, wanted, seen, writer = attempt.run, attempt.wanted, attempt.seen, attempt.writer
    if again := rolling.plan_again(attempt):
        return again
    if not propagation.is_written(wanted, seen):
        return kinds.Repeat("publish", "The addresses of the pods have changed.")
    gone = [
        name for name in seen.ledger.keys(ledger.HOST) if name not in wanted.hosts and not seen.get(STATEFUL_SET, name)
    ]
    in_use = {membership.record_of(seen, name).facts for name in wanted.hosts}
    unused = [ledger.FACTS + each for each in seen.ledger.keys(ledger.FACTS) if each not in in_use]
    for obj in wanted.surroundings:  # someone may have edited one meanwhile
        writer.put(obj)
    notes: Tree = dict.fromkeys([*unused, *(ledger.HOST + name for name in gone)])
    writer.note({**notes, ledger.SHARED: wanted.shared_fingerprint(seen)})
    writer.set_status(status.layout(wanted, seen) if run.request.get("is_repair") else status.completed(wanted, seen))
    served = replace(wanted.snapshot, restart="")
    writer.seal({ledger.ACCEPTED: served, ledger.COMPLETED: served})
    writer.tell("ReconcileCompleted", f"All {len(wanted.hosts)} hosts are as the manifest asks.")
    took = time.time() - run.memo.get("started", time.time())
    attempt.count(
        {"chi_reconciles_completed": 1, "chi_reconciles_timings_sum": took, "chi_reconciles_timings_count": 1}
    )
    return kinds.Done()


def wait(attempt: Attempt, reason: str) -> kinds.Wait:
    """The engine's own deadline would only lead to another attempt."""
    since = attempt.run.step.waiting_since
    if since and time.time() - since.timestamp() > settings.HOST_TIMEOUT:
        raise Problem(f"Gave up after {settings.HOST_TIMEOUT:g} s. {reason}")
    return kinds.Wait(reason, LOOK_AGAIN_SECONDS)


def spare(attempt: Attempt, claim: Tree) -> None:
    attempt.writer.mark(claim, {"labels": {labels.key("reclaimPolicy"): leftovers.RETAIN}})
    attempt.run.log(f"The claim {scene.name_of(claim)} is kept.")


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
    return membership.is_on_pod_disk(volume) or (bool(claims) and claims <= set(map(scene.name_of, doomed)))


def _retire(attempt: Attempt, live: Tree, doomed: list[Tree]) -> str:
    wanted, seen, writer, name = attempt.wanted, attempt.seen, attempt.writer, scene.name_of(live)
    cluster, shard = scene.label_of(live, "cluster"), scene.label_of(live, "shard")
    staying = [each for each in seen.members(cluster, shard) if each in wanted.hosts]
    policy, is_wiped = wanted.installation.policy, loses_disk(attempt, name, doomed)
    if staying and scene.is_ready(seen.pod(name)) and not wanted.installation.is_stopped:
        if missing := gates.sibling_serves(seen, staying, policy.max_lag_seconds):
            writer.record(name, is_out=False)
            writer.route(name, in_traffic=membership.may_serve(seen, name))
            return missing
        was_serving = seen.is_serving(name)
        writer.record(name, is_out=True)
        writer.route(name, in_traffic=False)
        out_since = attempt.run.memo.get("out_since", {})
        if was_serving or name not in out_since:
            attempt.run.remember(out_since=(out_since := {**out_since, name: time.time()}))
        if servers.has_sql() and time.time() - out_since[name] < policy.propagation_seconds:
            return "Clients are turning away from it."
        if busy := (policy.drains and gates.idle(seen, name)) or gates.handed_over(seen, name):
            return busy
    if is_wiped and staying and policy.drops_removed and servers.has_sql():
        entry = {"stateful_set": name, "replica": live["spec"]["serviceName"], "cluster": cluster, "shard": shard}
        writer.note({ledger.DROPS: [*(each for each in seen.ledger.get(ledger.DROPS) or () if each != entry), entry]})
    writer.record(name, has_joined=False, is_founder=False, is_out=False)
    writer.route(name, in_traffic=False)
    if is_wiped and not staying and policy.drops_removed:
        forget_tables(attempt, name)
    writer.delete(live)
    return ""


def _drop(attempt: Attempt, entry: Tree) -> str:
    wanted, seen = attempt.wanted, attempt.seen
    if any(host.service.service == entry["replica"] for host in wanted.hosts.values()) or not servers.has_sql():
        return ""  # it is back, and what was stale went as it joined
    if not (staying := [name for name in seen.members(entry["cluster"], entry["shard"]) if name in wanted.hosts]):
        return ""
    if not (siblings := servers.among(seen, gates.serving(seen, staying))):
        return "No replica of its shard serves."
    attempt.run.check()
    try:
        return replicas.drop(siblings[0], entry["replica"], entry["shard"], log=attempt.run.log)
    except SqlFailed as failure:
        return str(failure)
