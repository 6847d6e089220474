"""A person who is limited to a namespace, with real Helm on the real API server."""

import itertools
from functools import cache

import pytest

from project.clusters.deployer import NAME as DEPLOYER
from tests.releases_app.releases.support import BOTH_HELMS, RELEASES, SHOP, Release
from tests.support.server import Api

RBAC = "/apis/rbac.authorization.k8s.io/v1"
TEAMS = [f"team-{number}" for number in range(20)]
THEIR_PASSWORD = "planted-next-door"
_teams = itertools.count()

CHART = {
    **SHOP,
    "templates/reach.yaml": """
        {{- with .Values.writeTo }}
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: stray, namespace: {{ . }}, annotations: {{ toJson ($.Values.marks | default dict) }} }
        {{- end }}
        {{- with .Values.bind }}
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata: {name: {{ . }} }
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
        subjects: [{kind: ServiceAccount, name: default, namespace: {{ $.Release.Namespace }} }]
        {{- end }}
        {{- with .Values.readFrom }}
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: found}
        data: {text: {{ (lookup "v1" "ConfigMap" . "private").data.text | quote }} }
        {{- end }}
    """,
    "templates/hook.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: hook, annotations: {helm.sh/hook: "pre-install,test"}}
    """,
}


@cache
def _limited_api(server):
    printed = server.command("token", "team", "--role=operator", *(f"--scope=default/{team}" for team in TEAMS))
    return Api(server.url, printed.splitlines()[-1])


@pytest.fixture
def mine(cluster, server, shop, tmp_path, major):
    """A release in a namespace of the limited token's, not installed yet. `shop` is outside."""
    team = TEAMS[next(_teams)]
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": team}})
    for namespace, text in ((team, "our own"), (shop.namespace, THEIR_PASSWORD)):
        private = {"metadata": {"name": "private"}, "data": {"text": text}}
        cluster.api.create(f"/api/v1/namespaces/{namespace}/configmaps", private)
    release = Release(cluster, _limited_api(server), team, tmp_path / team, major=major)
    release.asked = {**shop.offer(CHART), "namespace": team}
    yield release
    cluster.api.delete(f"/api/v1/namespaces/{team}")


@BOTH_HELMS
def test_a_chart_works_inside_the_namespace_and_reaches_nothing_outside(cluster, server, shop, mine):
    api, stray = mine.api, f"stray-{mine.namespace}"
    api.succeeded(api.post(RELEASES, {**mine.asked, "values": {"readFrom": mine.namespace}}))
    assert mine.config_map("found") == {"text": "our own"}
    binding = cluster.api.get(f"{RBAC}/namespaces/{mine.namespace}/rolebindings/{DEPLOYER}")
    assert binding["roleRef"]["name"] == "admin"

    for values in ({"writeTo": shop.namespace}, {"bind": stray}, {"readFrom": shop.namespace}):
        refusal, failed = mine.preview(status=422, values=values), mine.fail(values=values)
        for message in (refusal["detail"], failed["error"]):
            assert f'{DEPLOYER}" cannot get' in message
            assert THEIR_PASSWORD not in message
    # An admin's retry lends it no rights.
    retried = server.api.finished(server.api.post(f"/operations/{failed['id']}/retry"))
    assert f'{DEPLOYER}" cannot get' in retried["error"]
    assert (shop.config_map("stray"), cluster.api.find(f"{RBAC}/clusterrolebindings/{stray}")) == (None, None)
    assert mine.statuses() == ["deployed"]
    # The same request does work without a limit.
    assert THEIR_PASSWORD in str(server.api.preview(f"{mine.path}/upgrade", {"values": {"readFrom": shop.namespace}}))


def test_every_change_works_within_the_limit(cluster, server, mine):
    mine.api.succeeded(mine.api.post(RELEASES, mine.asked))
    plan = mine.preview(values={"greeting": "ahoy"})
    assert "limited person's rights" in server.api.post(f"{mine.path}/upgrade", {"plan": plan["id"]}, 409)["detail"]
    mine.apply(plan=plan["id"])
    cluster.api.delete(f"/api/v1/namespaces/{mine.namespace}/configmaps/settings")
    mine.apply("repair")
    assert mine.greeting == "ahoy"
    for verb in ("test", "rollback", "uninstall"):
        mine.apply(verb)
    assert mine.config_map() is None


def test_a_hook_cannot_be_left_for_someone_with_more_rights(shop, mine):
    values = {"writeTo": shop.namespace, "marks": {"helm.sh/hook": "pre-delete"}}
    refusal = mine.api.preview(RELEASES, {**mine.asked, "values": values}, 403)
    assert "reaches outside the namespace" in refusal["detail"]


def test_what_a_release_has_outside_is_neither_read_nor_changed(cluster, server, shop, mine):
    server.api.succeeded(server.api.post(RELEASES, {**mine.asked, "values": {"writeTo": shop.namespace}}))
    mine.api.wait_for(mine.path, status="deployed")
    path = f"/api/v1/namespaces/{shop.namespace}/configmaps/stray"
    cluster.api.patch(path, {"data": {"text": THEIR_PASSWORD}})
    assert THEIR_PASSWORD in server.api.get(f"{mine.path}/resources/ConfigMap/stray")["live"]
    seen = mine.api.get(f"{mine.path}/resources/ConfigMap/stray")
    assert (seen["live"], seen["health"]) == (None, "unknown")

    assert "reaches outside the namespace" in mine.fail("uninstall")["error"]
    cluster.api.delete(path)
    mine.apply("repair")
    assert (mine.statuses(), cluster.api.find(path)) == (["deployed"], None)


def test_without_a_working_account_nothing_runs(cluster, mine):
    binding = {"metadata": {"name": DEPLOYER}, "roleRef": {"kind": "ClusterRole", "name": "view"}}
    cluster.api.create(f"{RBAC}/namespaces/{mine.namespace}/rolebindings", binding)
    failed = mine.api.finished(mine.api.post(RELEASES, mine.asked))
    assert f"create rolebinding {DEPLOYER}" in failed["error"]
    assert mine.config_map() is None
    absent = mine.api.preview(RELEASES, {**mine.asked, "namespace": TEAMS[-1]}, 403)
    assert "limited people cannot create one" in absent["detail"]


def test_a_dependant_outside_blocks_without_being_named(shop, mine):
    mine.api.succeeded(mine.api.post(RELEASES, mine.asked))
    shop.install()
    shop.api.post(
        f"{shop.path}/guard", {"settings": f"dependencies: [{{name: shop, namespace: {mine.namespace}}}]"}, 200
    )
    plan = mine.preview("uninstall")
    [premise] = plan["premises"]
    assert (premise["state"], "another namespace" in premise["detail"]) == ("failed", True)
    for shown in (plan, mine.fail("uninstall"), mine.api.get(f"{mine.path}/guard"), mine.api.get("/dependencies")):
        assert f"{shop.namespace}/" not in str(shown)


def test_a_pull_secret_goes_only_into_the_namespace(cluster, server, shop, mine):
    registry = {"name": mine.namespace, "address": "images.test", "username": "ci", "password": "for-both"}
    server.api.post("/registries", {**registry, "namespaces": [mine.namespace, shop.namespace]}, 201)
    secret = f"secrets/quarterdeck-registry-{mine.namespace}"
    try:
        mine.api.succeeded(mine.api.post(RELEASES, {**mine.asked, "values": {"image": "images.test/web:1"}}))
        assert cluster.api.find(f"/api/v1/namespaces/{mine.namespace}/{secret}")
        web = SHOP["templates/web.yaml"].replace("{name: web}", f"{{name: web, namespace: {shop.namespace}}}")
        mine.fail(chart=shop.offer({**CHART, "templates/web.yaml": web})["chart"])
        assert not cluster.api.find(f"/api/v1/namespaces/{shop.namespace}/{secret}")
    finally:
        server.api.http.delete(f"/registries/{mine.namespace}")
