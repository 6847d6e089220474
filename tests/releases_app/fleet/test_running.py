"""Comparison, export and the pages, on releases that Helm installed. The cluster is registered twice."""

import json
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser import auditing
from tests.browser.support import button, link, without_reload
from tests.releases_app.releases.support import Release
from tests.support.chart_servers import ChartRepository
from tests.support.server import Api

CHART = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "values.yaml": "{greeting: hello, phrase: none}",
    "templates/all.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }}-settings, namespace: {{ .Release.Namespace }} }
        data: {greeting: {{ .Values.greeting | quote }} }
        ---
        apiVersion: v1
        kind: Secret
        metadata: {name: {{ .Release.Name }}-login}
        stringData: {phrase: {{ .Values.phrase | quote }} }
    """,
    "templates/hook.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }}-hook, annotations: {helm.sh/hook: pre-install}}
        data: {greeting: {{ .Values.greeting | quote }} }
    """,
}
NEEDS_WEB = {"quarterdeck.io/upgrade": "dependencies: [{name: web}, {name: absent, optional: true}]"}
NEWER = {
    **CHART,
    "Chart.yaml": json.dumps({"apiVersion": "v2", "name": "shop", "version": "1.1.0", "annotations": NEEDS_WEB}),
}
# Only their way into a Secret makes these secrets. `blue` holds that of `web` where nothing says so.
OF_WEB, OF_BLUE = "Walrus_at_noon", "Heron_at_dusk"


@pytest.fixture(scope="module")
def server(cluster, serve_for_module):
    return serve_for_module(**cluster.environment, QUARTERDECK_GATE_STABLE_FOR="0s")


@pytest.fixture(scope="module")
def running(cluster, server, tmp_path_factory):
    folder, api = tmp_path_factory.mktemp("fleet"), server.api
    with ChartRepository(folder / "site") as site:
        site.publish(CHART)
        api.post("/repositories", {"name": "team", **site.settings}, 201)
        twin = {"name": "twin", "kubeconfig": cluster.kubeconfig.read_text(), "namespaces": ["fleet-a", "fleet-b"]}
        api.post("/clusters", twin | {"labels": {"env": "prod"}}, 201)

        def install(namespace, name, values, files=CHART):
            return Release(cluster, api, namespace, folder, name).install(values, files, "--create-namespace")

        releases = SimpleNamespace(
            web=install("fleet-a", "web", {"phrase": OF_WEB}),
            blue=install("fleet-a", "blue", {"phrase": OF_BLUE, "greeting": f"say {OF_WEB}"}, NEWER),
            copy=install("fleet-b", "web", {"phrase": OF_WEB}),
        )
        api.wait_for("/clusters/twin", status="connected")
        api.wait_for("/clusters/twin/releases", count=3)
        yield releases
    for namespace in twin["namespaces"]:
        cluster.api.delete(f"/api/v1/namespaces/{namespace}")


def test_releases_are_compared_across_clusters_namespaces_and_names(server, running):
    viewer = server.api_as("viewer")
    assert viewer.get("/compare", a="default/fleet-a/web", b="twin/fleet-b/web")["same"]

    found = viewer.get("/compare", a="default/fleet-b/web", b="twin/fleet-a/blue")
    assert (found["same"], found["a_chart"], found["b_chart"]) == (False, "shop 1.0.0", "shop 1.1.0")
    changes = {each["name"]: each for each in found["changes"] + found["hook_changes"]}
    assert {name: each["action"] for name, each in changes.items()} == dict.fromkeys(
        ("blue-settings", "blue-login", "blue-hook"), "update"
    )
    assert "-  phrase: <secret:" in changes["blue-login"]["diff"]
    assert "+  phrase: <secret:" in changes["blue-login"]["diff"]
    assert "+greeting: say <secret:" in found["values_diff"]
    assert OF_WEB not in str(found) and OF_BLUE not in str(found)
    viewer.get("/compare", 404, a="default/fleet-a/web", b="twin/fleet-a/absent")


def test_an_export_has_what_runs_without_its_secrets(server, running):
    exported = server.api_as("viewer").get("/clusters/twin/stack", namespace="fleet-a", name="shop")
    blue, web = (stack := exported["stack"])["releases"]

    assert (stack["name"], stack["stages"]) == ("shop", [{"name": "twin", "clusters": {"name": "twin"}}])
    assert (web["chart"], web["version"], "needs" in web) == ("team/shop", "1.0.0", False)
    assert ("chart" in blue, blue["needs"]) == (False, ["fleet-a/web"])
    assert exported["notes"] == [
        "fleet-a/blue has no `chart`, so it keeps the installed one. No repository offers shop 1.1.0."
    ]
    assert OF_WEB not in str(exported) and OF_BLUE not in str(exported)
    plan = server.api.preview("/stacks", stack)
    assert (plan["changes"], {each["action"] for each in plan["releases"]}) == ([], {"adopt"})


