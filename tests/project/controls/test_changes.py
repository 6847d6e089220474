"""What a `Change` decides for every subject: when it plans, what binds its operation, and what that may destroy."""

from dataclasses import dataclass, replace

import pytest

from project.accounts.roles import Actor, Role
from project.common.errors import Frozen, Invalid, StalePlan, Unavailable
from project.common.targets import Target
from project.controls import approvals, freezes
from project.controls.changes import Change, PlannedChange
from project.operations.planning import Loss, Plan
from project.operations.stored import Request
from tests.project.controls.support import ROOT
from tests.support.engine import ADA

WEB = Target.release("default", "shop", "web")
LIMITED = Actor("lim", Role.OPERATOR, ("default/shop",))
INPUTS = {"the release": "1"}
PLAN = Plan(
    losses=[Loss("v1", "PersistentVolumeClaim", "shop", "data", "", "claim")], also_touches=["bank"], inputs=INPUTS
)


class Sized(Request):
    size: int = 1
    is_from_its_plan: bool = False

    @property
    def uncompared(self):
        return {*super().uncompared, "is_from_its_plan"}


@dataclass
class Slow(Change):
    outcome: object
    plans: int = 0

    def draw_up(self):
        self.plans += 1
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome, self.request.but(is_from_its_plan=True)


@pytest.fixture
def change(engine):
    return Slow(ADA, engine.kind(request=Sized), WEB, "Test", Sized(), PLAN)


@pytest.mark.parametrize(
    ("rule", "freeze", "plans", "is_seconded"),
    [
        ("", "", 0, False),
        ("default/shop", "", 1, True),
        ("default/bank", "", 1, True),
        ("default/blog", "", 1, False),
        ("", "default/blog", 1, False),
    ],
)
def test_it_plans_only_if_a_rule_or_a_freeze_needs_that(change, rule, freeze, plans, is_seconded):
    if rule:
        approvals.add_rule(ROOT, rule)
    if freeze:
        freezes.start(ROOT, "Audit", freeze)

    operation = change.submit()

    assert (change.plans, operation.awaits_second_person) == (plans, is_seconded)
    assert operation.other_namespaces == ["bank"] * plans
    assert operation.request == ({"planned_inputs": INPUTS, "is_from_its_plan": True} if is_seconded else {})


@pytest.mark.parametrize(
    ("outcome", "rule", "refusal"),
    [
        (PLAN, "", Frozen),
        (Unavailable("Away."), "", Unavailable),
        (Invalid("No chart."), "default/shop", Invalid),
    ],
)
def test_what_planning_finds_refuses_it(change, outcome, rule, refusal):
    freezes.start(ROOT, "Audit", "default/bank")
    if rule:
        approvals.add_rule(ROOT, rule)
    with pytest.raises(refusal):
        replace(change, outcome=outcome).submit()


def test_a_lasting_fault_is_left_to_the_run_if_nobody_has_to_read_the_plan(change):
    freezes.start(ROOT, "Audit", "default/bank")
    assert replace(change, outcome=Invalid("No chart.")).submit().other_namespaces == []


@pytest.mark.parametrize(("asks", "approved"), [(False, ["claim"]), (True, [])])
@pytest.mark.parametrize("rule", ["default/shop", "default/blog", ""])
def test_a_named_plan_binds_it_and_approves_its_losses(change, asks, approved, rule):
    if rule:
        approvals.add_rule(ROOT, rule)
    request = Sized.read(change.naming(change.preview().id, asks_about_losses=asks).submit().request)
    assert (request.planned_inputs, request.shown_losses) == (INPUTS, approved)


@pytest.mark.parametrize(
    ("previewer", "asked", "inputs", "message"),
    [
        (ADA, Sized(size=2), INPUTS, "with other fields"),
        (ADA, Sized(), {"the release": "2"}, "the release changed"),
        (LIMITED, Sized(), INPUTS, "a limited person's rights"),
    ],
)
def test_a_named_plan_is_stale(change, previewer, asked, inputs, message):
    plan = replace(change, actor=previewer).preview().id
    with pytest.raises(StalePlan, match=message):
        PlannedChange(ADA, change.kind, WEB, "Test", asked, replace(PLAN, inputs=inputs)).naming(plan).submit()


def test_a_limited_person_can_apply_anyones_plan_but_only_with_their_own_rights(change):
    operation = replace(change, actor=LIMITED).naming(change.preview().id).submit()
    assert (operation.is_confined, Sized.read(operation.request).scopes) == (True, ["default/shop"])
