import pytest
from django.test import Client

from project.accounts import tokens
from project.accounts.models import Token, User
from project.accounts.roles import COMMAND_LINE, Actor, Role
from project.administration import api_tokens
from project.common.errors import Conflict, Forbidden, Frozen, Invalid
from project.controls import approvals, freezes
from project.operations import steering, waking
from project.operations.kinds import Done, Wait
from tests.project.controls.support import BOB, ROOT, submit
from tests.support.engine import ADA, fresh, scripted, sure


@pytest.fixture(autouse=True)
def rule(engine):
    return approvals.add_rule(ROOT, "default/shop")


def token_of(actor, role="operator", holder=""):
    return tokens.authenticate(api_tokens.create(actor, "ci", role, holder=holder))


def asks(question):
    return lambda run: Done() if run.approver_of(question) else sure(question)


def test_only_another_operator_there_starts_a_persons_change(engine):
    kind = engine.kind()
    operation = engine.after_timers(submit(kind, ADA))
    waking.wake(operation.topic)
    steering.pause(ADA, operation.id)
    steering.resume(ADA, operation.id)
    for actor in (ADA, Actor("vic", Role.VIEWER)):
        with pytest.raises(Forbidden):
            steering.approve(actor, operation.id)
    with pytest.raises(Conflict):
        steering.skip(ADA, operation.id)
    assert (engine.settled(operation).status, engine.calls) == ("needs approval", [])

    assert engine.settled(submit(kind)).state == engine.settled(submit(kind, ADA, "blog")).state == "succeeded"
    operation = engine.settled(steering.approve(BOB, operation.id))
    assert (operation.state, operation.approved_by) == ("succeeded", "bob")


def test_a_token_counts_as_the_person_who_made_it(engine):
    own = token_of(ROOT, "admin")
    grandchild = token_of(own)
    by_person, by_token = submit(engine.kind(), ROOT), submit(engine.kind(), own)
    with pytest.raises(Forbidden):
        steering.approve(own, by_person.id)
    api_tokens.revoke(ROOT, Token.objects.get(role="admin").id)

    for actor, operation in ((grandchild, by_person), (grandchild, by_token), (ROOT, by_token)):
        with pytest.raises(Forbidden, match="other than root"):
            steering.approve(actor, operation.id)


def test_only_a_token_that_names_another_holder_is_a_second_person(engine):
    User.objects.bulk_create(User(username=name, role="operator") for name in ("ada", "bob"))
    with pytest.raises(Invalid, match="none named"):
        token_of(ROOT, holder="bbo")
    by_person, by_token = submit(engine.kind(), BOB), submit(engine.kind(), token_of(ROOT, holder="bob"))
    for actor in (token_of(ROOT), token_of(COMMAND_LINE), token_of(ROOT, holder="Bob"), BOB):
        for operation in (by_person, by_token):
            with pytest.raises(Forbidden):
                steering.approve(actor, operation.id)
    assert engine.settled(steering.approve(token_of(ROOT, holder="ada"), by_token.id)).state == "succeeded"


def test_a_deactivated_persons_token_is_no_second_person(engine):
    bob, operation = User.objects.create(username="bob", role="operator"), submit(engine.kind(), ADA)
    client = Client(headers={"Authorization": f"Bearer {api_tokens.create(ROOT, 'own', 'operator', holder='bob')}"})

    for change, status in (({"is_active": False}, 401), ({"is_active": True, "role": "viewer"}, 403)):
        User.objects.filter(id=bob.id).update(**change)
        assert client.post(f"/api/v1/operations/{operation.id}/approve").status_code == status
    assert (engine.settled(operation).status, engine.calls) == ("needs approval", [])


def test_an_emergency_does_not_pass_a_later_freeze(engine):
    freezes.declare_emergency(ROOT, freezes.start(ROOT, "First").id, "Outage")
    operation = submit(engine.kind(), ROOT)
    later = freezes.start(ROOT, "Second")
    with pytest.raises(Frozen, match="Second"):
        steering.approve(BOB, operation.id)
    freezes.lift(ROOT, later.id)
    assert engine.settled(steering.approve(BOB, operation.id)).state == "succeeded"


def test_each_wait_takes_an_approval_of_its_own(engine):
    operation = submit(engine.kind(asks("risk"), asks("volume")), ADA)

    states = [engine.settled(steering.approve(BOB, operation.id)).state for _ in range(3)]
    assert states == ["waiting", "waiting", "succeeded"]


def test_a_second_click_does_not_approve_the_next_wait(engine, logged_in):
    operation, bob = fresh(submit(engine.kind(asks("volume")), ADA)), logged_in("operator")
    assert operation.wait_id in bob.get(operation.get_absolute_url()).text

    bob.post(f"/operations/{operation.id}/approve", {"wait": operation.wait_id})
    assert engine.settled(operation).reason == "Sure?"
    bob.post(f"/operations/{operation.id}/approve", {"wait": operation.wait_id})
    assert bob.post(f"/api/v1/operations/{operation.id}/approve?wait={operation.wait_id}").status_code == 409
    assert engine.settled(operation).status == "needs approval"


def test_a_retry_asks_again_and_not_whoever_retried(engine):
    operation = engine.settled(steering.approve(BOB, submit(engine.kind(scripted(Wait("Slow."), Done())), ADA).id))
    steering.cancel(ADA, operation.id)

    assert engine.settled(steering.retry(BOB, operation.id)).status == "needs approval"
    for actor in (ADA, BOB):
        with pytest.raises(Forbidden):
            steering.approve(actor, operation.id)
    assert engine.settled(steering.approve(ROOT, operation.id)).state == "succeeded"


def test_asking_alone_replaces_no_other_operation(engine):
    older = submit(engine.kind(scripted(Wait("Slow.", 1))), supersede_key="work")
    newer = submit(engine.kind(), ADA, supersede_key="work")
    assert engine.settled(older).status == "waiting"

    assert engine.settled(steering.approve(BOB, newer.id)).state == "succeeded"
    assert fresh(older).status == "superseded"


def test_neither_a_freeze_nor_removing_the_rule_starts_it(engine, rule):
    operation = submit(engine.kind(), ADA)
    approvals.remove_rule(ROOT, rule.id)
    freezes.start(ROOT, "Holiday")
    with pytest.raises(Frozen):
        steering.approve(BOB, operation.id)

    assert engine.after_timers(operation).status == "needs approval"
