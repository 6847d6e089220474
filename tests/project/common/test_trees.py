from dataclasses import astuple

import pytest

from project.common import value_changes
from project.common.errors import Invalid
from project.common.trees import changed_paths, leaves, merge, require_portable, scalars


def test_mappings_merge_and_all_else_replaces_without_touching_the_layers():
    below = {"map": {"a": 1}, "list": [1], "gone": {"a": 1}}

    merged = merge(below, {"map": {"b": 2}, "list": [2], "gone": None})

    assert merged == {"map": {"a": 1, "b": 2}, "list": [2], "gone": None}
    assert below["map"] == {"a": 1}


def test_changed_paths_are_pointers_and_tell_one_from_true():
    assert list(changed_paths({"a/b": 1, "c": {"d": 1}, "e": 1}, {"a/b": True, "c": {}, "e": 1})) == ["/a~1b", "/c/d"]


def test_a_list_and_an_empty_mapping_are_leaves_but_no_scalars():
    tree = {"b": {"list": [1, {"c": None}], "empty": {}}, "a": 0}
    assert list(leaves(tree)) == [(("b", "list"), [1, {"c": None}]), (("b", "empty"), {}), (("a",), 0)]
    assert list(scalars(tree)) == [(("b", "list", "0"), 1), (("b", "list", "1", "c"), None), (("a",), 0)]
    assert list(leaves({})) == []


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ({}, {}, []),
        ({"a": {}}, {"a": {}}, []),
        ({"b": 1}, {"a.b": {"c": None}}, [("a\\.b.c", "added", None, None), ("b", "removed", 1, None)]),
        ({}, {"a": {}}, [("a", "added", None, {})]),
        ({"a": {"b": 1}}, {"a": {}}, [("a.b", "removed", 1, None)]),
        ({"a": {"b": 1}}, {"a": None}, [("a", "changed", {"b": 1}, None)]),
        ({"a": [1]}, {"a": [True]}, [("a", "changed", [1], [True])]),
    ],
)
def test_single_values_are_added_changed_or_removed(before, after, changes):
    assert [astuple(change) for change in value_changes.between(before, after)] == changes


@pytest.mark.parametrize(("value", "cause"), [([float("nan")], "nan"), ({"\ud800": 1}, "surrogate")])
def test_what_helm_cannot_hold_is_refused(value, cause):
    with pytest.raises(Invalid, match=cause):
        require_portable(value, "Values")
