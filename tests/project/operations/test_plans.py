"""A plan reads back as it was stored."""

import json
from dataclasses import replace

import pytest

from project.operations.checklist import Checklist, Guard, GuardScript, Premise, Unblocking
from project.operations.planning import ChartHook, Loss, ObjectChange, Plan, PlannedStep, Refusal
from project.operations.stored import Unreadable
from releases_app.installations.plan.data_losses import DataLoss
from releases_app.installations.plan.shown import InstallationName, InstallationPlan, PlannedHost

CLAIM = ("v1", "PersistentVolumeClaim", "shop", "data")
GUARD = Guard(
    "1", "2", [GuardScript("pre-upgrade", "up.sh", "Deployment web")], ["Deployment web"], 60, 5, 1, "hold", ""
)
FULL = Plan(
    changes=[ObjectChange(*CLAIM, "delete", diff="-data")],
    unchanged=3,
    losses=[Loss(*CLAIM, "It goes.", "5e1f")],
    refusals=[Refusal(*CLAIM, "invalid", "No.")],
    notes=["Mind this."],
    unknowns=["Hooks run first."],
    hooks=[ChartHook("pre-upgrade", "Job", "migrate")],
    checklist=Checklist([Premise("healthy", "Healthy", "failed", "No.")], [Unblocking("db", "2")], ["bank"], GUARD),
)
PREVIEW = replace(FULL, id="1", kind="release.upgrade", target="release:a/b/c", steps=[PlannedStep("plan", "Plan")])
HOST = PlannedHost("0-0", "main", "0", "0", "chi-db-main-0-0", "restart", ["Its image changes."], 1, True)


@pytest.mark.parametrize(
    "plan",
    [Plan(), FULL, PREVIEW, InstallationPlan(installation=InstallationName("data", "db"), hosts=[HOST], restarts=1)],
)
def test_what_is_shown_reads_back(plan):
    assert type(plan).read(json.loads(json.dumps(plan.shown()))) == plan


def test_it_shows_its_losses_in_its_notes_and_nothing_private():
    refusal = Refusal(*CLAIM, "invalid", "No.")
    shown = InstallationPlan(
        losses=[DataLoss(*CLAIM, "", "5e1f", "uid-1")], refusals=[refusal], inputs={"a": "print"}
    ).shown()
    assert shown["notes"] == ["This deletes PersistentVolumeClaim data, which is a loss of data."]
    assert ("uid-1" in str(shown), "print" in str(shown), "id" in shown["refusals"][0]) == (False, False, False)
    assert FULL.shown()["refusals"][0]["id"] == "PersistentVolumeClaim/data"


def test_an_unreadable_plan_is_not_quoted():
    with pytest.raises(Unreadable, match=r"\(at changes\)") as refusal:
        Plan.read({"changes": [{"diff": "hunter2"}]})
    assert ("hunter2" in str(refusal.value), refusal.value.__context__) == (False, None)
