import pytest

from project.common.errors import Invalid
from project.common.trees import changed_paths, merge, require_portable


def test_mappings_merge_and_all_else_replaces_without_touching_the_layers():
    below = {"map": {"a": 1}, "list": [1], "gone": {"a": 1}}

    merged = merge(below, {"map": {"b": 2}, "list": [2], "gone": None})

    assert merged == {"map": {"a": 1, "b": 2}, "list": [2], "gone": None}
    assert below["map"] == {"a": 1}


def test_changed_paths_are_pointers_and_tell_one_from_true():
    assert list(changed_paths({"a/b": 1, "c": {"d": 1}, "e": 1}, {"a/b": True, "c": {}, "e": 1})) == ["/a~1b", "/c/d"]


@pytest.mark.parametrize(("value", "cause"), [([float("nan")], "nan"), ({"\ud800": 1}, "surrogate")])
def test_what_helm_cannot_hold_is_refused(value, cause):
    with pytest.raises(Invalid, match=cause):
        require_portable(value, "Values")
