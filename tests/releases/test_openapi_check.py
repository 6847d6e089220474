"""Helm's OpenAPI check is left out only where that changes nothing."""

import pytest

from releases_app.helm import openapi_check
from releases_app.helm.charts import Chart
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
    assert openapi_check.is_needless(manifest, {"route.example.com"}) == is_needless


@pytest.mark.parametrize(
    ("template", "outline"),
    [
        (f"# A comment\n{HEAD}{BODY}---\n{HEAD}{BODY}", f"{HEAD}---\n{HEAD}"),
        (f"{{{{- if .Values.on }}}}\n{HEAD}{BODY}{{{{- end }}}}\n", HEAD),
        (f"# A comment\n{{{{- if .Values.on -}}}}\n{HEAD}{BODY}{{{{- end }}}}\n", None),
        ('apiVersion: {{ include "version" . }}\nkind: Ingress\n', None),
        ("{{ range .Values.extra }}\n---\n{{ toYaml . }}\n{{ end }}", None),
        (f"{{{{ if .Values.on }}}}\n{HEAD}{{{{ else }}}}\nkind: Secret\n{{{{ end }}}}\n", None),
        (f'{HEAD}{BODY}{{{{ include "more" . }}}}\n', None),
        (f'{HEAD}{BODY}  {{{{- printf "\\n---\\n%s" (toYaml .Values.more) }}}}\n', None),
    ],
)
def test_only_templates_that_spell_out_their_kinds_are_judged_without_rendering(template, outline):
    files = {"templates/a.yaml": template.encode(), "templates/_helpers.tpl": b"{{ x }}", "values.yaml": b"a: b"}
    assert openapi_check.outline(Chart(files)) == outline


def test_a_helper_that_can_start_a_document_needs_a_rendering():
    files = {"templates/a.yaml": f"{HEAD}{BODY}".encode(), "templates/_more.tpl": b"{{ define `a` }}\n---\n{{ end }}"}
    assert openapi_check.outline(Chart(files)) is None


@pytest.mark.parametrize("major", [3, 4])
def test_helm_itself_leaves_an_ordinary_objects_fields_to_the_server(cluster, namespace, tmp_path, major):
    files = {"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": f"{HEAD}{BODY}dta: 1"}
    arguments = ("a", write_files(tmp_path, files), "--namespace", namespace, "--dry-run=server")
    assert "dta: 1" in cluster.helm("install", *arguments, major=major)
    assert openapi_check.aggregated_groups(cluster.api) is not None
