"""`helmfile sync` and `ctl apply` install the same helmfiles side by side, and must leave the same releases."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from project.ctl import main
from tests.support.chart_servers import CREDENTIALS, LOGIN, ChartRepository
from tests.support.files import write_files
from tests.support.helmfiles import CHART, chart_at, use_helmfile

NAMESPACE = 'namespace: {{ requiredEnv "NAMESPACE" }}'
LAYERED = {
    "helmfile.yaml.gotmpl": f"""
        bases: [environments.yaml]
        ---
        {NAMESPACE}
        templates:
          common:
            chart: ./chart
            missingFileHandler: Warn
            values: ['{{{{`{{{{ .Release.Name }}}}`}}}}.yaml.gotmpl', absent.yaml]
            valuesTemplate: [{{release: '{{{{`{{{{ .Release.Name }}}}`}}}}'}}]
            setTemplate: [{{name: environment, value: '{{{{`{{{{ .Environment.Name }}}}`}}}}'}}]
        releases:
        - name: web
          inherit: [{{template: common}}]
          needs: [db]
          values: [plain.yaml, {{list: [{{a: 1}}, {{b: 2}}], dropped: null, inline: yes, ref: ref+echo://resolved}}]
          set:
          - {{name: "list[1].c", value: 3}}
          - {{name: 'dotted\\.key', value: "a,b={{c}}"}}
          - {{name: items, values: [1, "2,3", true, "007"]}}
          - {{name: text, file: plain.yaml}}
          - {{name: decimal, value: 1.10}}
          - {{name: empty, value: ""}}
          setString: [{{name: tag, value: 1234567}}]
        - {{name: db, chart: ./chart, condition: db.enabled}}
        - {{name: cache, chart: ./chart, condition: cache.enabled}}
        - {{name: old, chart: ./chart, installedTemplate: '{{{{`{{{{ .Values.cache.enabled }}}}`}}}}'}}
    """,
    "environments.yaml": "environments: {prod: {values: [{size: 3, db: {enabled: true}, cache: {enabled: false}}]}}",
    "web.yaml.gotmpl": "replicas: {{ .Values.size }}",
    "plain.yaml": "flag: on\nmode: 0755\nday: 2020-01-01\n---\nsecond: ü\n",
    **chart_at("chart"),
}
NESTED = {
    "helmfile.yaml.gotmpl": f"""
        environments: {{prod: {{}}}}
        ---
        {NAMESPACE}
        repositories: [{{{{ requiredEnv "REPOSITORY" }}}}]
        helmfiles:
        - {{path: team/*.gotmpl, selectors: [tier=data], values: [{{colour: red}}]}}
        releases:
        - {{name: web, chart: site/echo, version: ~1.0, values: [values.yaml]}}
    """,
    "values.yaml": "from: top",
    "team/values.yaml": "from: team",
    "team/helmfile.yaml.gotmpl": f"""
        environments: {{prod: {{}}}}
        ---
        {NAMESPACE}
        releases:
        - {{name: db, chart: ./chart, labels: {{tier: data}}, values: [values.yaml, colour: {{{{ .Values.colour }}}} ]}}
        - {{name: unselected, chart: ./chart}}
    """,
    **chart_at("team/common"),
    "team/chart/Chart.yaml": """
        {apiVersion: v2, name: top, version: 1.0.0, dependencies: [{name: echo, version: 1.0.0, repository: "file://../common"}]}
    """,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ChartRepository(tmp_path_factory.mktemp("site"), LOGIN) as running:
        running.publish(CHART, "1.0.1", "1.1.0")
        yield running


@pytest.fixture(scope="module")
def server(cluster, serve_for_module, site):
    server = serve_for_module(KUBECONFIG=cluster.kubeconfig)
    server.api.post("/repositories", {"name": "registered", **site.settings}, 201)
    return server


@pytest.fixture
def ctl(server, site, monkeypatch, tmp_path, capsys):
    use_helmfile(monkeypatch, tmp_path)
    monkeypatch.setenv("QUARTERDECK_URL", server.url)
    monkeypatch.setenv("QUARTERDECK_TOKEN", server.api.http.headers["Authorization"].split()[1])
    monkeypatch.setenv("REPOSITORY", json.dumps({"name": "site", "url": site.url, **CREDENTIALS}))

    def ctl(*arguments, exits=0):
        code, printed = main.run(list(map(str, arguments))), "".join(capsys.readouterr())
        assert code == exits, printed
        return printed

    return ctl


def installed(cluster, namespace):
    def release(row):
        record = json.loads(cluster.helm("status", row["name"], "--namespace", namespace, "--output=json"))
        return row["name"], (row["chart"], row["status"], record.get("config") or {}, record["manifest"])

    return dict(map(release, json.loads(cluster.helm("list", "--namespace", namespace, "--output=json"))))


@pytest.mark.parametrize("files", [LAYERED, NESTED], ids=["layered", "nested"])
def test_the_releases_are_those_that_helmfile_installs(ctl, cluster, namespace, files, tmp_path, monkeypatch):
    theirs, ours = (write_files(tmp_path / name, files) / "helmfile.yaml.gotmpl" for name in ("theirs", "ours"))
    monkeypatch.setenv("NAMESPACE", namespace)
    sync = ["env", f"NAMESPACE={namespace}-theirs", f"KUBECONFIG={cluster.kubeconfig}", "helmfile", "-f", theirs]
    given = ("--helmfile", ours, "-e", "prod", "--name", namespace)
    with ThreadPoolExecutor() as pool:
        synced = pool.submit(subprocess.run, [*sync, "-e", "prod", "sync"], capture_output=True, text=True)
        ctl("apply", *given)
    assert synced.result().returncode == 0, synced.result().stderr
    expected = installed(cluster, f"{namespace}-theirs")
    assert expected.keys() == {"web", "db"}
    assert json.dumps(installed(cluster, namespace), sort_keys=True) == json.dumps(expected, sort_keys=True)
    ctl("diff", *given, "--exit-code")


def test_a_context_names_the_only_cluster_that_may_get_a_release(ctl, namespace, tmp_path):
    file = write_files(tmp_path, chart_at("chart")) / "helmfile.yaml"
    file.write_text(f"releases:\n- {{name: a, namespace: {namespace}, chart: ./chart, kubeContext: admin@prod}}")
    refusal = ctl("diff", "--helmfile", file, exits=2)
    assert "line 2" in refusal and "kubeContext=admin-prod" in refusal
    file.write_text(file.read_text().replace("admin@prod", "default"))
    ctl("diff", "--helmfile", file, "--exit-code", exits=7)
