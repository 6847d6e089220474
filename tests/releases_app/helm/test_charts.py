import base64
import gzip

import pytest

from project.common.errors import Invalid, TooLarge
from releases_app.helm import charts, records
from tests.releases_app.releases.support import archive_of, encode

CHART = {"Chart.yaml": "{name: shop, version: 1.0.0}"}


def record_of(**payload):
    metadata = {"name": "sh.helm.release.v1.shop.v1", "namespace": "a", "uid": "u", "resourceVersion": "1"}
    metadata["creationTimestamp"] = "2024-01-01T00:00:00Z"
    return records.decode({"metadata": metadata, "data": {"release": encode({"info": {}, **payload})}})


@pytest.mark.parametrize("top", ["shop/", "./shop/"])
def test_an_archive_is_read_without_its_top_folder(top):
    chart = charts.unpack(archive_of({**CHART, "templates/a.yaml": "a"}, top), "It")

    assert (chart.label, chart.files["templates/a.yaml"]) == ("shop 1.0.0", b"a")


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (archive_of({**CHART, "../../out": ""}), "leads outside"),
        (archive_of(CHART, "/shop/"), "leads outside"),
        (archive_of({**CHART, "Chart.yaml/a": ""}), "both a file and a folder"),
        (archive_of({**CHART, "a" * 300: ""}), "too long"),
        (archive_of({"values.yaml": ""}), "no Chart.yaml"),
        (archive_of(CHART)[:40], "not a chart archive"),
        (b"", "not a chart archive"),
    ],
    ids=["parent", "absolute", "clash", "long-name", "no-chart", "cut-off", "empty"],
)
def test_a_bad_archive_is_refused_with_the_cause(archive, cause):
    with pytest.raises(Invalid, match=cause):
        charts.unpack(archive, "It")


def test_an_archive_bomb_is_refused():
    with pytest.raises(TooLarge, match="100 MiB"):
        charts.unpack(gzip.compress(bytes(1 << 20)) * 1000, "It")


def test_a_record_cannot_place_a_file_outside_the_chart():
    record = record_of(chart={"files": [{"name": "../out", "data": base64.b64encode(b"x").decode()}]})

    with pytest.raises(records.Damaged, match="leads outside"):
        charts.rebuild(record)


@pytest.mark.parametrize(
    "payload",
    [
        {"chart": {"lock": {"dependencies": [{"name": "cache"}]}}},
        {"hooks": [{"path": "shop/charts/cache/templates/job.yaml"}]},
    ],
    ids=["lock", "hook"],
)
def test_any_trace_of_a_subchart_stops_a_rebuild(payload):
    with pytest.raises(charts.SourceNeeded, match="the subchart cache"):
        charts.rebuild(record_of(**payload))


def test_a_rebuilt_chart_may_not_delete_an_object_of_unknown_origin():
    record = record_of(manifest="{kind: Service, metadata: {name: cache}}")

    with pytest.raises(charts.SourceNeeded, match="Service cache"):
        charts.require_own(record, record.objects)


@pytest.mark.parametrize(
    ("template", "file", "value", "looks_up"),
    [
        ("{{ tpl .Values.a . }}", "", "{{ lookup }}", True),
        ("{{ tpl .Values.a . }}", "{{ lookup }}", "a lookup table", False),
        ("{{ .Values.a }}", "", "{{ lookup }}", False),
        ('{{ tpl (.Files.Get "a") . }}', "{{ lookup }}", "", True),
        ('{{ .Files.Get "a" }}', "{{ lookup }}", "", False),
    ],
)
def test_values_and_files_count_as_templates_where_the_chart_may_run_them(template, file, value, looks_up):
    chart = charts.unpack(archive_of({**CHART, "templates/a.yaml": template, "a": file}), "It")

    assert chart.given({"a": [value]}).uses_lookup is looks_up


@pytest.mark.parametrize(
    ("template", "depends"),
    [
        ("{{ toYaml $ | sha256sum }}", True),
        ("{{ $ | toJson }}", True),
        ("{{ .Capabilities.KubeVersion }}", True),
        ("{{ toYaml $.Values.a }} {{ toYaml $a }} {{ with .Values.a }}{{ toYaml . }}{{ end }}", False),
    ],
)
def test_what_depends_on_the_cluster(template, depends):
    assert charts.unpack(archive_of({**CHART, "templates/a.yaml": template}), "It").depends_on_cluster is depends
