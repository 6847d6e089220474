import base64

import pytest

from releases_app.helm import records
from releases_app.helm.charts import Chart
from releases_app.stacks.plan import sameness

FILES = {"Chart.yaml": b"{name: app, version: 1.0.0}", "values.yaml": b"a: 1 # one", "templates/a.yaml": b"x"}
SUBCHART = {"charts/sub/Chart.yaml": b"{name: sub}"}
RECORD = records.Record(
    records.Header("shop", "web", 1, "deployed", {}, "uid", "1", None),
    {
        "chart": {
            "metadata": {"name": "app", "version": "1.0.0"},
            "values": {"a": 1},
            "templates": [{"name": "templates/a.yaml", "data": base64.b64encode(b"x").decode()}],
            "files": [{"name": ".helmignore", "data": ""}],
        }
    },
)


@pytest.mark.parametrize(
    ("changed", "is_published", "verdict"),
    [
        ({}, False, True),
        ({"templates/a.yaml": b"\xef\xbb\xbfx"}, False, True),
        ({"templates/a.yaml": b"y"}, True, False),
        ({"files/new.txt": b""}, False, False),
        ({"values.yaml": b"a: true"}, False, False),
        ({"Chart.yaml": b"{name: app, version: 1.0.1}"}, True, False),
        ({"Chart.yaml": b"{name: app, version: 1.0.0, appVersion: '2'}"}, False, False),
        ({"Chart.yaml": b"{name: app, version: 1.0.0, annotations: {a: b}}"}, False, False),
        (SUBCHART, True, True),
        (SUBCHART, False, None),
        ({**SUBCHART, "values.yaml": b"a: 2"}, True, None),
    ],
)
def test_whether_a_record_has_a_chart(changed, is_published, verdict):
    assert sameness.has_chart(RECORD, Chart(FILES | changed), is_published=is_published) is verdict


@pytest.mark.parametrize(
    ("one", "other", "is_equal"),
    [
        ({"a": [1, {"b": 2.0}]}, {"a": [1.0, {"b": 2}]}, True),
        ({"a": 1234567890123456789}, {"a": 1234567890123456800}, True),
        ({"a": 1}, {"a": True}, False),
        ({"a": None}, {}, False),
        ({"a": {}}, {}, False),
        ({"a": {}}, {"a": []}, False),
        ({"a": [1]}, {"a": [1, 1]}, False),
    ],
)
def test_values_are_compared_as_helm_stores_them(one, other, is_equal):
    assert sameness.are_equal(one, other) is is_equal


def test_a_chart_that_has_lost_its_last_subchart_is_rendered():
    record = records.Record(RECORD.header, {**RECORD.payload, "manifest": "# Source: app/charts/sub/templates/a.yaml"})
    assert sameness.has_chart(record, Chart(FILES), is_published=False) is None
