"""Helm's OpenAPI check is left out only where that changes nothing."""

import pytest

from releases_app.helm import openapi_check
from tests.support.files import write_files

HEAD = "apiVersion: v1\nkind: ConfigMap\n"
BODY = "metadata:\n  name: {{ .Release.Name }}\n"


@pytest.mark.parametrize(
    ("manifest", "is_needless"),
    [
        (f"{HEAD}---\napiVersion: example.com/v1\nkind: Widget", True),
        ("kind: CustomResourceDefinition\napiVersion: x/v1\nspec: {names: {listKind: WidgetList}}", True),
        (f"{HEAD}---\nkind: ConfigMap", False),
        (f"{HEAD}---\napiVersion: v1", False),
        ('{"apiVersion": "v1", "kind": "List", "items": []}', False),
        ("apiVersion: route.example.com/v1\nkind: Route", False),
        ("a: [", False),
    ],
)
def test_it_stays_for_lists_aggregated_kinds_and_incomplete_objects(manifest, is_needless):
    assert openapi_check.is_needless(manifest, lambda: {"route.example.com"}) == is_needless


@pytest.mark.parametrize("major", [3, 4])
def test_helm_itself_leaves_an_ordinary_objects_fields_to_the_server(cluster, namespace, tmp_path, major):
    files = {"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": f"{HEAD}{BODY}dta: 1"}
    arguments = ("a", write_files(tmp_path, files), "--namespace", namespace, "--dry-run=server")
    assert "dta: 1" in cluster.helm("install", *arguments, major=major)
    assert openapi_check.validates_fields(cluster.api) and "apps" not in openapi_check.aggregated_groups(cluster.api)
