"""A planner's previews, with real Helm on the real API server."""

import json
import re
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from project.clusters.deployer import NAME as DEPLOYER
from releases_app.plans.stand_ins import BLIND
from tests.releases_app.releases.support import BOTH_HELMS, RELEASES, SHOP, Release, actions
from tests.releases_app.stacks.support import local
from tests.support.server import Api
from tests.support.waiting import eventually

PASSWORD, THEIRS = "tr0ub4dor-horse", "planted-next-door"
CHART = {
    **SHOP,
    "values.yaml": "{greeting: hello, image: 'web:1', probe: {}, adminToken: default-t0ken}",
    "templates/more.yaml": "{{ tpl (.Values.more | default `# nothing`) . }}",
    "templates/secret.yaml": """
        apiVersion: v1
        kind: Secret
        metadata: {name: login}
        data:
          password: {{ .Values.password | b64enc }}
        stringData:
          address: postgres://app:{{ .Values.password }}@{{ .Values.host | default "db" }}/shop
    """,
    "templates/web.yaml": """
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 0
          selector: {matchLabels: {app: web}}
          template:
            metadata:
              labels: {app: web}
              annotations: {checksum: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum | quote }} }
            spec:
              containers:
                - name: web
                  image: {{ .Values.image | quote }}
                  env: [{name: DSN, value: "user=app password={{ .Values.password }} host=db"}]
    """,
}


def printing(**templates):
    """Values that add a ConfigMap with what these print."""
    data = "".join(f"\n  {key}: {{{{ {template} | quote }}}}" for key, template in templates.items())
    return {"more": f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: printed}}\ndata:{data}"}


def diff_of(plan, name):
    return next(change["diff"] for change in plan["changes"] if change["name"] == name)


@pytest.fixture
def planned(cluster, server, shop, tmp_path):
    """`shop` as a planner reaches it."""
    return Release(cluster, server.api_as("planner"), shop.namespace, tmp_path)


def test_a_planner_previews_and_changes_nothing(cluster, server, shop, planned):
    shop.install().upgrade_with_cli(greeting="hi")
    offer = {**shop.offer(), "name": "second", "namespace": f"{shop.namespace}-new"}
    cluster.api.delete(f"/api/v1/namespaces/{shop.namespace}/configmaps/banner")
    kept = shop.preview("uninstall")["id"]

    def stored():
        with closing(sqlite3.connect(server.folder / "data" / "quarterdeck.sqlite3")) as database:
            counted = ("operations_plan", "operations_operation", "releases_chartarchive where expires_at is null")
            return [database.execute(f"select count(*) from {rows}").fetchone() for rows in counted]

    before = stored()
    for path, body, expected in (
        (RELEASES, offer, {"banner": "create", "settings": "create", "web": "create"}),
        (f"{shop.path}/upgrade", {"values": {"greeting": "ho"}}, {"banner": "create", "settings": "update"}),
        (f"{shop.path}/rollback", {}, {"banner": "create", "settings": "update"}),
        (f"{shop.path}/uninstall", {}, {"settings": "delete", "web": "delete"}),
        (f"{shop.path}/repair", {}, {"banner": "create"}),
    ):
        plan = planned.api.preview(path, body)
        assert (plan["id"], actions(plan), plan["refusals"]) == ("", expected, [])
        assert "takes the operator role" in planned.api.post(path, body, 403)["detail"]
        assert "to name a plan" in planned.api.preview(path, {"plan": kept}, 403)["detail"]
    assert stored() == before
    assert shop.statuses() == ["superseded", "deployed"] and shop.config_map("banner") is None
    assert not cluster.api.find(f"/api/v1/namespaces/{offer['namespace']}")


