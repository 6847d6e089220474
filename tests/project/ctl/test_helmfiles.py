"""Through the real helmfile and Helm, with no cluster."""

import os
import shutil
from textwrap import dedent

import pytest

from project.common.errors import Invalid
from project.ctl import helmfiles, local_charts
from tests.support.chart_servers import CREDENTIALS, LOGIN, ChartRepository
from tests.support.files import write_files
from tests.support.helmfiles import CHART, chart_at, use_helmfile

pytestmark = pytest.mark.slow
RELEASE = "releases:\n- name: a\n  namespace: x\n  chart: ./chart\n"


@pytest.fixture
def translate(tmp_path, monkeypatch):
    use_helmfile(monkeypatch, tmp_path)
    monkeypatch.chdir(write_files(tmp_path, chart_at("chart")))

    def translate(text, files=None, environment="", name="helmfile.yaml.gotmpl"):
        write_files(tmp_path, {name: text, **(files or {})})
        return helmfiles.releases_of(tmp_path / name, environment)

    return translate


def test_values_are_those_that_helm_would_get(translate):
    text = """
        missingFileHandler: Warn
        releases:
        - name: a
          chart: ./chart
          values: [values.yaml, absent.yaml, {inline: ref+echo://one}]
          secrets: [secrets.yaml]
          set: [{name: set, value: ref+echo://22}, {name: file, file: a.txt}]
    """
    files = {
        "values.yaml": "\ufeffflag: yes\r\nday: 2020-01-01\r\npassword: none\r\n---\r\nsecond: 1\r\n".encode(),
        "a.txt": b"1,2\r\n",
        "secrets.yaml": "password: HUNTER2",
        "helm/plugins/secrets/plugin.yaml": "{name: secrets, version: 4.6.0, command: $HELM_PLUGIN_DIR/run}",
        "helm/plugins/secrets/run": '#!/bin/sh\ntr A-Z a-z < "$2"',
    }
    found = translate(dedent(text).replace("\n", "\r\n").encode(), files)
    values = {"flag": True, "day": "2020-01-01", "second": 1, "inline": "one", "set": 22, "file": "1,2\r\n"}
    assert found.releases[0]["values"] == [values | {"password": "hunter2"}]
    assert "go to default" in found.notes[0] and "absent.yaml" in found.notes[1]


def test_a_folder_with_repositories_a_lock_and_a_context(translate, tmp_path):
    first = """
        repositories:
        - {name: web, url: "https://charts.invalid", username: me, password: hunter2}
        - {name: oci, url: registry.invalid/team, oci: true}
        helmDefaults: {kubeContext: prod}
        namespace: x
        releases:
        - {name: a, chart: web/a, version: ~1.2}
        - {name: b, chart: oci/b, needs: [a]}
    """
    files = {
        "helmfile.d/1.yaml": first,
        "helmfile.d/1.lock": "dependencies: [{name: a, version: 1.2.3}, {name: b, version: 2.0.0}]",
        "helmfile.d/2.yaml": "kubeContext: prod\n" + RELEASE.replace("name: a", "name: c").replace("./", "../"),
    }
    found = helmfiles.releases_of(write_files(tmp_path, files) / "helmfile.d", "")
    same = {"namespace": "x", "clusters": {"kubeContext": "prod"}, "values": [{}], "crds": "create"}
    assert found.releases == [
        same | {"name": "a", "chart": "a", "repository": "https://charts.invalid", "version": "1.2.3"},
        same
        | {"name": "b", "chart": "b", "repository": "oci://registry.invalid/team", "version": "2.0.0"}
        | {"needs": ["x/a"]},
        same | {"name": "c", "chart": "./chart", "needs": ["x/b"]},
    ]
    assert found.charts == {"./chart": tmp_path / "chart"}
    assert found.origins == [("helmfile.d/1.yaml", 7), ("helmfile.d/1.yaml", 8), ("helmfile.d/2.yaml", 3)]


def test_dependencies_are_built_into_the_same_bytes_each_time(translate, tmp_path):
    with ChartRepository(tmp_path / "site", LOGIN) as site:
        site.publish(CHART)
        needed = [
            {"name": "echo", "version": "^1", "repository": site.url},
            {"name": "common", "version": "1.0.0", "repository": "file://../common"},
        ]
        files = {
            "chart/Chart.yaml": f"{{apiVersion: v2, name: top, version: 1.0.0, dependencies: {needed}}}",
            "common/Chart.yaml": "{apiVersion: v2, name: common, version: 1.0.0}",
        }
        text = f"repositories: [{ {'name': 'site', 'url': site.url, **CREDENTIALS} }]\n{RELEASE}"
        first = local_charts.pack(translate(text, files).charts["./chart"])
        shutil.rmtree(tmp_path / "chart/charts"), (tmp_path / "chart/Chart.lock").unlink()
        os.utime(tmp_path / "common/Chart.yaml", (9, 9))
        assert local_charts.pack(translate(text).charts["./chart"]) == first


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        (RELEASE, "prod", "no releases in the environment `prod`"),
        (RELEASE + "  version: {{ .Values.absent }}", "", 'could not read helmfile.yaml.gotmpl:\n.*:5:.*"absent"'),
        (RELEASE + "  colour: red", "", "line 5: field colour not found"),
        (RELEASE + "  secrets: [chart/values.yaml]", "", "plugin secrets not installed"),
        (RELEASE + "  jsonPatches: [{}]", "", "line 5: `jsonPatches` of a"),
        (RELEASE + "  forceNamespace: y", "", "line 5: `forceNamespace` of a"),
        (RELEASE + "  dependencies: [{chart: ./chart}]", "", "line 5: `dependencies`"),
        (RELEASE + "  hooks: [{events: [prepare], command: touch, args: [ran]}]", "", "line 5: `hooks`"),
        (RELEASE.replace("./chart", "./manifests"), "", "line 2: the `chart` ./manifests has no Chart.yaml"),
        (RELEASE.replace("./chart", "./overlay"), "", "line 2: the `chart` ./overlay has no Chart.yaml"),
    ],
)
def test_a_refusal_names_its_cause(translate, tmp_path, text, environment, message):
    files = {
        "manifests/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
        "overlay/kustomization.yaml": "resources: []",
    }
    with pytest.raises(Invalid, match=message):
        translate(text, files, environment)
    assert not (tmp_path / "ran").exists()


def test_a_namespace_from_the_kubeconfig_is_not_taken_unasked(translate):
    kubeconfig = "{current-context: c, contexts: [{name: c, context: {namespace: runner}}]}"
    with pytest.raises(Invalid, match="would take runner"):
        translate("releases: [{name: a, chart: ./chart}]", {"kubeconfig": kubeconfig})


def test_a_missing_helmfile_is_named(translate, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Invalid, match="`helmfile` is not on PATH"):
        translate(RELEASE)
