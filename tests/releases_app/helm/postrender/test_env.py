"""Duplicate `env` names, against a model of how the kubelet builds a container's environment."""

import copy
import random
from collections import Counter

import pytest

from releases_app.helm.postrender.env import resolve_duplicates

NAMES = ["A", "B", "C", "DB_SERVICE_HOST"]


def expand(text, known):
    output, cursor = "", 0
    while cursor < len(text):
        pair = text[cursor : cursor + 2]
        if pair == "$$":
            output, cursor = output + "$", cursor + 2
        elif pair == "$(" and (end := text.find(")", cursor)) >= 0:
            output, cursor = output + known.get(text[cursor + 2 : end], text[cursor : end + 1]), end + 1
        else:
            output, cursor = output + text[cursor], cursor + 1
    return output


def kubelet(container, outside, keys):
    seen = {name: value for name, value in outside.items() if "envFrom" in container or name == "DB_SERVICE_HOST"}
    for entry in container["env"]:
        if not (source := entry.get("valueFrom", {}).get("secretKeyRef")):
            seen[entry["name"]] = expand(entry.get("value", ""), seen)
        elif source["key"] in keys or not source["optional"]:
            seen[entry["name"]] = f"<{source['key']} $(A) $$>"
    return seen


def from_secret(name, key="k", optional=False):
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": "s", "key": key, "optional": optional}}}


def random_entry(dice, secrets):
    if secrets and dice.random() < 0.3:
        return from_secret(dice.choice(NAMES), dice.choice("kl"), dice.random() < 0.3)
    parts = [*(f"$({name})" for name in NAMES * 2), *NAMES, "$", "$$", "$(", "(", ")", "x", "$()", "$(NONE)"]
    return {"name": dice.choice(NAMES), "value": "".join(dice.choices(parts, k=dice.randrange(5)))}


def test_the_container_sees_what_it_would_have_seen_with_the_duplicates():
    dice, outcomes = random.Random(4), Counter()
    for _ in range(5000):
        secrets, env_from = dice.random() < 0.5, dice.random() < 0.5
        before = {"env": [random_entry(dice, secrets) for _ in range(dice.randrange(1, 10))]}
        before |= {"envFrom": [{"configMapRef": {"name": "c"}}]} if env_from else {}
        after = copy.deepcopy(before)

        notes = resolve_duplicates(after)

        for _ in range(4):
            outside = {name: f"<outer {name} $(B)>" for name in NAMES if dice.random() < 0.5}
            keys = [key for key in "kl" if dice.random() < 0.5]
            assert kubelet(after, outside, keys) == kubelet(before, outside, keys), (before, after)
        names = [entry["name"] for entry in after["env"]]
        remaining = iter(entry["name"] for entry in before["env"])
        assert all(name in remaining for name in names), "the order is kept"
        is_unique = len(set(names)) == len(names)
        assert is_unique != any("no single entry" in note for note in notes)
        assert is_unique or secrets or env_from or "$(DB_SERVICE_HOST)" in str(before), before
        again = copy.deepcopy(after)
        resolve_duplicates(again)
        assert again == after
        outcomes[is_unique, after == before] += 1
    assert len(outcomes) == 4
    assert outcomes[True, False] > 3000


def env(*entries):
    return [
        dict(zip(("name", "value"), each.split("=", 1), strict=True)) if isinstance(each, str) else each
        for each in entries
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["A=1", "B=2", "A=3"], ["B=2", "A=3"]),
        (["USER=a", "URL=amqp://$(USER)@mq", "USER=b"], ["URL=amqp://a@mq", "USER=b"]),
        (["USER=a", "USER=b", "URL=amqp://$(USER)@mq"], ["USER=b", "URL=amqp://$(USER)@mq"]),
        (["PATH=$(PATH):x", "PATH=$(PATH):y"], ["PATH=$(PATH):x:y"]),
        (["A=1", "B=$$(A)", "A=2"], ["B=$$(A)", "A=2"]),
        (["A=$", "A=$(A)(B)"], ["A=$$(B)"]),
        ([from_secret("A"), "A=1"], ["A=1"]),
        (["A=1", from_secret("A")], [from_secret("A")]),
        ([from_secret("A"), "B=$(A)", from_secret("A")], [from_secret("A"), "B=$(A)"]),
        (["A=x", *["A=$(A)"] * 3000, "A=$(A)y"], ["A=xy"]),
    ],
)
def test_one_entry_survives(before, after):
    container = {"env": env(*before)}
    (note,) = resolve_duplicates(container)
    assert container["env"] == env(*after)
    assert "One entry of each is kept" in note


@pytest.mark.parametrize(
    "entries",
    [
        [from_secret("A"), "A=$(A):hunter2"],
        ["A=hunter2", from_secret("A", optional=True)],
        ["A=hunter2", *["A=$(A)$(A)"] * 60],
    ],
    ids=["built on a secret", "the default of an optional key", "doubling"],
)
def test_entries_stay_where_no_single_one_would_do(entries):
    container = {"env": env(*entries)}
    (note,) = resolve_duplicates(container)
    assert container["env"] == env(*entries)
    assert note.startswith("env repeats A, and no single entry")
    assert "hunter2" not in note
