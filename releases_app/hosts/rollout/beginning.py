"""The steps of a rollout before any host is touched."""

import secrets
import time
from dataclasses import replace

from project.common.errors import Conflict, Unavailable
from project.common.trees import Tree, digest
from project.operations import kinds, plans
from releases_app.hosts import previewing, resources
from releases_app.hosts.clickhouse import keeper
from releases_app.hosts.objects import building
from releases_app.hosts.rollout import (
    consent,
    host_flow,
    ledger,
    membership,
    planning,
    propagation,
    scene,
    servers,
    snapshots,
    status,
)
from releases_app.hosts.rollout.attempt import Attempt
from releases_app.hosts.rollout.ledger import HostRecord
from releases_app.hosts.rollout.planning import Plan
from releases_app.hosts.rollout.scene import CLAIM, STATEFUL_SET
from releases_app.hosts.rollout.verdicts import KEEP
from releases_app.hosts.rollout.wanted import Wanted

AFTER_PLAN = ("hosts", "publish", "remove", "drop", "finish")
SUSPENDED = "Saved, but not applied: spec.suspend holds every change back. Take it out of the manifest to go on."


def apply(attempt: Attempt) -> kinds.Outcome:
    """The operation itself edits the resource, so the controller never races with it."""
    run, request = attempt.run, attempt.run.request
    if not request.get("inputs"):
        return kinds.Skipped("The resource is as it was applied.")
    if not run.memo.get("is_checked"):
        plan = previewing.plan(attempt.client, request)
        if request.get("is_planned"):
            plans.require_fresh(request["inputs"], plan.inputs)
        elif request.get("is_edit"):  # of the resource as it was then
            plans.require_fresh({"the installation": request["inputs"]["the installation"]}, plan.inputs)
        planning.require_accepted(plan.refusals)
        run.remember(is_checked=True)
    for document in (*request["templates"], request["manifest"]):
        run.check()
        resources.write(attempt.client, document)
    run.require_cleanup()  # or after a cancel the controller would roll out what was saved
    return kinds.Done()


def prepare(attempt: Attempt) -> kinds.Outcome:
    """Planning and accepting are one step, so that what is accepted is what was checked."""
    run, seen = attempt.run, attempt.seen
    assert seen.resource
    if scene.is_going(seen.resource):
        raise Conflict("The installation is being deleted.")
    run.require_cleanup()
    run.remember(uid=seen.uid, edition=scene.edition_of(seen.resource))
    wanted = _aim(attempt)
    run.remember(edition=wanted.snapshot.edition)
    plan = planning.make(wanted, seen, removes=not run.request.get("is_repair"))
    if not (run.memo.get("is_accepted") and plan.is_empty):
        run.record_plan(plan.shown(run.masker))
    planning.require_accepted(plan.refusals)
    due = {
        each.host.stateful_set: [each.action, " ".join(each.reasons)] for each in plan.verdicts if each.action != KEEP
    }
    attempt.show(due=due, done=[], progress={})
    if wanted.installation.is_suspended:
        if not plan.is_empty:
            raise Conflict(SUSPENDED)
        return kinds.Done("It is suspended, and its hosts are as the manifest asks.", skip=AFTER_PLAN)
    if question := consent.ask_about(run, plan.losses):
        if not run.request.get("is_repair"):
            attempt.writer.set_status(status.taken_up(wanted))
        return question
    is_news = wanted.snapshot != seen.ledger.completed or seen.status.get("status") != status.COMPLETED
    is_idle = plan.is_empty and not (is_news or seen.ledger.get(ledger.DROPS) or run.memo.get("is_accepted"))
    _accept(attempt, plan, tells=not is_idle)
    if is_idle:
        attempt.writer.note({ledger.SHARED: wanted.shared_fingerprint(seen)})
        return kinds.Done("Everything is as the manifest asks.", skip=AFTER_PLAN)
    removed = [[each["kind"], scene.name_of(each), each["metadata"]["uid"]] for each in plan.left.objects]
    run.remember(stages=plan.stages, removed=removed, failure="", loaded={}, planned_for=run.request_id)
    return kinds.Done(f"{len(due)} of {len(wanted.hosts)} hosts need work.")


