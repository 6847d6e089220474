import base64

import pytest

from releases_app.helm import chart_tests, manifests
from releases_app.helm.charts import Chart
from releases_app.helm.records import Record

PROBE = "templates/tests/probe.yaml"
TEST = """
kind: Pod
metadata:
  name: {{ .Release.Name }}-probe-{{ randAlphaNum 5 | lower }}
  annotations: {"helm.sh/hook": test-success}
"""


def printed(name, source=PROBE, events="test-success"):
    metadata = f"{{name: {name}, annotations: {{helm.sh/hook: '{events}'}}}}" if events else f"{{name: {name}}}"
    return f"---\n# Source: shop/{source}\n{{kind: Pod, metadata: {metadata}, image: a}}\n"


@pytest.mark.parametrize(
    ("files", "output", "varies"),
    [
        ({PROBE: TEST}, printed("a") + printed("b", "templates/web.yaml", ""), False),
        ({PROBE: TEST}, "", False),
        ({f"charts/db/{PROBE}": TEST}, printed("a", f"charts/alias/{PROBE}", ""), True),
        ({PROBE: TEST}, printed("a", events="test,post-install"), True),
        ({PROBE: TEST}, "{kind: Pod}", True),
        ({PROBE: TEST, "templates/key.yaml": "{{ uuidv4 }}"}, printed("a"), True),
        ({PROBE: TEST + '{{ define "key" }}{{ end }}'}, printed("a"), True),
        ({PROBE: TEST + '{{ $_ := set .Values "key" uuidv4 }}'}, printed("a"), True),
        ({PROBE: TEST, "templates/web.yaml": '{{ include "shop/templates/tests/probe.yaml" . }}'}, printed("a"), True),
        ({"values.yaml": TEST}, "", True),
    ],
)
def test_chance_is_harmless_only_where_it_can_reach_nothing_but_a_test(files, output, varies):
    manifest, hooks = manifests.split_hooks(output)
    chart = Chart({name: text.encode() for name, text in files.items()})
    assert chart_tests.varies_outside(chart, manifests.parse(manifest, ""), hooks) == varies


@pytest.mark.parametrize(
    ("output", "names"),
    [
        (printed("web-probe-x1y2z"), ["web-probe-*"]),
        (printed("web-other-x1y2z"), ["web-other-x1y2z"]),
        (printed("web-probe-x1y2z", events="pre-install"), ["web-probe-x1y2z"]),
        (printed("web-probe-x1y2z", "templates/fixed.yaml"), ["web-probe-x1y2z"]),
        (printed("web-probe-aaaaa") + printed("web-probe-bbbbb"), ["web-probe-aaaaa", "web-probe-bbbbb"]),
    ],
)
def test_a_comparison_leaves_out_only_the_random_end_of_a_tests_name(output, names):
    record = Record(None, {"chart": {"templates": [{"name": PROBE, "data": base64.b64encode(TEST.encode())}]}})
    hooks = chart_tests.without_random_names(record, manifests.parse(output, ""))
    assert [(item.name, item.body["image"]) for item in hooks] == [(name, "a") for name in names]
