"""Deleting a dogu. A volume that it keeps gets a second operation, so that the resource need not wait for that."""

from dataclasses import replace

from project.common.errors import Conflict, Problem
from project.common.trees import Tree, digest
from project.kube import writes
from project.kube.status_fields import is_going
from project.operations import kinds, losses, previews
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.models import Operation
from project.operations.planning import DELETE, Loss, ObjectChange, Plan
from project.operations.questions import Choice, Question, Type
from releases_app.dogus import accounts, image
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import health_map, live_objects, records, resources
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.operations import requests
from releases_app.dogus.operations.attempt import FIRST_STEP, Attempt, register, step
from releases_app.dogus.operations.requests import DoguMemo, DoguRequest, DoguRun
from releases_app.dogus.plan import actions, data_losses, plans
from releases_app.guards import checklist
from releases_app.specs import saving

DELETE_VOLUME = "delete-volume"
DEPENDANTS, ACCOUNTS = "dependants", "accounts"
_DESTROY = "Delete the dogu and destroy the data"


def _plan(attempt: Attempt, spec: Spec, seen: Namespace) -> Plan:
    with_volume = attempt.run.request.delete_volume
    return plans.deletion(attempt.client, spec, seen, attempt.overrides, with_volume=with_volume)


def _ask(attempt: Attempt, spec: Spec, seen: Namespace, at_producers: list[Loss]) -> Wait | None:
    """A skip keeps its volume and its accounts, which the memo then has as `kept_by`."""
    run = attempt.run
    question = losses.unapproved(run, data_losses.unavoidable(attempt.client, spec, seen), approve=_DESTROY)
    avoidable = [] if run.memo.kept_by else [*_doomed_volume(run, spec, seen), *at_producers]
    question = question or losses.unapproved(
        run, avoidable, approve=_DESTROY, keep="Delete the dogu, but keep the data"
    )
    if not question:
        return None
    if (answer := run.answer_to(question.name)) and answer.skips:
        run.memo.kept_by = answer.by
        run.remember()
        return None
    run.record_plan(_plan(attempt, spec, seen))
    return kinds.ask(question)


def _doomed_volume(run: DoguRun, spec: Spec, seen: Namespace) -> list[Loss]:
    return data_losses.of_volume(spec, seen) if run.request.delete_volume and not run.memo.kept_by else []


def _resolve(attempt: Attempt) -> Outcome:
    run, client, seen = attempt.run, attempt.client, attempt.observe()
    if not (spec := seen.specs.get(attempt.name)) or spec.uid != run.request.uid:
        return attempt.obsolete()
    if not spec.is_deleted:
        previews.require_fresh(run.request.planned_inputs, plans.inputs(seen, spec.name, None))
        checklist.require_met(_plan(attempt, spec, seen).checklist)
        if question := _ask(attempt, spec, seen, data_losses.of_accounts(client, spec, seen)):
            return question  # before the resource is marked, so that a cancel leaves the dogu as it was
        saving.announce(run, spec.resource, None)
        run.check()
        resources.delete(client, resources.set_finalizer(client, spec, present=True))
        if not (spec := attempt.current()):
            return attempt.obsolete()
    attempt.serve(spec)
    claim = live_objects.find(client, spec, live_objects.CLAIM)
    live_objects.disown_data(client, spec)
    run.memo.claim = claim["metadata"]["uid"] if claim and live_objects.is_its(spec, claim) else ""
    return Done()


def _check_dependants(attempt: Attempt) -> Outcome:
    run = attempt.run
    run.record_plan(plan := _plan(attempt, attempt.spec, attempt.observe()))
    detail = " ".join(plan.checklist.premises[0].detail.splitlines())
    if not plan.checklist.failed:
        return Done(detail)
    name = f"{DEPENDANTS}/{digest(detail)}"  # stored questions may lack the second part
    if answer := run.answer_to(name) or run.answer_to(DEPENDANTS):
        return Done(f"{detail} {answer.by} approved deleting it anyway.")
    if not run.step.waiting_since:
        attempt.event("Requeue", f"The deletion waits for an approval. {detail}")
    return kinds.ask(Question(Type.RISK, name, detail, Choice("Delete it all the same")), 15)


def _remove_accounts(attempt: Attempt) -> Outcome:
    run, spec, seen = attempt.run, attempt.spec, attempt.observe()
    gave_up = answer.by if (answer := run.answer_to(ACCOUNTS)) and answer.skips else ""
    if not gave_up and (question := _ask(attempt, spec, seen, data_losses.of_accounts(attempt.client, spec, seen))):
        return question
    if not (described := data_losses.consumer(spec, seen)):
        return Skipped("It was never installed.")
    if keeper := gave_up or run.memo.kept_by:
        return Done(f"{keeper} chose to leave its service accounts behind.")
    try:
        outcome = accounts.remove(run, attempt.client, spec.resource, described, data_losses.producers(seen))
    except Problem as problem:
        if problem.transient:
            raise
        return _asking(str(problem))
    # A producer that is stopped or broken must not hold the resource for ever.
    return _asking(outcome.reason, 15) if isinstance(outcome, Wait) and outcome.give_up_after else outcome


