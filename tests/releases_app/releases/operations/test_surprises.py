import pytest

from project.operations.planning import ObjectChange, Plan
from releases_app.plans.entries import LIVE_OBJECTS
from releases_app.releases.operations import surprises
from releases_app.releases.requests import Expected

EDITED = f"{LIVE_OBJECTS}: Service web"
EXPECTED = Expected({"the release": "1", LIVE_OBJECTS: "all", EDITED: "a"}, ["Secret", "Job"])


@pytest.mark.parametrize(
    ("release", "inputs", "created", "found"),
    [
        ("1", {LIVE_OBJECTS: "all", EDITED: "a"}, ["Job", "Secret"], []),
        ("1", {LIVE_OBJECTS: "less"}, ["Job"], []),
        ("1", {"what the plan did not promise": "x"}, [], []),
        ("2", {}, [], ["the release"]),
        ("1", {EDITED: "b"}, [], ["Service web"]),
        ("1", {f"{LIVE_OBJECTS}: Service db": "a"}, [], ["Service db"]),
        ("1", {}, ["Job", "Job"], ["a Job to create"]),
    ],
)
def test_only_more_than_the_plan_showed_is_a_surprise(release, inputs, created, found):
    plan = Plan([ObjectChange("v1", kind, "shop", "any", "create") for kind in created], inputs=inputs)
    assert [*surprises.between(EXPECTED, plan, {"the release": release})] == found
