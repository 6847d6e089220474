"""With real Helm and the real API server, through ctl, the API and the pages."""

import base64
import json

import pytest
from playwright.sync_api import expect

from project.accounts.roles import COMMAND_LINE
from project.clusters import access
from project.ctl import main
from project.kube import discovery
from releases_app.helm.api_lifecycle import Served
from releases_app.helm.charts import Chart
from releases_app.helm.store import ReleaseRef
from releases_app.preflight import one_release, service, simulation
from releases_app.preflight.findings import KubeVersion, Platform
from tests.modules_app import support as modules
from tests.releases_app.preflight.test_findings import move
from tests.releases_app.releases.support import BOTH_HELMS, POLICY, Release, archive_of
from tests.support.cluster import helm_binary
from tests.support.files import write_files
from tests.support.server import Api
from tests.support.waiting import eventually

PREFLIGHT = "/clusters/default/preflight"
MODULES = "preflight-modules"
PLAIN = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }}\n"
FROM_1_36 = '{{ if semverCompare ">=1.36-0" .Capabilities.KubeVersion.Version }}\n%s\n{{ end }}\n'
OLD_JOB = FROM_1_36 % "---\n{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: nightly}}"


def chart(name, template="", version="1.0.0", **metadata):
    described = {"apiVersion": "v2", "name": name, "version": version, **metadata}
    return {"Chart.yaml": json.dumps(described), "templates/all.yaml": PLAIN + template}


@pytest.fixture(scope="module")
def server(cluster, serve_for_module, tmp_path_factory):
    files = {**modules.chart("010-dns", OLD_JOB), "modules/values.yaml": "dnsEnabled: true"}
    write_files(tree := tmp_path_factory.mktemp("tree"), files)
    return serve_for_module(
        KUBECONFIG=cluster.kubeconfig, MODULES_DIR=tree / "modules", ADDON_OPERATOR_NAMESPACE=MODULES
    )


@pytest.fixture
def install(cluster, server, namespace, tmp_path):
    return lambda name, files, **values: Release(cluster, server.api, namespace, tmp_path, name).install(values, files)