@BOTH_HELMS
def test_templates_find_nothing_and_get_no_secret(cluster, shop, planned):
    shop.install({"password": PASSWORD}, CHART)
    cluster.kubectl("create", "configmap", "private", f"--from-literal=text={THEIRS}", "-n", shop.namespace)
    values = printing(
        found='lookup "v1" "ConfigMap" .Release.Namespace "private" | dig "data" "text" "nothing"',
        loud=".Values.password | upper",
        default=".Values.adminToken | upper",
        version=".Capabilities.KubeVersion.Version",
        served='list (.Capabilities.APIVersions.Has "apps/v1/Deployment") | toJson',
    )
    secrets = (THEIRS, PASSWORD.upper(), "DEFAULT-T0KEN")
    seen = diff_of(shop.preview(values=values, reuse_values=True), "printed")
    assert [secret in seen for secret in secrets] == [True] * 3

    plan = planned.preview(values=values, reuse_values=True)
    assert [secret for secret in (*secrets, PASSWORD) if secret in json.dumps(plan)] == []
    printed = diff_of(plan, "printed")
    assert "found: nothing" in printed and "[true]" in printed
    assert cluster.api.get("/version")["gitVersion"] in printed
    assert actions(plan) == {"printed": "create"}
    assert plan["unknowns"][0] == BLIND and "ConfigMap printed" in plan["unknowns"][1]

    failure = planned.preview(status=422, values=printing(x=".Values.password | upper | fail"), reuse_values=True)
    assert PASSWORD.upper() not in failure["detail"] and BLIND in failure["detail"]


def test_only_what_changes_is_shown_as_changed(shop, planned):
    shop.install({"password": PASSWORD}, CHART)
    masked = planned.api.get(f"{shop.path}/values")["values"]

    same = planned.preview(values=masked)
    assert (same["changes"], same["values_diff"], same["refusals"]) == ([], "", [])
    assert same["unknowns"] == [BLIND]

    asked = {"values": {"image": "web:2"}, "reuse_values": True}
    assert planned.preview(**asked)["changes"] == shop.preview(**asked)["changes"]

    moved = planned.preview(values={"host": "other"}, reuse_values=True)
    assert (actions(moved), moved["summary"]["restart"]) == ({"login": "update", "web": "update"}, 1)
    assert re.findall(r"(?m)^\+ *checksum: (.*)", diff_of(moved, "web")) == ["not-known-in-this-preview"]
    assert moved["unknowns"][1].endswith("as shown: Secret login, Deployment web.")

    renewed = planned.preview(values={"password": "an0ther-secret"})
    assert actions(renewed) == {"login": "update", "web": "update"} and "an0ther" not in json.dumps(renewed)


