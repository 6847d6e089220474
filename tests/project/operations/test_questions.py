"""What an operation asks, and which answers count for it."""

import re
from html import unescape
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from project.accounts.models import AuditEntry, User
from project.controls import approvals
from project.operations import losses, steering, upkeep, waking
from project.operations.kinds import Done
from project.operations.models import Operation
from project.operations.planning import Loss, Plan
from project.operations.stored import Request
from tests.project.controls.support import ROOT, submit
from tests.support.engine import ADA, fresh, sure

DATA, LOGS = (Loss("v1", "PersistentVolumeClaim", "shop", name, "It is deleted.", name) for name in ("data", "logs"))


def destroys(*doomed):
    return lambda run: losses.question(run, doomed) or Done()


def asks(name, seconds=None):
    return lambda run: Done() if run.approver_of(name) else sure(name, seconds)


def buttons(client, path):
    """Of the question: each label, with what it asks before it is sent."""
    (box,) = re.findall(r'<section class="callout question.*?</section>', client.get(path).text, re.DOTALL)
    found = re.findall(r'<button [^>]*?(?:data-confirm="([^"]*)")?>(.*?)</button>', box)
    return {re.sub("<.*>", "", label): unescape(confirm) for confirm, label in found}


def answer(client, operation, action="approve", wait=""):
    return client.post(f"/api/v1/operations/{operation.id}/{action}" + f"?wait={wait}" * bool(wait))


def test_a_loss_is_named_and_confirmed_and_an_approval_must_name_its_question(engine, logged_in):
    operation, bob = engine.settled(submit(engine.kind(destroys(DATA)), ADA)), logged_in("operator")
    shown = bob.get(f"/api/v1/operations/{operation.id}").json()
    assert (shown["question"]["type"], shown["question"]["destroys"], shown["question"]["skip"]) == ("loss", True, None)
    assert shown["question"]["losses"] == [{"kind": DATA.kind, "name": "data", "reason": DATA.reason}]
    for path in ("/", operation.get_absolute_url()):
        confirmation = buttons(bob, path)[shown["question"]["approve"]["label"]]
        assert confirmation == "Destroy the data of PersistentVolumeClaim data? It cannot be brought back."

    refused = answer(bob, operation).json()
    bob.post(f"{operation.get_absolute_url()}/approve")

    assert (refused["status"], "PersistentVolumeClaim data" in refused["detail"]) == (409, True)
    assert engine.settled(operation).status == "needs approval"
    assert answer(bob, operation, wait=shown["wait_id"]).json()["question"] is None
    assert engine.settled(operation).state == "succeeded"


def test_a_question_that_destroys_nothing_needs_no_name(engine, logged_in):
    operation = engine.settled(submit(engine.kind(asks("risk")), ADA))
    assert answer(logged_in("operator"), operation).status_code == 202
    assert engine.settled(operation).state == "succeeded"


def test_an_answer_does_not_count_for_a_loss_that_has_grown(engine, logged_in):
    doomed = [DATA]
    shown = engine.settled(submit(engine.kind(lambda run: destroys(*doomed)(run)), ADA))
    doomed.append(LOGS)
    waking.prompt(shown.topic)
    assert [loss.name for loss in engine.settled(shown).asked.losses] == ["data", "logs"]

    assert answer(logged_in("operator"), shown, wait=shown.wait_id).json()["type"].endswith(":stale-answer")
    assert engine.settled(shown).status == "needs approval"


def test_the_same_question_asked_again_takes_a_new_answer(engine, logged_in):
    shown, bob = engine.settled(submit(engine.kind(lambda run: sure()), ADA)), logged_in("operator")
    assert [answer(bob, shown, wait=shown.wait_id).status_code for _ in range(2)] == [202, 409]
    assert engine.settled(shown).needs_approval
    assert answer(bob, shown, wait=shown.wait_id).status_code == 409


@pytest.mark.parametrize("is_running", [False, True])
def test_an_answer_is_not_lost_while_the_step_looks_again(engine, is_running):
    shown = None

    def step(run):
        if shown and is_running and not run.approver_of("q"):
            steering.approve(ADA, shown.id, shown.wait_id)
        return asks("q", 30)(run)

    shown = engine.settled(submit(engine.kind(step), ADA))
    Operation.objects.update(wake_at=shown.created_at)
    upkeep.tick()
    assert not fresh(shown).needs_approval
    if not is_running:
        steering.approve(ADA, shown.id, shown.wait_id)

    assert engine.settled(shown).state == "succeeded"


