import base64
import json
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from project.common import yaml
from project.common.errors import Invalid, TooLarge
from project.common.trees import digest
from tests.support.cluster import helm_binary
from tests.support.files import write_files

ONE_WORD_SCALARS = r"""
    y n Y yes No on OFF oN true tRUE ~ null Null nULL 0 -0 +1 007 0755 0o755 0O17 -0755 089 0x1F -0x1f 0X1f 0b101 -0b11
    0x 0b2 1_000 1__0 1_ _1 -_1 0_8 1e3 1E+3 1e-3 1.e3 .5 -.5 +.5 5. 1.10 1_0.5 ._5 .5_0 .e3 . -x + 1e 1e999 1.2.3 1,000
    12:30 1:2:3 2024-01-02 2024-01-02T03:04:05Z 9007199254740992 0xFFFFFFFF 0x00000000000000000001 0x1p3 inf NaN = <<
    0x10000000000000000 "on" '0755' "\x41\u00e9\U0001F680" 🚀 ٣
"""
SCALARS = ONE_WORD_SCALARS.split()
SCALARS += ["", "!!str 12", "!!int '12'", "!!float 1", "!!binary aGk=", "!custom 12", "! 12", "a #b", "a#b"]
STRUCTURES = """
keys: {1: a, 1.5: b, on: c, 0x10: d, "n": e}
base: &base {a: 1, b: 1}
merged: {<<: [*base, {a: 2, c: 2}], b: 3}
overridden: {a: 0, <<: *base}
twice: {a: 1, a: 2}
folded: >-
  a
  b
"""


@pytest.fixture(params=[3, 4], ids="helm{}".format)
def read_by_helm(request, tmp_path):
    chart = {
        "Chart.yaml": "{apiVersion: v2, name: echo, version: 1.0.0}",
        "templates/echo.yaml": "echo: {{ .Values | toJson | b64enc }}",
    }
    command = [helm_binary(request.param), "template", write_files(tmp_path, chart), "--values=-"]

    def read(text):
        result = subprocess.run(command, input=text.encode(), capture_output=True)
        assert result.returncode == 0, result.stderr
        return json.loads(base64.b64decode(result.stdout.split()[-1]))

    return read


def typed(values):
    return {key: json.dumps(value, sort_keys=True) for key, value in values.items()}


@pytest.mark.slow
def test_text_is_read_as_helm_reads_it(read_by_helm):
    text = (
        "".join(f"{json.dumps(f'is {scalar}', ensure_ascii=False)}:\n- {scalar}\n" for scalar in SCALARS) + STRUCTURES
    )

    assert typed(yaml.load_mapping(text, "Values")) == typed(read_by_helm(text))


@pytest.mark.slow
def test_helm_reads_dumped_text_back_unchanged(read_by_helm):
    texts = [*SCALARS, ".inf", "-.INF", "a\n", " a\n b ", "a\r\nb", "\x85\u2028\ufeff\0", "a\n---\nb\n"]
    values = {text: [text] for text in texts} | {"numbers": [1e-7, 1.5, -3, True]}

    assert typed(read_by_helm(yaml.dump(values))) == typed(values)


texts = st.text() | st.text("01_.eExob+-:<~yn \n\t#'\"\ufeff\x85") | st.sampled_from(SCALARS)
fractions = st.floats(allow_nan=False, allow_infinity=False).filter(lambda number: not number.is_integer())
trees = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | fractions | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=10,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.dictionaries(texts, trees, max_size=4))
@example({"\ufeffa": "\ufeff", "<<": "<<"})
def test_what_is_dumped_loads_back(values):
    assert digest(yaml.load_mapping(yaml.dump(values), "Values")) == digest(values)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa: é\r\nb: {c: 1}\r\n",
        "\ufeffa: é\nb: {c: 1}".encode(),
        "a: é\nb: {c: 1}".encode("utf-16"),
        "---\na: old\nb: {c: 1}\n---\n# nothing\n---\na: é\nb: {}\n...\n",
    ],
    ids=["bom-crlf", "bom-bytes", "utf-16", "documents"],
)
def test_ways_of_saving_a_file_do_not_change_its_values(text):
    assert yaml.load_mapping(text, "Values") == {"a": "é", "b": {"c": 1}}


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("a: 1\n\tb: hunter2", "line 2, column 1"),
        ("a: 1\nb: hunter2: c", "line 2, column 11"),
        ("a: 1\nb: *hunter2", "line 2, column 4"),
        ("a: &a [*a]", "line 1, column 8"),
        ("a: .inf", "line 1, column 4"),
        ("a: {<<: hunter2}", "line 1, column 9"),
        ("a: !!binary hunter2", "line 1, column 4"),
        ("~: hunter2", "line 1, column 1"),
        ("é: 1\né: hunter2\x1b", "line 2, column 11"),
        (b"a: 1\nb: hunter2\xff", "line 2, column 11"),
    ],
)
def test_a_mistake_is_located_but_not_quoted(text, place):
    with pytest.raises(Invalid, match=f"^Values, {place}: ") as raised:
        yaml.load_mapping(text, "Values")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a:\n\tb: 1", "not tabs"), ("a:\xa01\nb: 2", "no-break space"), ("```yaml\na: 1\n```", "Markdown fence")],
)
def test_a_mistake_that_comes_from_pasting_is_named(text, cause):
    with pytest.raises(Invalid, match=cause):
        yaml.load_mapping(text, "Values")


def alias_bomb(seed, levels):
    return f"k0: &k0 {seed}\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 10}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("a: " + "x" * yaml.MAX_BYTES, "1 MiB"),
        ("a: " + "🚀" * (yaml.MAX_BYTES // 4), "1 MiB"),
        ("a: " + "[" * 200, "100 levels"),
        ("k0: &k0 []\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(200)), "100 levels"),
        (alias_bomb("x", 12), "500,000 values"),
        (alias_bomb("x" * 100_000, 3), "500,000 values"),
    ],
    ids=["size", "size-in-bytes", "nesting", "nesting-by-alias", "many-aliases", "long-aliased-text"],
)
def test_limits_are_named(text, limit):
    with pytest.raises(TooLarge, match=limit):
        yaml.load_mapping(text, "Values")


def test_a_tag_with_escapes_that_are_not_utf_8_is_refused():
    with pytest.raises(Invalid, match=r"^Values: a tag has %-escapes"):
        yaml.load_mapping("a: !%ed%a0%80 b", "Values")
