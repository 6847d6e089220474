"""The step of a rollout that plans it, before any host is touched."""

import secrets
import time
from dataclasses import replace

from project.common.errors import Conflict, Unavailable
from project.common.trees import Tree, digest
from project.kube.status_fields import is_going
from project.operations.kinds import Done, Outcome
from releases_app.installations import resources
from releases_app.installations.clickhouse import keeper
from releases_app.installations.desired.objects import building
from releases_app.installations.observed import ledger, membership, servers
from releases_app.installations.observed.ledger import HostRecord
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import CLAIM, STATEFUL_SET, edition_of, name_of
from releases_app.installations.operations import consent, host_flow, propagation, status
from releases_app.installations.operations.attempt import Attempt
from releases_app.installations.operations.requests import Due, Removed
from releases_app.installations.plan import snapshots
from releases_app.installations.plan.goal import Goal
from releases_app.installations.plan.rollout import Rollout, plan_rollout
from releases_app.installations.plan.shown import require_accepted
from releases_app.installations.plan.verdicts import KEEP

AFTER_PLAN = ("hosts", "publish", "remove", "drop", "finish")
SUSPENDED = "Saved, but not applied: spec.suspend holds every change back. Take it out of the manifest to go on."


def accept(attempt: Attempt) -> Outcome:
    """Planning and accepting are one step, so that what is accepted is what was checked."""
    run, memo, seen = attempt.run, attempt.memo, attempt.seen
    assert seen.resource
    if is_going(seen.resource):
        raise Conflict("The installation is being deleted.")
    if isinstance(run.at_hand, Live):  # the step before has just made the same dry runs
        seen.rehearsed, run.at_hand = run.at_hand.rehearsed, None
    memo.uid, memo.edition = seen.uid, edition_of(seen.resource)
    run.require_cleanup()
    goal = _goal(attempt)
    memo.edition = goal.snapshot.edition
    attempt.show()
    rollout = plan_rollout(goal, seen, removes=not run.request.is_repair)
    if not (memo.is_accepted and rollout.is_empty):
        run.record_plan(rollout.plan(run.masker))
    require_accepted(rollout.refusals)
    due = [each for each in rollout.verdicts if each.action != KEEP]
    memo.due = {each.host.stateful_set: Due(each.action, " ".join(each.reasons)) for each in due}
    memo.done, memo.progress, memo.idle_shards = [], {}, []
    attempt.show()
    if goal.installation.is_suspended:
        if not rollout.is_empty:
            raise Conflict(SUSPENDED)
        return Done("It is suspended, and its hosts are as the manifest asks.", skip=AFTER_PLAN)
    if question := consent.ask_about(run, rollout.losses):
        if not run.request.is_repair:
            attempt.writer.set_status(status.taken_up(goal))
        return question
    is_news = goal.snapshot != seen.ledger.completed or seen.status.get("status") != status.COMPLETED
    is_idle = rollout.is_empty and not (is_news or seen.ledger.drops or memo.is_accepted)
    _take_up(attempt, rollout, tells=not is_idle)
    if is_idle:
        attempt.writer.note({ledger.SHARED: goal.shared_fingerprint(seen)})
        return Done("Everything is as the manifest asks.", skip=AFTER_PLAN)
    memo.removed = [Removed(each["kind"], name_of(each), each["metadata"]["uid"]) for each in rollout.left.objects]
    memo.stages, memo.failure, memo.loaded, memo.planned_for = rollout.stages, "", {}, run.request_id
    return Done(f"{len(due)} of {len(goal.hosts)} hosts need work.")


def _goal(attempt: Attempt) -> Goal:
    run, seen, accepted = attempt.run, attempt.seen, attempt.seen.ledger.accepted
    assert seen.resource
    is_current = accepted and accepted.edition == edition_of(seen.resource)
    is_own = run.memo.planned_for == run.request_id
    if accepted and (is_own or run.request.is_repair or (is_current and not run.operation.requested_by)):
        return attempt.goal
    pinned = run.request.pinned
    templates = resources.templates(attempt.client) if pinned is None else pinned
    restart = digest(str(run.operation.uid)) if run.request.restarts else ""
    return attempt.learnt(snapshots.take(seen, resources.manifest_of(seen.resource), templates, restart=restart))


def _take_up(attempt: Attempt, rollout: Rollout, *, tells: bool) -> None:
    run, seen, writer = attempt.run, attempt.seen, attempt.writer
    writer.set_finalizer(present=True)
    writer.open_ledger(building.state_metadata(rollout.goal.installation))
    _enrol(attempt, rollout)
    password = seen.ledger.password or secrets.token_urlsafe(24)
    writer.seal({ledger.PASSWORD: password, ledger.ACCEPTED: rollout.goal.snapshot})
    goal = replace(rollout.goal, password=password)
    if not run.request.is_repair:
        writer.note({ledger.HALTED: None})
    if tells and run.memo.planned_for != run.request_id:
        _tell_start(attempt, goal, rollout)
    if tells:
        run.memo.is_accepted = True
        attempt.show()
    for verdict in rollout.verdicts:
        if verdict.action == KEEP:
            host_flow.settle(goal, writer, verdict.host)
    if rollout.is_empty:
        return
    propagation.write(goal, writer)
    for obj in (*building.cluster_secrets(goal.installation), *goal.surroundings):
        if not writer.put(obj):
            raise Unavailable(f"The old {obj['kind']} {name_of(obj)} has not gone yet.")
    for cluster in goal.installation.clusters:
        if cluster.zookeeper.get("root") and servers.has_sql() and servers.is_direct():
            run.log(keeper.ensure_root(cluster.zookeeper) or "The ZooKeeper root exists.")


def _enrol(attempt: Attempt, rollout: Rollout) -> None:
    """Notes what running hosts have started with, before the shared files change beneath them."""
    seen, goal = attempt.seen, rollout.goal
    is_new = not (seen.all(STATEFUL_SET) or seen.ledger.keys(ledger.HOST))
    retained = [each.host for each in rollout.verdicts if any(seen.get(CLAIM, name_of(c)) for c in each.objects.claims)]
    founders = (retained or goal.installation.hosts) if is_new else []
    notes: Tree = {ledger.HOST + host.stateful_set: HostRecord(is_founder=True) for host in founders}
    for name, host in goal.hosts.items():
        if seen.get(STATEFUL_SET, name) and not seen.ledger.host(name):
            facts, record = goal.live_facts(host, seen), membership.record_of(seen, name)
            volume = membership.volume_of(goal.installation, host, seen) if record.has_joined else ""
            notes[ledger.FACTS + digest(facts)] = facts
            notes[ledger.HOST + name] = replace(record, volume=volume, facts=digest(facts))
    attempt.writer.note(notes)


def _tell_start(attempt: Attempt, goal: Goal, rollout: Rollout) -> None:
    run, writer = attempt.run, attempt.writer
    if not run.request.is_repair:
        counts = {"hostsDelete": len(rollout.left.of_kind(STATEFUL_SET)) or None}
        task_id = goal.installation.task_id or str(run.operation.uid)
        writer.set_status(status.started(goal, attempt.seen, task_id) | counts)
        for warning in goal.warnings[:10]:
            writer.tell("ManifestWarning", run.masker.text(warning), warning=True)
    writer.tell("ReconcileStarted", f"{run.operation.title} (operation {run.operation.id}).")
    run.memo.started = time.time()
    attempt.show(chi_reconciles_started=1)