def _aim(attempt: Attempt) -> Wanted:
    run, seen, accepted = attempt.run, attempt.seen, attempt.seen.ledger.accepted
    assert seen.resource
    is_current = accepted and accepted.edition == scene.edition_of(seen.resource)
    is_own = run.memo.get("planned_for") == run.request_id
    if accepted and (is_own or run.request.get("is_repair") or (is_current and not run.operation.requested_by)):
        return attempt.wanted
    pinned = run.request.get("pinned")
    templates = resources.templates(attempt.client) if pinned is None else pinned
    restart = digest(str(run.operation.uid)) if run.request.get("restarts") else ""
    return attempt.learnt(snapshots.take(seen, resources.manifest_of(seen.resource), templates, restart=restart))


def _accept(attempt: Attempt, plan: Plan, *, tells: bool) -> None:
    run, seen, writer = attempt.run, attempt.seen, attempt.writer
    writer.set_finalizer(present=True)
    writer.open_ledger(building.state_metadata(plan.wanted.installation))
    _enrol(attempt, plan)
    password = seen.ledger.password or secrets.token_urlsafe(24)
    writer.seal({ledger.PASSWORD: password, ledger.ACCEPTED: plan.wanted.snapshot})
    wanted = replace(plan.wanted, password=password)
    if not run.request.get("is_repair"):
        writer.note({ledger.HALTED: None})
    if tells and run.memo.get("planned_for") != run.request_id:
        _tell_start(attempt, wanted, plan)
    if tells:
        run.remember(is_accepted=True)
    for verdict in plan.verdicts:
        if verdict.action == KEEP:
            host_flow.settle(wanted, writer, verdict.host)
    if plan.is_empty:
        return
    propagation.write(wanted, writer)
    for obj in (*building.cluster_secrets(wanted.installation), *wanted.surroundings):
        if not writer.put(obj):
            raise Unavailable(f"The old {obj['kind']} {scene.name_of(obj)} has not gone yet.")
    for cluster in wanted.installation.clusters:
        if cluster.zookeeper.get("root") and servers.has_sql() and servers.is_direct():
            run.log(keeper.ensure_root(cluster.zookeeper) or "The ZooKeeper root exists.")


def _enrol(attempt: Attempt, plan: Plan) -> None:
    """Notes what running hosts have started with, before the shared files change beneath them."""
    seen, wanted = attempt.seen, plan.wanted
    is_new = not (seen.all(STATEFUL_SET) or seen.ledger.keys(ledger.HOST))
    retained = [
        each.host for each in plan.verdicts if any(seen.get(CLAIM, scene.name_of(c)) for c in each.objects.claims)
    ]
    founders = (retained or wanted.installation.hosts) if is_new else []
    notes: Tree = {ledger.HOST + host.stateful_set: HostRecord(is_founder=True) for host in founders}
    for name, host in wanted.hosts.items():
        if seen.get(STATEFUL_SET, name) and not seen.ledger.host(name):
            facts, record = wanted.live_facts(host, seen), membership.record_of(seen, name)
            volume = membership.volume_of(wanted.installation, host, seen) if record.has_joined else ""
            notes[ledger.FACTS + digest(facts)] = facts
            notes[ledger.HOST + name] = replace(record, volume=volume, facts=digest(facts))
    attempt.writer.note(notes)


def _tell_start(attempt: Attempt, wanted: Wanted, plan: Plan) -> None:
    run, writer = attempt.run, attempt.writer
    if not run.request.get("is_repair"):
        counts = {"hostsDelete": len(plan.left.of_kind(STATEFUL_SET)) or None}
        writer.set_status(
            status.started(wanted, attempt.seen, wanted.installation.task_id or str(run.operation.uid)) | counts
        )
        for warning in wanted.warnings[:10]:
            writer.tell("ManifestWarning", run.masker.text(warning), warning=True)
    writer.tell("ReconcileStarted", f"{run.operation.title} (operation {run.operation.id}).")
    attempt.count({"chi_reconciles_started": 1})
    run.remember(started=time.time())