def test_a_limited_person_exports_only_their_namespaces(server, running):
    token = server.api.post("/tokens", {"name": "b", "role": "viewer", "scopes": ["twin/fleet-b"]}, 201)["secret"]
    exported = (limited := Api(server.url, token)).get("/clusters/twin/stack")
    assert [each["namespace"] for each in exported["stack"]["releases"]] == ["fleet-b"]
    assert "fleet-a" not in str(exported)
    limited.get("/clusters/twin/stack", 404, namespace="fleet-a")


def test_an_export_keeps_its_own_stacks_values_from_and_leaves_other_stacks_alone(server, cluster, running, namespace):
    api, secret = server.api, {"metadata": {"name": "given"}, "stringData": {"word": "marmalade"}}
    cluster.api.create(f"/api/v1/namespaces/{namespace}/secrets", secret)
    release = {"name": "web", "namespace": namespace, "chart": "team/shop", "version": "1.0.0"}
    release |= {"values": [{"db": {"port": 1}}]}
    release["valuesFrom"] = [{"secret": "given", "key": "word", "path": path} for path in ("db.word", "deep.er.word")]
    api.succeeded(api.post("/stacks", stack := {"name": "own", "releases": [release]}))
    api.wait_for(f"/clusters/default/releases/{namespace}/web", status="deployed")

    assert api.get("/clusters/default/stack", namespace=namespace, name="own") == {"stack": stack, "notes": []}
    other = api.get("/clusters/default/stack", namespace=namespace)
    assert other["stack"]["releases"] == []
    assert other["notes"][0] == f"{namespace}/web is left out. It belongs to the stack own."


def test_an_export_says_what_it_leaves_out(server, cluster, namespace, tmp_path):
    def record(name, *statuses, payload=None, data=None):
        release = Release(cluster, server.api, namespace, tmp_path, name)
        for revision, status in enumerate(statuses, 1):
            plain = {"chart": {"metadata": {"name": name, "version": "1.0.0"}}, "info": {}, "config": {"n": revision}}
            release.write_record(revision, status, plain | (payload or {}), data)
        server.api.wait_for(release.path, revision=len(statuses))
        return release

    marks = {"helm.toolkit.fluxcd.io/namespace": "git", "helm.toolkit.fluxcd.io/name": "app"}
    record("damaged", "deployed", data={})
    record("failing", "deployed", "failed")
    record("flux", "deployed", payload={"manifest": json.dumps({"kind": "ConfigMap", "metadata": {"labels": marks}})})
    record("garbled", "deployed", payload={"manifest": "{"})
    record("gone", "uninstalled")
    secret = f"{record('module', 'deployed').secrets}/sh.helm.release.v1.module.v1"
    cluster.api.patch(secret, {"metadata": {"labels": {"quarterdeck.io/module": "gate"}}})

    exported = server.api.get("/clusters/default/stack", namespace=namespace)
    only = {"name": "failing", "namespace": namespace, "values": [{"n": 1}]}
    assert exported["stack"] == {"name": namespace, "releases": [only]}
    notes = "\n".join(exported["notes"]).replace(f"{namespace}/", "")
    for expected in (
        "damaged is left out. The Secret",
        "flux is left out. Flux manages it",
        "garbled is left out. The manifest",
        "gone is left out. It is uninstalled",
        "module is left out. The module gate",
        "Revision 2 of failing is failed. The file has revision 1",
    ):
        assert expected in notes


def test_two_cells_are_ticked_and_compared_in_a_browser(server, running, visit):
    page = visit(server)
    link(page, "Fleet").click()
    with without_reload(page):
        page.get_by_label("Search", exact=True).fill("fleet-")
        expect(page.locator("#fleet tbody tr")).to_have_count(3)
        page.get_by_label("Pick default/fleet-a/web").check()
        running.copy.write_record(2, "failed")
        expect(page.locator("td.odd")).to_have_count(2)
    assert auditing.findings(page) == []
    page.get_by_label("Pick twin/fleet-a/blue").check()
    button(page, "Compare").click()

    expect(page.locator("#sides")).to_contain_text("default/fleet-a/web")
    expect(page.locator("#chart-changes .removed").last).to_have_text("-version: 1.1.0")
    assert auditing.findings(page) == []
    assert OF_WEB not in page.content()

    page.goto("/releases/default/fleet-a/web/compare")
    link(page, "Compare with another release…").click()
    link(page, "twin/fleet-b/web").click()
    expect(page.locator("#same")).to_be_visible()
    expect(page.get_by_text("Revision 2 of twin/fleet-b/web is failed, so this compares revision 1.")).to_be_visible()
