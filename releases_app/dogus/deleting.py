"""Deleting a dogu. Its data volume is a second operation, so that the resource can go without an approval for it."""

from project.common.errors import Conflict, Problem
from project.operations import kinds, plans
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.dogus import accounts, applying, deciding, image, planning, resources, submitting
from releases_app.dogus.attempt import FIRST_STEP, Attempt, register, step
from releases_app.upgrades import checklist

DELETE_VOLUME = "delete-volume"
DEPENDANTS, ACCOUNTS = "dependants", "accounts"


def _resolve(attempt: Attempt) -> Outcome:
    run, client, seen = attempt.run, attempt.client, attempt.scene()
    if not (spec := seen.specs.get(attempt.name)) or spec.uid != run.request["uid"]:
        return attempt.obsolete()
    if not spec.is_deleted:
        plans.require_fresh(run.request["planned_inputs"], planning.inputs(seen, spec.name, None))
        checklist.require_met(planning.deletion(spec, seen, attempt.overrides, with_volume=False))
        run.check()
        resources.delete(client, resources.set_finalizer(client, spec, present=True))
        if not (spec := attempt.current()):
            return attempt.obsolete()
    attempt.serve(spec)
    if claim := applying.find(client, spec, applying.CLAIM):
        applying.disown(client, spec, claim)
    run.remember(claim=claim["metadata"]["uid"] if claim and applying.is_its(spec, claim) else "")
    return Done()


def _check_dependants(attempt: Attempt) -> Outcome:
    run = attempt.run
    with_volume = bool(run.request.get("delete_volume"))
    run.record_plan(
        plan := planning.deletion(attempt.spec, attempt.scene(), attempt.overrides, with_volume=with_volume)
    )
    detail = " ".join(plan["premises"][0]["detail"].splitlines())
    if not planning.failed_premises(plan):
        return Done(detail)
    if answer := run.answer_to(DEPENDANTS):
        return Done(f"{detail} {answer.by} approved deleting it anyway.")
    if not run.step.waiting_since:
        attempt.event("Requeue", f"The deletion waits for an approval. {detail}")
    return Wait(f"{detail} Approve to delete it anyway.", 15, for_approval=True, question=DEPENDANTS)


def _remove_accounts(attempt: Attempt) -> Outcome:
    run, seen = attempt.run, attempt.scene()
    if not (described := seen.installed(attempt.name) or seen.record(attempt.name).applied):
        return Skipped("It was never installed.")
    # A producer that is leaving too may never have a pod again.
    leaving = {name for name, spec in seen.specs.items() if spec.is_deleted and name not in seen.deployments}
    producers = {name: each for name, each in seen.descriptors().items() if name not in leaving}
    if (answer := run.answer_to(ACCOUNTS)) and answer.skips:
        return Done(f"{answer.by} chose to leave its service accounts behind.")
    if answer or run.request.get("delete_volume"):
        run.remember(may_lose_data=True)
    elif not run.memo.get("may_lose_data") and (
        keepers := accounts.kept_by(attempt.client, attempt.spec.resource, described, producers)
    ):
        reason = f"Removing its account may delete its data in {', '.join(keepers)}. Approve, or skip this to keep it."
        return Wait(reason, for_approval=True, question=ACCOUNTS, skippable=True)
    try:
        outcome = accounts.remove(run, attempt.client, attempt.spec.resource, described, producers)
    except Problem as problem:
        if problem.transient:
            raise
        return _asking(str(problem))
    # A producer that is stopped or broken must not hold the resource for ever.
    return _asking(outcome.reason, 15) if isinstance(outcome, Wait) and outcome.give_up_after else outcome


def _asking(trouble: str, seconds: float | None = None) -> Wait:
    reason = f"{trouble} Approve to try again, or skip this to leave the account behind."
    return Wait(reason, seconds, for_approval=True, question=ACCOUNTS, skippable=True)


def _delete_objects(attempt: Attempt) -> Outcome:
    """What came from the image has the Dogu as its owner, so Kubernetes collects it."""
    client, spec, record = attempt.client, attempt.spec, attempt.record()
    attempt.run.check()
    image.close(client, spec.resource)
    for kind in (applying.DEPLOYMENT, applying.SERVICE):
        if "orphan" not in spec.finalizers and (found := applying.find(client, spec, kind)) and spec.owns(found):
            applying.delete(client, applying.path(kind, spec.namespace, spec.name), found["metadata"]["uid"])
    if record.stored:
        applying.delete(client, record.path, record.stored["metadata"]["uid"])
    attempt.journal.delete()
    return Done()


def _release(attempt: Attempt) -> Outcome:
    run, spec = attempt.run, attempt.spec
    if (current := attempt.current()) and current.uid == spec.uid:
        run.check()
        resources.set_finalizer(attempt.client, current, present=False)
    if not run.memo["claim"]:
        return Done()
    request = {**submitting.address(spec), "edition": spec.edition, "claim": run.memo["claim"]}
    request["approved_by"] = run.operation.requested_by if run.request.get("delete_volume") else ""
    with run.writing():
        if not Operation.objects.filter(parent=run.operation).exists():
            title = f"Delete the data volume of the dogu {spec.namespace}/{spec.name}"
            submitting.submit(DELETE_VOLUME, title, request, cause="The dogu was deleted.", parent=run.operation)
    return Done("Its data volume goes next." if request["approved_by"] else "Its data volume is kept.")


def _delete_volume(run: Run) -> Outcome:
    attempt = Attempt(run)
    address = applying.path(applying.CLAIM, attempt.namespace, attempt.name)
    if not (claim := attempt.client.find(address)) or claim["metadata"]["uid"] != run.request["claim"]:
        return Done("It is gone already.")
    if (current := attempt.current()) and not current.is_deleted:
        raise Conflict(f"The dogu {attempt.name} exists again, and uses the volume.")
    if not (approver := run.request["approved_by"] or run.approver_of("volume")):
        reason = f"Approve to delete the PersistentVolumeClaim {attempt.name} and its data for good. Cancel to keep it."
        return Wait(reason, for_approval=True, question="volume")
    run.check()
    applying.delete(attempt.client, address, run.request["claim"])
    return Done(f"Deleted, as {approver} approved.")


KIND = register(
    deciding.DELETE,
    (
        step(FIRST_STEP, "Mark the resource as deleted", _resolve),
        step("premises", "Check what depends on it", _check_dependants),
        step("accounts", "Remove its service accounts", _remove_accounts, accounts.STEP_TIMEOUT),
        step("objects", "Delete its objects", _delete_objects),
        step("release", "Let the resource go", _release),
    ),
    ("Deinstallation", "ErrDeinstallation"),
)
VOLUME_KIND = kinds.register(
    kinds.Kind(f"dogu.{DELETE_VOLUME}", (kinds.StepKind("volume", "Delete the data volume", _delete_volume),))
)