@pytest.fixture
def ctl(server, monkeypatch, capsys, tmp_path):
    token = server.api.http.headers["Authorization"].split()[1]
    for name, value in {"QUARTERDECK_URL": server.url, "QUARTERDECK_TOKEN": token, "XDG_CONFIG_HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))

    def run(*arguments, exits):
        code, (out, err) = main.run(list(arguments)), capsys.readouterr()
        assert code == exits, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return run


def upload(server, files):
    headers = {"Content-Type": "application/gzip"}
    server.api.http.post("/charts/uploads", content=archive_of(files), headers=headers).raise_for_status()


@BOTH_HELMS
def test_a_chart_sees_the_version_and_only_the_apis_of_the_future_cluster(cluster, major, settings):
    settings.HELM_BINARY = str(helm_binary(major))
    template = """{{ $old := "policy/v1beta1" }}{{ $caps := .Capabilities }}
        {apiVersion: v1, kind: ConfigMap, data: [{{ .Capabilities.KubeVersion.Version }},
        {{ .Capabilities.APIVersions.Has "policy/v1beta1" }}, {{ $.Capabilities.APIVersions.Has $old }},
        {{ $old | $caps.APIVersions.Has }}, {{ not (.Capabilities.APIVersions.Has (print "apps/" "v1")) }},
        {{ .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}]}"""
    asking = Chart({"Chart.yaml": chart("a", kubeVersion="<1.0")["Chart.yaml"].encode()})
    asking.files["templates/a.yaml"] = template.encode()
    now = Platform(KubeVersion.parse("v1.34.3-eks-1"), Served.of(discovery.api_versions(cluster.api)))

    [made] = simulation.render(ReleaseRef("a", "b", "c"), asking, {}, now.upgraded_to(KubeVersion(36)), is_upgrade=True)

    assert made.body["data"] == ["v1.36.0-eks-1", False, False, False, False, True]
    assert not simulation.asks_otherwise(asking)
    assert simulation.asks_otherwise(Chart({"templates/a.yaml": b"{{ range .Capabilities.APIVersions }}{{ end }}"}))


def test_ctl_lists_what_breaks_and_what_is_not_known_and_exits_accordingly(install, server, namespace, ctl):
    asked = ("preflight", "--kube-version", "1.36", "-n", namespace)
    fine = install("fine", chart("fine"))
    assert "1 ready, 0 would break" in ctl(*asked, exits=0)
    assert "Of 1.99 it knows only" in ctl(*asked, "--kube-version", "1.99", exits=9)
    assert "runs v1.34" in ctl(*asked, "--kube-version", "1.20", exits=3)
    assert "such as 1.36" in ctl(*asked, "--kube-version", "latest", exits=2)

    nested = chart("nested") | {f"charts/sub/{name}": text for name, text in chart("sub").items()}
    nested["charts/sub/templates/all.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: sub}}\n" + OLD_JOB
    install("nested", nested)
    assert "does not keep its subcharts" in ctl(*asked, exits=9)

    install("capped", capped := chart("capped", kubeVersion="<1.36.0-0"))
    install("fussy", chart("fussy", FROM_1_36 % "{{ fail .Values.password }}"), password="hunter2-is-secret")
    fine.outdate(1, POLICY)
    for files in (
        nested,
        capped,
        chart("capped", OLD_JOB, "1.1.0"),
        *(chart("capped", "", f"{n}.0.0") for n in (2, 3)),
    ):
        upload(server, files)
    records = fine.cluster.api.items(fine.secrets)

    report = ctl(*asked, "--json", exits=8)

    items = {each["name"]: each for each in report["items"]}
    sources = {name: [each["source"] for each in item["findings"]] for name, item in items.items()}
    assert sources == {"capped": ["kubeVersion"], "fine": ["record"], "fussy": ["rendering"], "nested": ["rendering"]}
    assert items["capped"]["newer_chart"] == {"chart": "uploads/capped", "version": "2.0.0"}
    assert "hunter2" not in json.dumps(report)
    assert fine.cluster.api.items(fine.secrets) == records

    assert "dropped from the manifest" in ctl("repair-record", f"{namespace}/fine", "--dry-run", exits=0)
    ctl("repair-record", f"{namespace}/fine", exits=0)
    assert "1 ready, 3 would break" in ctl(*asked, exits=8)


def test_a_newer_chart_has_to_help_before_the_clusters_upgrade_or_says_that_it_does_not(install, server, namespace):
    def found():
        [item] = server.api.get(PREFLIGHT, kube_version="1.36", namespace=namespace)["items"]
        return item["newer_chart"] and item["newer_chart"]["version"], " ".join(item["notes"])

    extra = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}\n"
    upload(server, early := chart("early", extra, kubeVersion="<1.36.0-0"))
    hook = {"events": ["pre-install"], "manifest": POLICY}  # which Helm never runs from the record
    install("early", early).outdate(1, "", hook)
    assert found() == (None, "No registered repository is known to have a newer version of this chart.")

    upload(server, chart("early", extra, "1.1.0", kubeVersion=">=1.36.0-0"))
    assert found() == ("1.1.0", "1.1.0 can be installed only after the cluster's upgrade.")

    upload(server, chart("early", "", "2.0.0"))
    assert found() == ("2.0.0", "With these values, 2.0.0 no longer has ConfigMap extra.")
    [item] = server.api.get(PREFLIGHT, kube_version="1.36", namespace=namespace)["items"]
    assert [each["source"] for each in item["findings"]] == ["kubeVersion"]


@pytest.mark.parametrize(
    ("picks_new", "note"),
    [
        ('.Capabilities.APIVersions.Has "policy/v1"', "An upgrade with the installed chart and values is enough"),
        ('semverCompare ">=1.25-0" .Capabilities.KubeVersion.Version', "No registered repository"),
    ],
)
def test_an_upgrade_is_said_to_be_enough_only_if_the_chart_renders_the_new_api_today(
    cluster, namespace, tmp_path, monkeypatch, db, picks_new, note
):
    monkeypatch.setattr(access, "client", lambda name: cluster.api)
    budget = "{apiVersion: policy/%s, kind: PodDisruptionBudget, metadata: {name: web}}"
    template = budget % f"{{{{ if {picks_new} }}}}v1{{{{ else }}}}v1beta1{{{{ end }}}}"
    templates = [{"name": "templates/a.yaml", "data": base64.b64encode(template.encode()).decode()}]
    stored = {"metadata": json.loads(chart("web")["Chart.yaml"]), "templates": templates}
    payload = {"chart": stored, "manifest": budget % "v1beta1", "info": {}}
    Release(cluster, None, namespace, tmp_path, "web").write_record(1, "deployed", payload)

    row = one_release.check(
        COMMAND_LINE, move("v1.24.0", "1.25"), one_release.Checked("default", namespace, "web"), None
    )

    assert ([each.source for each in row.findings], row.unchecked) == (["record"], [])
    assert [each[: len(note)] for each in row.notes] == [note]


def test_a_release_that_the_mirror_lacks_is_not_taken_for_ready(cluster, namespace, tmp_path, monkeypatch):
    monkeypatch.setattr(access, "client", lambda name: cluster.api)
    for name, statuses in {"listed": ["deployed"], "new": ["deployed"], "gone": ["failed", "uninstalled"]}.items():
        for revision, status in enumerate(statuses, 1):
            Release(cluster, None, namespace, tmp_path, name).write_record(revision, status)

    [gap] = service._missed("default", [namespace], {(namespace, "listed")})

    assert gap.startswith(f"Quarterdeck's list lacks {namespace}/new. ")


def test_many_releases_come_in_batches_of_which_none_says_ready(cluster, server, namespace, tmp_path, ctl):
    for number in range(count := service.BATCH_SIZE + 1):
        Release(cluster, server.api, namespace, tmp_path, f"r{number:03}").write_record(1, "deployed", data={})
    eventually(lambda: server.api.get("/releases", namespace=namespace)["count"] == count)

    first = server.api.get(PREFLIGHT, kube_version="1.36", namespace=namespace)
    whole = ctl("preflight", "--kube-version", "1.36", "-n", namespace, "--json", exits=9)

    assert first["next"] and first["checked"] < count == whole["checked"]
    assert len({each["name"] for each in whole["items"] if "is damaged" in each["unchecked"][0]}) == count


def test_a_module_is_checked_and_runs_again_once_its_record_is_repaired(cluster, server, tmp_path):
    dns = Release(cluster, server.api, MODULES, tmp_path, "dns")
    server.api.wait_for("/modules/dns", status="ready")
    [found] = server.api.get(PREFLIGHT, kube_version="1.36", namespace=MODULES)["items"]
    assert (found["module"], found["findings"][0]["successor"]) == ("dns", "batch/v1")
    assert server.api.get(PREFLIGHT, kube_version="1.35", namespace=MODULES)["verdict"] == "ready"

    dns.outdate(1, POLICY)
    assert server.api.preview("/modules/dns/run")["record_repairs"] == [f"default/{MODULES}/dns"]
    dns.apply("repair-record")

    assert server.api.get(dns.path)["module"] == "dns"
    server.api.succeeded(server.api.post("/modules/dns/run"))
    assert dns.statuses() == ["superseded", "superseded", "deployed"]


def test_a_stack_stays_in_sync_and_can_roll_out_after_the_repair(cluster, server, namespace, tmp_path, ctl):
    upload(server, chart("stacked"))
    release = {"name": "stacked", "namespace": namespace, "chart": "uploads/stacked", "version": "1.0.0"}
    (file := tmp_path / "stack.yaml").write_text(json.dumps({"name": "old", "releases": [release]}))
    ctl("apply", "-f", str(file), exits=0)
    (stacked := Release(cluster, server.api, namespace, tmp_path, "stacked")).outdate(1, POLICY)
    file.write_text(json.dumps({"name": "old", "releases": [{**release, "values": {"a": 1}}]}))

    assert "ctl repair-record" in ctl("diff", "-f", str(file), exits=3)
    stacked.apply("repair-record")

    ctl("stacks", "old", "--exit-code", exits=0)
    ctl("apply", "-f", str(file), exits=0)
    assert stacked.statuses() == ["superseded", "superseded", "deployed"]


def test_a_limited_person_checks_and_repairs_only_their_own(install, cluster, server, namespace, tmp_path):
    install("mine", chart("mine")).outdate(1, POLICY)
    token = server.command("token", "team", "--role=operator", f"--scope=default/{namespace}").splitlines()[-1]
    api = Api(server.url, token)

    report = api.get(PREFLIGHT, kube_version="1.36")

    assert (report["count"], report["namespaces"], report["items"][0]["can_repair"]) == (1, [namespace], True)
    assert not cluster.api.find(f"/api/v1/namespaces/{namespace}/serviceaccounts/quarterdeck-deployer")
    api.get(PREFLIGHT, 404, kube_version="1.36", namespace=MODULES)
    Release(cluster, api, namespace, tmp_path, "mine").apply("repair-record")
    assert api.get(PREFLIGHT, kube_version="1.36")["verdict"] == "ready"


def test_the_cluster_page_leads_to_the_check_and_on_to_the_repair(install, server, namespace, visit):
    (old := install("old", chart("old", OLD_JOB))).outdate(1, POLICY)
    page = visit(server)
    page.goto("/clusters/default")
    page.get_by_role("link", name="Check a Kubernetes upgrade").click()
    page.get_by_label("Kubernetes version").fill("1.36")
    page.get_by_label("Namespace").fill(namespace)
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.locator("#verdict")).to_contain_text("1 of 1 would break on v1.36.0", timeout=60_000)

    page.goto(f"/releases/default/{namespace}/old/upgrade")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("link", name="Repair the record").click(timeout=60_000)
    page.get_by_role("button", name="Repair the record").click()
    eventually(lambda: old.statuses() == ["superseded", "deployed"])
