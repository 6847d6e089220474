"""Deleting an installation. It needs no valid manifest."""

from project.common.trees import Tree, at
from project.kube.status_fields import is_going
from project.operations import previews
from project.operations.kinds import Done, Outcome
from project.operations.planning import listed
from releases_app.installations import crd
from releases_app.installations.observed.objects import CLAIM, POD, STATEFUL_SET, name_of
from releases_app.installations.operations import common, consent, removal, status
from releases_app.installations.operations.attempt import Attempt, step
from releases_app.installations.plan.deletion import doomed_claims, doomed_objects, plan_deletion
from releases_app.specs import saving


def _approve(attempt: Attempt) -> Outcome:
    run, seen = attempt.run, attempt.seen
    plan, losses = plan_deletion(seen)
    previews.require_fresh(run.request.inputs, plan.inputs if run.request.is_planned else {})
    run.memo.uid = seen.uid
    run.remember()
    if is_going(seen.resource):  # otherwise a cancel leaves everything as it was
        run.require_cleanup()
        attempt.writer.set_status({"status": status.TERMINATING})
    run.record_plan(plan)
    return consent.ask_about(run, losses) or Done()


def _stop(attempt: Attempt) -> Outcome:
    run, seen, writer = attempt.run, attempt.seen, attempt.writer
    if not is_going(seen.resource):
        writer.set_finalizer(present=True)
        saving.announce(run, seen.resource, None)
        run.check()
        attempt.client.delete(crd.path(seen.namespace, seen.name), {"preconditions": {"uid": seen.uid}})
    run.require_cleanup()
    writer.set_status({"status": status.TERMINATING})
    if hosts := [each for each in doomed_objects(seen) if each["kind"] == STATEFUL_SET and not is_going(each)]:
        writer.tell("DeleteStarted", f"Deleting {len(hosts)} hosts.")
        names, doomed = [name_of(each) for each in hosts], _approved(attempt)
        for name in names:
            writer.route(name, in_traffic=False)
        # A retained volume is of use only while ZooKeeper knows its tables.
        if all(removal.loses_disk(attempt, name, doomed) for name in names):
            for name in names:
                removal.forget_tables(attempt, name)
        for each in hosts:
            writer.delete(each)
    if running := [name_of(each) for each in seen.all(POD) if at(each, "metadata", "ownerReferences")]:
        return attempt.wait(f"These have not stopped yet: {listed(running)}.")
    return Done()


def _release(attempt: Attempt) -> Outcome:
    run = attempt.run
    if at(attempt.client.find(crd.path(attempt.namespace, attempt.name)), "metadata", "uid") != run.memo.uid:
        return Done()  # an earlier attempt got through
    seen, writer, approved = attempt.seen, attempt.writer, _approved(attempt)
    deleted = [(each["kind"], name_of(each)) for each in (*approved, *doomed_objects(seen))]
    kept = [each for each in seen.all(CLAIM) if each not in approved]
    for claim in doomed_claims(seen):
        if claim in approved:
            writer.delete(claim)
        else:
            removal.spare(attempt, claim)
    for each in doomed_objects(seen):
        writer.delete(each)
    writer.tell("DeleteCompleted", "The installation is deleted.")
    writer.set_finalizer(present=False)
    return Done(removal.summary(deleted, kept))


def _approved(attempt: Attempt) -> list[Tree]:
    return [each for each in doomed_claims(attempt.seen) if each["metadata"]["uid"] in attempt.memo.approved]


DELETE = common.kind(
    "delete",
    step("plan", "Plan", _approve),
    step("stop", "Stop the hosts", _stop),
    step("release", "Delete its volumes and objects", _release),
)
