import pytest

from project.operations.rollouts import PlannedStage
from releases_app.stacks.desired import order


def parts(*texts):
    """Each as `cluster/name:state<need,need`."""
    for text in texts:
        own, _, needs = text.partition("<")
        key, _, state = own.partition(":")
        yield order.Part(key, key.partition("/")[0], needs.split(","), state == "running", state == "done")


@pytest.mark.parametrize(
    ("given", "at_once", "due"),
    [
        (["a/db", "a/cache", "a/web<a/db"], 1, ["a/db", "a/cache"]),
        (["a/db:running", "a/web<a/db"], 1, []),
        (["a/db:done", "a/web<a/db"], 1, ["a/web"]),
        (["a/db:running", "a/same:done<a/db", "a/web<a/same"], 1, []),
        (["a/old<a/of-another-step"], 1, ["a/old"]),
        (["a/web", "b/web", "c/web"], 2, ["a/web", "b/web"]),
        (["a/web:running", "b/web:done", "c/web", "d/web"], 2, ["c/web"]),
        (["a/web:running", "b/web"], 1, []),
        (["b/web:running", "a/web<b/web"], 2, []),
    ],
)
def test_whose_turn_it_is(given, at_once, due):
    assert order.due(list(parts(*given)), at_once) == due


def test_a_stage_has_only_the_steps_that_it_asks_for():
    stages = [PlannedStage("a", [], soak=5, tests=True), PlannedStage("b", [], approval=True)]
    taken = " ".join(f"{stage.name if stage else ''}:{step.name}" for step, stage in order.agenda(stages))
    assert taken == ":begin a:check a:deploy a:test a:soak a:finish b:approve b:check b:deploy b:finish"
