import pytest

from project.common.trees import dropped_paths
from releases_app.releases.plan import chart_choice


@pytest.mark.parametrize(
    ("recorded", "one", "other", "is_same"),
    [
        ({"a": 1}, {"a": 1}, {"a": 1}, True),
        ({"a": 1}, {"a": 2}, {"a": 3}, True),
        ({"a": 1}, {"a": 2}, {"a": 2}, False),
        ({"a": 1}, {}, {}, False),
        ({}, {"a": 1}, {"a": 1}, False),
    ],
)
def test_a_chart_is_the_installed_one_if_only_its_random_values_differ(recorded, one, other, is_same):
    assert chart_choice.is_same(recorded, one, other) == is_same


@pytest.mark.parametrize(
    ("before", "after", "dropped"),
    [({"a": {"b": 1, "c": [1]}}, {"a": {"b": 2}}, ["/a/c"]), ({"a/b": {}}, {}, ["/a~1b"]), ({"a": 1}, {"a": None}, [])],
)
def test_dropped_values_are_named_by_their_paths(before, after, dropped):
    assert list(dropped_paths(before, after)) == dropped
