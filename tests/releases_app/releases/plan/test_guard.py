"""What is done when an upgrade fails, and which steps it needs."""

import pytest

from releases_app.releases.plan.guard import GuardPlan

WORKLOAD = {"api_version": "apps/v1", "kind": "Deployment", "namespace": "team", "name": "app"}
SCRIPT = {"path": "/migrate", "content": None, "workload": WORKLOAD, "container": "", "timeout": 60}


def guard(**fields):
    return GuardPlan.read({"workloads": [WORKLOAD], "timeout": 60, "good_revision": 1, "was_healthy": True, **fields})


@pytest.mark.parametrize(
    ("fields", "after_script", "action", "because"),
    [
        ({}, False, "rollback", "that was healthy"),
        ({}, True, "hold", "a script may have migrated data"),
        ({"was_healthy": False}, False, "hold", "it was not healthy before either"),
        ({"was_healthy": False, "was_held": True}, False, "hold", "the revision before it never passed its gate"),
        ({"on_failure": "hold"}, False, "hold", "that is its policy"),
        ({"on_failure": "rollback", "was_healthy": False}, True, "rollback", "that is its policy"),
        ({"on_failure": "rollback", "adds_data": True}, False, "hold", "a rollback would delete a volume"),
        ({"on_failure": "rollback", "good_revision": None}, False, "hold", "there is no good revision"),
        ({"on_failure": "rollback", "is_rollback": True}, False, "hold", "a rollback is never undone unasked"),
    ],
)
def test_a_failure_is_rolled_back_only_where_that_is_safe(fields, after_script, action, because):
    found, reason = guard(**fields).policy(after_script=after_script)
    assert (found, reason[: len(because)]) == (action, because)


@pytest.mark.parametrize(
    ("fields", "needless"),
    [
        ({}, ("pre-upgrade", "post-upgrade")),
        ({"scripts": {"pre-upgrade": SCRIPT}}, ("post-upgrade",)),
        ({"scripts": {"post-upgrade": SCRIPT}, "skips_gate": True}, ("pre-upgrade", "gate")),
    ],
)
def test_steps_with_nothing_to_do_are_named(fields, needless):
    assert guard(**fields).needless == needless


def test_the_plan_shows_the_policy_as_it_is_after_the_scripts():
    shown = guard(versions=["1", "2"], scripts={"pre-upgrade": SCRIPT}).shown()
    assert (shown.installed_version, shown.target_version, shown.on_failure) == ("1", "2", "hold")
    assert shown.workloads == [shown.scripts[0].workload] == ["Deployment app"]
