import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modules_app.values import patches
from modules_app.values.layers import Layers, Origin
from modules_app.values.schemas import Schemas
from project.common.errors import Invalid


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def parse(text):
    return patches.parse(text.encode(), "The patch", lambda key: key == "m")


def kept(base, *runs):
    entries = []
    for operations in runs:
        entries = patches.extend(entries, patches.replay(base, entries), operations, "The patch")
    return entries


def test_a_patch_is_a_stream_of_operations_and_lists_of_them():
    one, two, three = (add(f"/m/{number}", number) for number in range(3))
    text = f"\ufeff{json.dumps(one, indent=2)}\r\n{json.dumps([two])}{json.dumps(three)}\n\n"
    assert parse(text) == [one, two, three]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("op: add", "not JSON at line 1"),
        ('{"op": "set", "path": "/m/a"}', "`op` is one of"),
        ('{"op": "add", "path": "m/a", "value": 1}', "JSON pointer"),
        ('{"op": "add", "path": "/m/a"}', "needs a `value`"),
        ('{"op": "add", "path": "/m/a", "value": NaN}', "cannot represent"),
        ('{"op": "add", "path": "/more/a", "value": 1}', "/more/a is outside"),
        ('{"op": "move", "from": "/global/a", "path": "/m/a"}', "/global/a is outside"),
        pytest.param("[" * 100_000, "nested too deeply", id="nesting"),
    ],
)
def test_a_bad_patch_names_its_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse(text)


def test_patches_survive_a_change_of_the_layers_beneath():
    entries = kept({"m": {"a": {"b": 1}, "old": 1}}, [add("/m/a/c", 2), {"op": "remove", "path": "/m/old"}])
    assert patches.replay({"m": {"new": 3}}, entries) == {"m": {"new": 3, "a": {"c": 2}}}


def test_appends_add_up_within_a_run_but_not_across_runs():
    run = [add("/m/list/-", "x"), add("/m/list/-", "y")]
    assert patches.replay({"m": {"list": ["b"]}}, kept({"m": {"list": ["a"]}}, run, run)) == {"m": {"list": [*"bxy"]}}


def test_copying_cannot_blow_the_values_up():
    doubling = [{"op": "copy", "from": "/m", "path": f"/m/{number}"} for number in range(40)]
    with pytest.raises(Invalid, match="would grow past"):
        patches.apply({"m": {"text": "x" * 100_000}}, doubling, "The patch")


paths = st.lists(st.sampled_from(["a", "b", "0"]), min_size=1, max_size=3).map(lambda parts: "/m/" + "/".join(parts))
operations = st.fixed_dictionaries(
    {
        "op": st.sampled_from(["add", "add", "remove", "replace", "move", "copy"]),
        "path": paths,
        "from": paths,
        "value": st.sampled_from([1, None, {}, {"a": {"b": 2}}, [{"a": 1}, 2]]),
    }
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(operations, max_size=12))
def test_replaying_what_is_kept_equals_applying_the_patches(candidates):
    base = expected = {"m": {"a": {"a": 1, "b": [1]}, "b": [{"a": 1}]}}
    accepted = []
    for operation in candidates:
        try:
            expected = patches.apply(expected, [operation], "The patch")
        except Invalid:
            continue
        accepted.append([operation])
    assert patches.replay(base, kept(base, *accepted)) == expected


def test_an_appended_item_is_there_once_and_names_the_run_that_added_it():
    layers = Layers("m", [{"source": "values.yaml", "values": {"list": ["a"], "other": 1}}], Schemas(), {}, [])
    for run in (1, 2):
        layers = layers.with_patch([add("/m/list/-", "b")], {}, "The patch", {"hook": "h", "run": run})
    assert layers.values["list"] == ["a", "b"]
    assert (layers.origin(("list",)), layers.origin(("other",))) == (
        Origin("hook", "h", 1),
        Origin("file", "values.yaml"),
    )


@pytest.mark.parametrize(
    ("data", "fault"),
    [(b"[\xff]", "is not UTF-8 text at byte 2"), (b"9" * 5000, "holds a number that is too long")],
    ids=["bytes", "number"],
)
def test_a_stream_that_python_cannot_read_is_refused_in_our_words(data, fault):
    with pytest.raises(Invalid, match=f"^The patch {fault}"):
        list(patches.json_stream(data, "The patch"))
