import pytest
from django.http import QueryDict

from project.accounts.models import AuditEntry
from project.accounts.roles import Actor
from project.common.errors import Forbidden, Invalid
from project.common.targets import Target
from project.controls.changes import PlannedChange
from project.operations.checklist import Premise
from project.operations.planning import Plan
from project.operations.stored import Request
from releases_app.guards import checklist

ADMIN = Actor("ada", "admin")
PREMISES = [
    Premise("same-source", "", "met", "Both are from official."),
    Premise("no-downgrade", "", "failed", "1 is older."),
    Premise("healthy", "", "failed", "web is not healthy."),
    Premise("dependencies", "", "failed", "web needs db.\nweb needs mail."),
]


def test_a_refusal_names_every_failed_premise_and_the_way_out():
    plan = checklist.of(PREMISES, overrides={}, warnings=["healthy"], unblocking=[("db", "2"), ("mail", "1")])
    with pytest.raises(checklist.Blocked) as refusal:
        checklist.require_met(plan)
    assert refusal.value.status == 409
    assert str(refusal.value) == (
        "Premise no-downgrade failed: 1 is older. Premise dependencies failed: web needs db. web needs mail. "
        "To unblock it, first bring db to 2, then mail to 1."
    )


def test_overrides_and_warnings_change_only_failed_premises_and_do_not_block():
    overrides = {"dependencies": "They run elsewhere", "same-source": "Not needed"}
    plan = checklist.of(PREMISES, overrides=overrides, warnings=["healthy", "no-downgrade"], unblocking=[("db", "2")])
    checklist.require_met(plan)
    assert [row.state for row in plan.premises] == ["met", "warning", "warning", "overridden"]
    assert [row.override_reason for row in plan.premises] == ["", "", "", "They run elsewhere"]
    assert plan.unblocked_by == []


def test_only_admins_override():
    assert checklist.checked_overrides(Actor("otto", "operator"), {}) == {}
    with pytest.raises(Forbidden):
        checklist.checked_overrides(Actor("otto", "operator"), {"healthy": "It is the fix"})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"all": "x"}, "no premise named"),
        ({"healthy": " \n"}, "takes a reason"),
        ({"healthy": "x" * 501}, "at most 500"),
    ],
)
def test_an_override_takes_a_known_name_and_a_reason(overrides, message):
    with pytest.raises(Invalid, match=message):
        checklist.checked_overrides(ADMIN, overrides)


def test_a_typed_reason_reaches_the_audit_log(engine):
    form = QueryDict("version=2&override.healthy=+It+is%0D%0Athe+fix&override.dependants=+")
    request = Request(overrides=checklist.checked_overrides(ADMIN, checklist.overrides_in(form)))
    PlannedChange(ADMIN, engine.kind(), Target.dogu("shop", "web"), "Test", request, Plan()).submit()
    entries = AuditEntry.objects.filter(action__startswith="premise").values_list("actor", "action", "target", "detail")
    assert list(entries) == [("ada", "premise.override", "dogu:shop/web", "healthy: It is the fix")]
