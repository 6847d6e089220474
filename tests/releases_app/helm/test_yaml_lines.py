from hypothesis import example, given, settings, strategies

from project.common import yaml
from releases_app.helm.manifests import yaml_lines

WORDS = strategies.sampled_from(["", "a", "yes", "1", "a: b", "- a", "a\nb\n", "---", " a", "#", "é\x85", "k" * 130])
SCALARS = WORDS | strategies.text(max_size=4) | strategies.sampled_from([None, True, 1, 1.0, 0, False])
TREES = strategies.recursive(
    SCALARS, lambda inner: strategies.lists(inner, max_size=3) | strategies.dictionaries(WORDS, inner, max_size=3)
)


@settings(derandomize=True, deadline=None)
@given(TREES)
@example({"é\x85": ""})
@example({"b": [{"y": [[1, True], []], "x": {}}, None], "a": {"on": "1", "c": "x: y"}})
def test_the_lines_are_those_of_a_plain_dump(value):
    assert yaml_lines(value) == yaml.dump(value, sort_keys=True).split("\n")[:-1]
