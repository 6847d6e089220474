"""Freezes and approval rules where a plan touches other namespaces than its target's."""

import pytest

from project.accounts.models import AuditEntry
from project.accounts.roles import Actor, Role
from project.common.errors import Forbidden, Frozen
from project.controls import approvals, freezes, reach
from project.operations import steering
from project.operations.kinds import Done
from project.operations.planning import Loss, ObjectChange, Plan
from project.operations.stored import Request
from tests.project.controls.support import BOB, ROOT, submit
from tests.support.engine import ADA


def change(namespace, action="update", kind="ConfigMap", name="settings"):
    return ObjectChange("v1", kind, namespace, name, action)


INTO_BANK = Plan(changes=[change("shop"), change("bank")])


@pytest.fixture
def writing(engine):
    """A kind of operation in `shop` that learns only as it runs that it writes into `bank`."""
    return engine.kind(lambda run: reach.clear(run, INTO_BANK) or Done(), lambda run: Done())


@pytest.mark.parametrize(
    ("plan", "touched"),
    [
        (Plan(changes=[change("a", "create"), change("b", "delete"), change("c", "keep")]), {"a", "b"}),
        (Plan(changes=[change("a", kind="Namespace", name="b")]), {"b"}),
        (Plan(losses=[Loss("v1", "CustomResourceDefinition", "a", "widgets", "", "")]), {"*"}),
        (Plan.joined([Plan(also_touches=["a"]), Plan(changes=[change("b")])]), {"a", "b"}),
    ],
)
def test_where_a_plan_writes(plan, touched):
    assert plan.namespaces == touched


def test_a_request_with_such_a_plan_is_refused(engine):
    freezes.start(ROOT, "Audit", "default/bank")
    with pytest.raises(Frozen, match="This change writes there too"):
        submit(engine.kind(), ADA, plan=INTO_BANK)
    with pytest.raises(Frozen) as refused:
        submit(engine.kind(), Actor("lim", Role.OPERATOR, ("default/shop",)), plan=INTO_BANK)
    assert "bank" not in str(refused.value)


def test_a_freeze_that_begins_while_it_is_queued_holds_it(engine):
    operation = submit(engine.kind(), ADA, namespaces=["bank"])
    freezes.start(ROOT, "Audit", "default/bank")
    assert (engine.settled(operation).state, engine.calls) == ("queued", [])


@pytest.mark.parametrize("actor", [None, ADA], ids=["controller", "person"])
def test_a_run_that_meets_a_freeze_in_its_plan_waits_for_its_end(engine, writing, actor):
    freeze = freezes.start(ROOT, "Audit", "default/bank")
    operation = engine.after_timers(engine.settled(submit(writing, actor)))
    assert (operation.state, "Audit" in operation.reason, "b" in engine.calls) == ("waiting", True, False)

    freezes.lift(ROOT, freeze.id)
    assert engine.settled(operation).state == "succeeded"


def test_an_emergency_passes_only_its_own_freeze(engine, writing):
    in_shop, in_bank = (freezes.start(ROOT, "Audit", f"default/{each}") for each in ("shop", "bank"))
    freezes.declare_emergency(ROOT, in_shop.id, "Outage")
    assert engine.settled(submit(writing, ROOT)).state == "waiting"

    freezes.declare_emergency(ROOT, in_bank.id, "Outage")
    urgent = engine.settled(submit(writing, ROOT, namespaces=["bank"]))
    assert urgent.state == engine.settled(submit(writing, parent=urgent)).state == "succeeded"


def test_the_second_person_must_reach_the_namespace_of_the_rule(engine):
    approvals.add_rule(ROOT, "default/bank")
    operation = submit(engine.kind(), ADA, plan=INTO_BANK)
    with pytest.raises(Forbidden, match="beyond the limit"):
        steering.approve(Actor("lim", Role.OPERATOR, ("default/shop",)), operation.id)

    both = Actor("lim", Role.OPERATOR, ("default/bank", "default/shop"))
    assert engine.settled(steering.approve(both, operation.id)).state == "succeeded"


def test_a_run_that_meets_a_rule_in_its_plan_stops_and_its_retry_asks(engine, writing):
    approvals.add_rule(ROOT, "default/bank")
    assert engine.settled(submit(writing)).state == "succeeded"  # the controller takes no second person
    engine.calls.clear()

    operation = engine.settled(submit(writing, ADA))
    assert (operation.state, "second person" in operation.error, engine.calls) == ("failed", True, ["a"])
    operation.plan = INTO_BANK.shown()
    operation.save()
    assert engine.settled(steering.retry(ADA, operation.id)).status == "needs approval"
    assert engine.settled(steering.approve(BOB, operation.id)).state == "succeeded"


def test_the_audit_log_says_what_was_done_and_what_a_freeze_refused(engine, logged_in):
    operation = steering.cancel(ADA, submit(engine.kind(), ADA, request=Request(shown_losses=["claim"])).id)
    freezes.start(ROOT, "Audit")
    logged_in("operator").post(f"/operations/{operation.id}/retry")

    assert list(AuditEntry.objects.filter(target=operation.target).values_list("detail", flat=True)) == [
        f"operation {operation.id}: retry. root froze changes everywhere: Audit. "
        "Previews still work, and an admin can declare an emergency.",
        f"operation {operation.id}: Test.",
        f"operation {operation.id}: Test. It approves the loss of data that its plan showed.",
    ]
