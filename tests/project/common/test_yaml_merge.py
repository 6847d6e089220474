import pytest

from project.common import yaml
from project.common.errors import Invalid
from project.common.yaml_merge import merged

ENV = "env: [{name: A, value: a}, {name: B, value: b}]"

# What both began with, theirs, mine, the merge, and the paths that they changed, with a `!` where I did too.
CASES = {
    "different keys": ("{a: 1, b: 1}", "{a: 2, b: 1}", "{a: 1, b: 2}", "{a: 2, b: 2}", ["a"]),
    "the same key": ("a: 1", "a: 2", "a: 3", "a: 3", ["a!"]),
    "the same change": ("a: 1", "a: 2", "a: 2", "a: 2", ["a"]),
    "a number becomes true": ("a: 1", "a: true", "{a: 1, b: 1}", "{a: true, b: 1}", ["a"]),
    "a null is a value": ("a: 1", "a: null", "{a: 1, b: 1}", "{a: null, b: 1}", ["a"]),
    "both add to a new mapping": ("", "a: {b: 1}", "a: {c: 1}", "a: {b: 1, c: 1}", ["a.b"]),
    "they add an empty mapping": ("", "a: {}", "b: 1", "{a: {}, b: 1}", ["a"]),
    "they empty a mapping": ("a: {b: 1}", "a: {}", "{a: {b: 1}, c: 1}", "{a: {}, c: 1}", ["a.b"]),
    "they remove a mapping": ("a: {b: 1}", "", "{a: {b: 1}, c: 1}", "c: 1", ["a.b"]),
    "they remove what I edit": ("a: {b: 1, c: 1}", "", "a: {b: 2, c: 1}", "a: {b: 2, c: 1}", ["a!"]),
    "I remove what they edit": ("a: {b: 1, c: 1}", "a: {b: 2, c: 1}", "d: 1", "d: 1", ["a!"]),
    "a plain list is one value": ("a: [1]", "a: [1, 2]", "a: [1, 3]", "a: [1, 3]", ["a!"]),
    "entries with names": (
        ENV,
        ENV.replace("value: a", "value: x"),
        ENV.replace("value: b", "value: y"),
        "env: [{name: A, value: x}, {name: B, value: y}]",
        ["env[A].value"],
    ),
    "they reorder entries": (
        ENV,
        "env: [{name: B, value: b}, {name: A, value: a}]",
        f"{ENV}\nz: 1",
        "{env: [{name: B, value: b}, {name: A, value: a}], z: 1}",
        ["env"],
    ),
    "only the layout": ("a: {b: 1}", "a:\n  b: 1", "a: {b: 2}", "a: {b: 2}", []),
}


@pytest.mark.parametrize(("base", "theirs", "mine", "outcome", "paths"), CASES.values(), ids=CASES)
def test_their_changes_join_mine(base, theirs, mine, outcome, paths):
    text, found = merged(base, theirs, mine, "Values")

    assert yaml.dump(yaml.load_mapping(text, ""), sort_keys=True) == yaml.dump(
        yaml.load_mapping(outcome, ""), sort_keys=True
    )
    assert [each.path + "!" * each.clashes for each in found] == paths


def test_the_comments_of_both_stay():
    base = "a: 1\nb: 1\nc: 1\n"

    text, found = merged(base, "# for the sale\na: 2\nb: 1\nc: 1\n", "a: 1\nb: 1\nc: 3  # mine\n", "Values")

    assert text == "# for the sale\na: 2\nb: 1\nc: 3  # mine\n"
    assert [(each.path, each.after) for each in found] == [("(comments)", "# for the sale"), ("a", 2)]


def test_typing_that_cannot_be_read_is_refused_with_its_line():
    with pytest.raises(Invalid, match="Values, line 2"):
        merged("a: 1", "a: 2", "a: 1\n\tb: 2", "Values")
