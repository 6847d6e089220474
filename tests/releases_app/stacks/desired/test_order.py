import pytest

from project.operations.rollouts import PlannedStage
from releases_app.stacks.desired import order


def parts(*texts):
    """Each as `name:state<need,need`."""
    for text in texts:
        own, _, needs = text.partition("<")
        key, _, state = own.partition(":")
        yield order.Part(key, needs.split(","), state == "running", state == "done")


@pytest.mark.parametrize(
    ("given", "due"),
    [
        (["db", "cache", "web<db"], ["db", "cache"]),
        (["db:running", "web<db"], []),
        (["db:done", "web<db"], ["web"]),
        (["db:running", "same:done<db", "web<same"], []),
        (["old<of-another-step"], ["old"]),
    ],
)
def test_whose_turn_it_is(given, due):
    assert order.due(list(parts(*given))) == due


def test_a_stage_has_only_the_steps_that_it_asks_for():
    stages = [PlannedStage("a", [], soak=5, tests=True), PlannedStage("b", [], approval=True)]
    taken = " ".join(f"{stage.name if stage else ''}:{step.name}" for step, stage in order.agenda(stages))
    assert taken == ":begin a:check a:deploy a:test a:soak a:finish b:approve b:check b:deploy b:finish"
