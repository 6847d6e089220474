"""The steps that delete an installation. They need no valid manifest."""

from contextlib import suppress

from project.common.errors import Invalid
from project.common.trees import Tree, at
from project.operations import kinds, plans
from releases_app.hosts import crd, resources
from releases_app.hosts.manifest.normalising import normalise
from releases_app.hosts.rollout import consent, ending, leftovers, planning, scene, status, summaries
from releases_app.hosts.rollout.attempt import Attempt
from releases_app.hosts.rollout.leftovers import Stake
from releases_app.hosts.rollout.scene import BUDGET, CLAIM, CONFIG_MAP, POD, SECRET, SERVICE, STATEFUL_SET, Scene
from releases_app.hosts.rollout.wanted import listed


def doomed_claims(seen: Scene) -> list[Tree]:
    installation, accepted = None, seen.ledger.accepted
    with suppress(Invalid):
        installation = normalise(resources.manifest_of(seen.resource or {}), accepted.templates if accepted else [])
    own = (each for each in seen.all(CLAIM) if leftovers.is_ours(each, seen))
    return [each for each in own if not leftovers.is_retained(each, installation)]


def losses(seen: Scene) -> list[Stake]:
    found = [leftovers.unused_claim(each, "The installation is deleted.") for each in doomed_claims(seen)]
    names = map(scene.name_of, seen.all(STATEFUL_SET))
    return found + [loss for name in names for loss in leftovers.pod_disk_loss(seen, name, is_last=True)]


def plan(seen: Scene) -> Tree:
    doomed, objects = doomed_claims(seen), _objects(seen)
    hosts = [
        planning.removal(each, "The installation is deleted.", 1) for each in objects if each["kind"] == STATEFUL_SET
    ]
    notes = [f"The claim {scene.name_of(each)} is retained." for each in seen.all(CLAIM) if each not in doomed]
    return planning.outline(seen, [planning.deletion(each) for each in (*objects, *doomed)], hosts, losses(seen), notes)


def inputs(seen: Scene) -> dict[str, str]:
    return {"the installation": seen.uid, "its claims": " ".join(sorted(map(scene.name_of, doomed_claims(seen))))}


def approve(attempt: Attempt) -> kinds.Outcome:
    run, seen = attempt.run, attempt.seen
    plans.require_fresh(run.request.get("inputs", {}), inputs(seen) if run.request.get("is_planned") else {})
    run.remember(uid=seen.uid)
    if scene.is_going(seen.resource):  # otherwise a cancel leaves everything as it was
        run.require_cleanup()
        attempt.writer.set_status({"status": status.TERMINATING})
    run.record_plan(plan(seen))
    return consent.ask_about(run, losses(seen)) or kinds.Done()


def stop(attempt: Attempt) -> kinds.Outcome:
    run, seen, writer = attempt.run, attempt.seen, attempt.writer
    if not scene.is_going(seen.resource):
        writer.set_finalizer(present=True)
        run.check()
        attempt.client.delete(crd.path(seen.namespace, seen.name), {"preconditions": {"uid": seen.uid}})
    run.require_cleanup()
    writer.set_status({"status": status.TERMINATING})
    if hosts := [each for each in _objects(seen) if each["kind"] == STATEFUL_SET and not scene.is_going(each)]:
        writer.tell("DeleteStarted", f"Deleting {len(hosts)} hosts.")
        names, doomed = [scene.name_of(each) for each in hosts], _approved(attempt)
        for name in names:
            writer.route(name, in_traffic=False)
        # A retained volume is of use only while ZooKeeper knows its tables.
        if all(ending.loses_disk(attempt, name, doomed) for name in names):
            for name in names:
                ending.forget_tables(attempt, name)
        for each in hosts:
            writer.delete(each)
    if running := [scene.name_of(each) for each in seen.all(POD) if at(each, "metadata", "ownerReferences")]:
        return ending.wait(attempt, f"These have not stopped yet: {listed(running)}.")
    return kinds.Done()


def release(attempt: Attempt) -> kinds.Outcome:
    run = attempt.run
    if at(attempt.client.find(crd.path(attempt.namespace, attempt.name)), "metadata", "uid") != run.memo["uid"]:
        return kinds.Done()  # an earlier attempt got through
    seen, writer, approved = attempt.seen, attempt.writer, _approved(attempt)
    deleted = [(each["kind"], scene.name_of(each)) for each in (*approved, *_objects(seen))]
    kept = [(CLAIM, scene.name_of(each)) for each in seen.all(CLAIM) if each not in approved]
    for claim in doomed_claims(seen):
        if claim in approved:
            writer.delete(claim)
        else:
            ending.spare(attempt, claim)
    for each in _objects(seen):
        writer.delete(each)
    writer.tell("DeleteCompleted", "The installation is deleted.")
    writer.set_finalizer(present=False)
    return kinds.Done(summaries.of_removal(deleted, kept))


def _approved(attempt: Attempt) -> list[Tree]:
    approved = attempt.run.memo.get("approved", ())
    return [each for each in doomed_claims(attempt.seen) if each["metadata"]["uid"] in approved]


def _objects(seen: Scene) -> list[Tree]:
    kinds_in_order = (STATEFUL_SET, SERVICE, BUDGET, CONFIG_MAP, SECRET)
    return [each for kind in kinds_in_order for each in seen.all(kind) if leftovers.is_ours(each, seen)]