def test_a_checksum_is_unknown_without_the_installed_chart(shop, planned):
    files = {**CHART, "charts/inner/Chart.yaml": "{apiVersion: v2, name: inner, version: 1.0.0}"}
    files["charts/inner/templates/a.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: inner}}"
    shop.install({"password": PASSWORD}, files)
    plan = planned.preview(**shop.offering(files))
    assert plan["changes"] == [] and plan["unknowns"][1].endswith("as shown: Deployment web.")


def test_a_moved_mask_and_a_partial_guess_tell_nothing(shop, planned):
    shop.install({"password": "letmein"}, CHART)
    mask = planned.api.get(f"{shop.path}/values")["values"]["password"]
    moved = {"greeting": f"x{mask}x", **printing(loud=".Values.greeting | upper")}
    assert "letmein" not in json.dumps(planned.preview(values=moved, reuse_values=True)).lower()

    guesses = [f"s://app:{start}" for start in ("ka", "le", "mi")]
    shown = planned.preview(values={"guesses": guesses}, reuse_values=True)["values_diff"]
    assert [guess in shown for guess in guesses] == [True] * 3


@pytest.mark.parametrize(("role", "stand_in"), [("planner", "VALUE-FROM-A-SECRET"), ("operator", "<SECRET:")])
def test_a_local_chart_gets_only_a_stand_in_for_a_value_from_a_secret(cluster, server, namespace, role, stand_in):
    cluster.kubectl("create", "secret", "generic", "db", f"--from-literal=word={THEIRS}", "-n", namespace)
    web = {"name": "web", "namespace": namespace, "chart": "./app"}
    web["values"] = [{"password": PASSWORD, **printing(loud=".Values.greeting | upper")}]
    web["valuesFrom"] = [{"secret": "db", "key": "word", "path": "greeting"}]

    plan = server.api_as(role).preview("/stacks", {"name": namespace, "releases": [web], "charts": local(CHART)})
    assert plan["id"] == "" and stand_in in diff_of(plan["releases"][0]["plan"], "printed")
    assert [secret for secret in (THEIRS, PASSWORD) if secret in json.dumps(plan).lower()] == []


@pytest.mark.parametrize("takes_over", [False, True])
def test_what_is_outside_the_release_is_not_shown(cluster, shop, planned, takes_over):
    shop.install({"password": PASSWORD}, CHART)
    private = {"metadata": {"name": "printed", "labels": {"note": THEIRS}}, "data": {"text": THEIRS, "x": THEIRS}}
    cluster.api.create(f"/api/v1/namespaces/{shop.namespace}/configmaps", private)
    asked = {"values": printing(text="`mine`"), "reuse_values": True, "take_ownership": takes_over}
    assert THEIRS in diff_of(shop.preview(**asked), "printed")

    plan = planned.preview(**asked)
    assert THEIRS not in json.dumps(plan) and "+  text: mine" in diff_of(plan, "printed")
    assert [each["reason"] for each in plan["refusals"]] == ["ownership"] * (not takes_over)
    assert any("ConfigMap printed beforehand: It exists outside" in each for each in plan["unknowns"])


def test_a_crd_of_someone_elses_is_not_shown(cluster, shop, planned):
    def definition(description):
        schema = {"openAPIV3Schema": {"type": "object", "description": description}}
        spec = {"group": f"{shop.namespace}.example.org", "scope": "Namespaced"}
        spec["names"] = {"kind": "Thing", "plural": "things"}
        spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        return json.dumps({**head, "metadata": {"name": f"things.{spec['group']}"}, "spec": spec})

    cluster.kubectl("create", "-f", "-", input=definition(THEIRS))
    try:
        plan = planned.api.preview(RELEASES, shop.offer({**SHOP, "crds/things.yaml": definition("mine")}))
    finally:
        cluster.kubectl("delete", "-f", "-", "--wait=false", input=definition(THEIRS))
    assert THEIRS not in json.dumps(plan)
    assert [loss["kind"] for loss in plan["losses"]] == ["CustomResourceDefinition"]


@BOTH_HELMS
def test_a_schema_is_checked_unless_it_leads_outside(shop, planned):
    requests = []

    class Schemas(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    def preview(release, schema, status=200, **values):
        chart = shop.offering({**CHART, "values.schema.json": json.dumps(schema)})
        return release.preview(status=status, values=values, reuse_values=True, **chart)

    shop.install({"password": PASSWORD}, CHART)
    strict = {"properties": {"password": {"pattern": "^[a-z0-9-]+$"}, "greeting": {"type": "string"}}}
    assert "greeting" in preview(planned, strict, 422, greeting=1)["detail"]
    assert "since it refuses the masks of secrets" in " ".join(preview(planned, strict)["unknowns"])

    with HTTPServer(("127.0.0.1", 0), Schemas) as http:
        threading.Thread(target=http.serve_forever, args=[0.05], daemon=True).start()
        remote = {"$ref": f"http://127.0.0.1:{http.server_port}/schema.json"}
        unknowns, before = preview(planned, remote)["unknowns"], list(requests)
        preview(shop, remote, 422)
        http.shutdown()
    assert (before, set(requests)) == ([], {"/schema.json"})
    assert "since it refers to a file or an address" in " ".join(unknowns)


def test_a_limited_planner_makes_no_account(cluster, server, shop):
    shop.install()
    printed = server.command("token", "pulls", "--role=Planner", f"--scope=default/{shop.namespace}")
    api, path = Api(server.url, printed.splitlines()[-1]), f"{shop.path}/upgrade"
    assert f"create serviceaccount {DEPLOYER}" in api.preview(path, {}, 403)["detail"]
    assert not cluster.api.find(f"/api/v1/namespaces/{shop.namespace}/serviceaccounts/{DEPLOYER}")

    account = f"--serviceaccount={shop.namespace}:{DEPLOYER}"
    cluster.kubectl("-n", shop.namespace, "create", "rolebinding", DEPLOYER, "--clusterrole=admin", account)
    plan = eventually(lambda: api.preview(path, {"values": {"greeting": "ho"}}))
    assert actions(plan) == {"settings": "update"}