def _asking(trouble: str, seconds: float | None = None) -> Wait:
    choices = Choice("Try again to remove the account"), Choice("Leave the account behind")
    return kinds.ask(Question(Type.ACCOUNT, ACCOUNTS, trouble, *choices), seconds)


def _delete_objects(attempt: Attempt) -> Outcome:
    """What came from the image has the Dogu as its owner, so Kubernetes collects it."""
    run, client, spec, seen = attempt.run, attempt.client, attempt.spec, attempt.observe()
    if question := _ask(attempt, spec, seen, []):
        return question
    run.check()
    image.close(client, spec.resource)
    found = {kind: live_objects.find(client, spec, kind) for kind in (live_objects.DEPLOYMENT, live_objects.SERVICE)}
    doomed = {
        kind: each for kind, each in found.items() if each and spec.owns(each) and "orphan" not in spec.finalizers
    }
    if _doomed_volume(run, spec, seen):
        doomed[live_objects.CLAIM] = seen.claims[spec.name]
    for kind, each in doomed.items():
        writes.delete_exactly(client, live_objects.path(kind, spec.namespace, spec.name), each["metadata"]["uid"])
    records.delete(client, seen.record(spec.name))
    health_map.remove(client, spec)
    attempt.journal.delete()
    return Done(f"Deleted {', '.join(f'the {kind} {spec.name}' for kind in doomed)}." if doomed else "")


def _release(attempt: Attempt) -> Outcome:
    run, spec = attempt.run, attempt.spec
    if (current := attempt.current()) and current.uid == spec.uid:
        run.check()
        resources.set_finalizer(attempt.client, current, present=False)
    if not _remaining_claim(attempt, run.memo.claim):
        return Done()
    request = DoguRequest.about(spec, edition=spec.edition, claim=run.memo.claim)
    with run.writing():
        if not Operation.objects.filter(parent=run.operation).exists():
            title = f"Delete the data volume of the dogu {spec.namespace}/{spec.name}"
            requests.submit(DELETE_VOLUME, title, request, cause="The dogu was deleted.", parent=run.operation)
    return Done(f"Kept the {live_objects.CLAIM} {spec.name}. A second operation asks whether to delete it.")


def _remaining_claim(attempt: Attempt, uid: str) -> Tree | None:
    claim = attempt.client.find(live_objects.path(live_objects.CLAIM, attempt.namespace, attempt.name))
    return claim if claim and claim["metadata"]["uid"] == uid and not is_going(claim) else None


def _delete_volume(run: DoguRun) -> Outcome:
    attempt = Attempt(run)
    if not (claim := _remaining_claim(attempt, run.request.claim)):
        return Done("It is gone already.")
    if (current := attempt.current()) and not current.is_deleted:
        raise Conflict(f"The dogu {attempt.name} exists again, and uses the volume.")
    loss = data_losses.of_claim(claim, data_losses.FOR_GOOD)
    deletion = ObjectChange("v1", loss.kind, loss.namespace, loss.name, DELETE, diff=f"-{loss.label}")
    run.record_plan(Plan(changes=[deletion], losses=[loss]))
    if question := losses.unapproved(run, [loss], approve="Delete the volume and destroy the data"):
        text = f"The dogu is gone. Delete the {loss.label} and its data for good?"
        return kinds.ask(replace(question, text=text, cancel=Choice("Keep the volume")))
    run.check()
    writes.delete_exactly(attempt.client, live_objects.path(loss.kind, loss.namespace, loss.name), run.request.claim)
    return Done(f"Deleted the {loss.label}.")


KIND = register(
    actions.DELETE,
    (
        step(FIRST_STEP, "Mark the resource as deleted", _resolve),
        step("premises", "Check what depends on it", _check_dependants, is_before_the_change=True),
        step("accounts", "Remove its service accounts", _remove_accounts, accounts.STEP_TIMEOUT),
        step("objects", "Delete its objects", _delete_objects),
        step("release", "Let the resource go", _release),
    ),
    ("Deinstallation", "ErrDeinstallation"),
)
_VOLUME_STEPS = (kinds.StepKind("volume", "Delete the data volume", _delete_volume),)
VOLUME_KIND = kinds.register(kinds.Kind(f"dogu.{DELETE_VOLUME}", _VOLUME_STEPS, DoguRequest, DoguMemo))