@pytest.mark.parametrize(
    ("agreed", "label", "unnamed", "told"),
    [
        ([], "Approve this plan", 202, ["plan", "loss"]),
        ([DATA.id], "Approve this plan and destroy the data", 409, ["plan"]),
    ],
)
def test_a_second_person_is_told_when_nobody_else_will_be_asked_about_a_loss(
    engine, logged_in, agreed, label, unnamed, told
):
    approvals.add_rule(ROOT, "default/shop")
    given = {"plan": Plan(losses=[DATA]), "request": Request(shown_losses=agreed)}
    operation, bob = fresh(submit(engine.kind(destroys(DATA)), ADA, **given)), logged_in("operator")
    assert bool(buttons(bob, operation.get_absolute_url())[label]) == bool(agreed)
    assert bob.get(operation.get_absolute_url()).text.count("<b>data</b>") == 1

    assert answer(bob, operation).status_code == unnamed
    answer(bob, operation, wait=engine.settled(operation).wait_id)

    assert engine.settled(operation).state == "succeeded"
    details = [each.detail for each in AuditEntry.objects.filter(action="operation.approve").order_by("id")]
    assert [re.search(r"the (\w+) question", each)[1] for each in details] == told
    assert details[-1].endswith("destroying PersistentVolumeClaim data")


@pytest.mark.parametrize(
    ("role", "scopes", "is_seconded", "labels"),
    [
        ("viewer", [], False, []),
        ("operator", [], False, ["Go on", "Cancel"]),
        ("operator", ["default/shop"], False, ["Cancel"]),
        ("operator", ["default/shop"], True, ["Approve this plan", "Cancel"]),
    ],
)
def test_only_answers_that_can_be_given_are_offered(engine, logged_in, role, scopes, is_seconded, labels):
    if is_seconded:
        approvals.add_rule(ROOT, "default/shop")
    operation, client = engine.settled(submit(engine.kind(asks("q")), ADA)), logged_in(role)
    User.objects.update(scopes=scopes)

    assert list(buttons(client, "/")) == labels
    assert (answer(client, operation).status_code == 202) == (len(labels) == 2)


@pytest.mark.parametrize(
    ("page", "is_followed"),
    [("/?a=b", True), ("//elsewhere.example", False), ("/\\elsewhere.example", False), ("overview", False)],
)
def test_an_answer_leads_back_only_to_our_own_pages(engine, logged_in, page, is_followed):
    operation = engine.settled(submit(engine.kind(asks("q")), ADA))
    response = logged_in("operator").post(f"{operation.get_absolute_url()}/approve", {"next": page})
    assert response["Location"] == (page if is_followed else operation.get_absolute_url())


@pytest.mark.parametrize(
    ("name", "skippable", "labels", "unnamed"),
    [
        ("unlock", False, ["Approve", "Cancel"], 202),
        ("pre-upgrade", True, ["Approve", "Skip", "Cancel"], 202),
        ("destroy-5e1f", True, ["Destroy the data", "Skip", "Cancel"], 409),
        ("losses/5e1f", False, ["Destroy the data", "Cancel"], 409),
    ],
)
def test_a_question_that_was_stored_without_a_type_can_be_answered(engine, logged_in, name, skippable, labels, unnamed):
    operation, bob = engine.settled(submit(engine.kind(asks(name)), ADA)), logged_in("operator")
    plan = {"losses": [{"kind": DATA.kind, "name": DATA.name, "reason": DATA.reason}]}
    Operation.objects.update(question={"name": name, "skippable": skippable}, plan=plan)
    migration = import_module("project.operations.migrations.0007_previews_and_questions")

    migration.type_questions(apps, SimpleNamespace(connection=connection))

    assert list(buttons(bob, operation.get_absolute_url())) == labels
    assert answer(bob, operation).status_code == unnamed
    answer(bob, operation, wait=operation.wait_id)
    assert engine.settled(operation).state == "succeeded"
