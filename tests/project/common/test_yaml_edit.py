import copy
import json
import random
import re

import pytest

from project.common import yaml
from project.common.trees import digest
from project.common.yaml_edit import rewritten

TYPED = """\
---
# Ask the platform team first.
replicas:   2    # one for each zone
debug: off
mode: 0755

# The image is pinned.
image:
    name: 'web'
    tag: "1.10"  # see the changelog

    # pullPolicy: Always
limits: &limits { cpu: 1e3, memory: ~ }
worker:
  <<: *limits
  queue: 089
hosts:
- a.test   # the old one
# for the shop
- b.test
routes:
  - path: /
    # never cached
    cache: n
  - path: /static
    cache: y
ports: [
  80,
  443,
]
script: |
  # not a comment
  echo hello

# The end.
"""
AWKWARD = [
    *("on", "y", "0755", "1e3", "089", "0o7", "~", "", "null", "12:30", "2001-01-01", "<<", "=", ".inf", "1_000"),
    *("a: b", "a #b", "- a", "*a", "it's", '"', " a ", "é😀", "a\nb", "a\n", "a\n\n", " a\nb", "\n", "\t", "\x85"),
    *("a,b", "[a", "...", "---", "a\r\nb", "a\n# b\n", 0, 1, -7, 1.5, 1e30, True, False, None, [], {}),
]


def read(text):
    return yaml.load_mapping(text, "text")


def means(text, section):
    return digest(read(text)) == digest(section)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("debug: off", "debug: true"),
        ("debug: off", "debug: 0"),
        ("mode: 0755", 'mode: "0755"'),
        ("'web'", "'api'"),
        ('"1.10"  #', '"1.11"  #'),
        ('tag: "1.10"  #', "tag: 2  #"),
        ("mode: 0755\n", ""),
        ('    tag: "1.10"  # see the changelog\n', ""),
        ("changelog\n", "changelog\n    digest: abc\n"),
        ("  queue: 089\n", "  queue: 089\n  cpu: 5\n"),
        ("- b.test\n", "- b.test\n- c.test\n"),
        ("hosts:\n", "hosts:\n- first.test\n"),
        ("- a.test   # the old one\n", ""),
        ("cache: y", "cache: false"),
        ("    cache: n\n", "    cache: n\n    weight: 2\n"),
        ("  - path: /static\n    cache: y\n", ""),
        ("echo hello", "echo ahoy"),
        ("hello\n", "hello\nextra:\n  list:\n    - 1\n"),
    ],
)
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")], ids=["unix", "windows"])
def test_a_change_comes_out_as_a_person_would_have_typed_it(old, new, start, line_end):
    typed, expected = (start + text.replace("\n", line_end) for text in (TYPED, TYPED.replace(old, new)))

    assert rewritten(typed, read(expected)) == expected


@pytest.mark.parametrize(
    ("text", "section", "expected"),
    [
        ("b:   on # why\na: 1", {"a": 1.0, "b": True}, "b:   on # why\na: 1"),
        ("", {"a": "y"}, 'a: "y"\n'),
        ("", {}, ""),
        ("# later\n", {"a": 1}, "# later\na: 1\n"),
        ("# why\na: 1\n", {}, "# why\n"),
        ("a: [ # broken", {"a": 1}, "a: 1\n"),
        ("a: [ # broken", {}, ""),
        ("- a list", {"a": 1}, "a: 1\n"),
        ("a: 1\n---\nb: 2\n", {"a": 1, "b": 3}, "a: 1\n---\nb: 3\n"),
        ("a: 1   # one\nbc: 10 # two\n", {"a": 10, "bc": 1}, "a: 10  # one\nbc: 1 # two\n"),
        ("# why\na: 1\na: 2\n", {"a": 3}, "# why\na: 3\n"),
        ("a:\n- 1\nb:   2\n", {"a": {"k": 1}, "b": 2}, "a:\n  k: 1\nb:   2\n"),
        ("  # why\n  a: 1\n", {"a": 1, "b": 2}, "  # why\n  a: 1\n  b: 2\n"),
        ("on: 1 # why\n0x10: 2\n", {"true": 2, "16": 2}, "on: 2 # why\n0x10: 2\n"),
        ("a: {b: 1} # why\n", {"a": {"b": 1, "c": "x,y"}}, "a: {b: 1, c: 'x,y'} # why\n"),
        ("a: !!str 1\nb: 1 # why\n", {"a": "1", "b": 2}, "a: !!str 1\nb: 2 # why\n"),
        ("a: &x {k: 1}\nb: *x\n", {"a": {"k": 2}, "b": {"k": 2}}, "a: &x {k: 2}\nb: *x\n"),
        ("a: &x {k: 1}\nb: *x\n", {"a": {"k": 1}, "b": {"k": 2}}, "a: &x {k: 1}\nb:\n  k: 2\n"),
        ("a: &x {k: 1}\nb: *x\n", {"a": {"k": 2}, "b": {"k": 1}}, "a: &x {k: 2}\nb:\n  k: 1\n"),
        ("a: &x {k: 1}\nb: *x\n", {"b": {"k": 1}}, "b: &x {k: 1}\n"),
        ("a: &x {k: 1}\nb:\n  <<: *x\n  c: 1\n", {"a": {"k": 1}, "b": {"c": 1}}, "a: &x {k: 1}\nb:\n  c: 1\n"),
    ],
)
def test_unusual_text(text, section, expected):
    assert rewritten(text, section) == expected


@pytest.mark.parametrize("value", AWKWARD, ids=json.dumps)
def test_a_new_value_or_key_means_the_same_to_helm(value):
    section = {"plain": value, "quoted": value, "flow": [value], "block": value, str(value): 1}

    result = rewritten("# why\nplain: a\nquoted: 'a'\nflow: [a]\nblock: |\n  a\n", section)

    assert means(result, section)
    assert result.startswith("# why\n")


def containers(node):
    if isinstance(node, dict | list):
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from containers(child)


def change(section, chance):
    node = chance.choice(list(containers(section)))
    value = copy.deepcopy(chance.choice(AWKWARD))
    value = chance.choice([value, value, [value], {"nested": value}])
    places = list(node) if isinstance(node, dict) else range(len(node))
    verb = chance.choice(["add", "set", "remove"]) if places else "add"
    if verb == "set":
        node[chance.choice(places)] = value
    elif verb == "remove":
        del node[chance.choice(places)]
    elif isinstance(node, dict):
        node[str(chance.choice(AWKWARD))] = value
    else:
        node.insert(chance.randint(0, len(node)), value)


@pytest.mark.parametrize("seed", range(40))
def test_any_run_of_saves_keeps_the_meaning_and_the_comment_lines(seed):
    chance, text = random.Random(seed), TYPED
    comments = [line for line in re.findall(r"^ *(#.*)", TYPED, re.MULTILINE) if line != "# not a comment"]
    for _ in range(3):
        section = read(text)
        for _ in range(chance.randint(1, 3)):
            change(section, chance)
        asked = copy.deepcopy(section)

        text = rewritten(text, section)

        assert means(text, asked)
        assert digest(section) == digest(asked)
        assert [line.strip() for line in text.split("\n") if line.strip() in comments] == comments
