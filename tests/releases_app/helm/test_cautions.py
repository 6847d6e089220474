from types import SimpleNamespace

import pytest

from releases_app.helm import cautions
from releases_app.helm.charts import Chart, SourceNeeded

READS_CACHE = Chart({"templates/a.yaml": b"{{ .Values.cache.enabled }}"})


def record(manifest="", defaults=None):
    header = SimpleNamespace(namespace="a", name="shop")
    return SimpleNamespace(
        manifest=manifest, defaults=defaults or {}, values={}, header=header, chart_label="shop 1", chart_metadata={}
    )


@pytest.mark.parametrize(
    ("before", "value", "is_noted"),
    [("1500000", 1500000, True), ("1500000", -1500000, True), ("1.5e+06", 1500000, False), ("", "1500000", False)],
)
def test_a_whole_number_that_turns_into_a_float_is_named(before, value, is_noted):
    notes = cautions.printed_as_floats(f"size: {before}", {"size": value}, "size: 1.5e+06")
    assert ["/size" in note for note in notes] == [True] * is_noted


@pytest.mark.parametrize(
    ("was", "becomes", "creates_objects", "is_noted"),
    [
        (False, True, False, True),
        (None, True, False, True),
        (False, True, True, False),
        (True, True, False, False),
        (True, False, False, False),
    ],
)
def test_a_switch_that_creates_nothing_is_named(was, becomes, creates_objects, is_noted):
    base, values = record(defaults={"cache": {"enabled": was}}), {"cache": {"enabled": becomes}}
    notes = cautions.dormant_subcharts(base, READS_CACHE, values, creates_objects=creates_objects)
    assert ["/cache/enabled" in note for note in notes] == [True] * is_noted


@pytest.mark.parametrize("values", [{"redis": {"enabled": True}}, {"tags": {"backend": True}}])
def test_a_switch_that_no_template_reads_needs_the_charts_source(values):
    with pytest.raises(SourceNeeded, match="may switch on a subchart"):
        cautions.dormant_subcharts(record(), READS_CACHE, values, creates_objects=True)
