import json
import os

import pytest

from tests.releases_app.releases.support import BOTH_HELMS, RELEASES, SHOP, Release, actions
from tests.support.chart_servers import LOGIN, ChartRepository, OciRegistry, basic
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.waiting import eventually

SCHEMA = json.dumps(
    {"properties": {"replicas": {"type": "integer"}, "probe": {"properties": {"kept": {"maximum": 5}}}}}
)
CACHE = {
    "charts/cache/Chart.yaml": "{apiVersion: v2, name: cache, version: 1.0.0}",
    "charts/cache/templates/cache.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: cache}}",
}


def add_repository(shop, source):
    shop.api.post("/repositories", {"name": shop.namespace, **source.settings}, 201)
    return {"namespace": shop.namespace, "name": "shop", "chart": f"{shop.namespace}/shop"}


@BOTH_HELMS
@pytest.mark.parametrize("kind", ["repository", "registry"])
def test_a_chart_is_installed_and_upgraded_from_its_source_and_new_values_need_no_network(shop, server, tmp_path, kind):
    operator = server.api_as("operator")
    with ChartRepository(tmp_path / "site", LOGIN) if kind == "repository" else OciRegistry(tmp_path / "oci") as source:
        source.publish({**SHOP, **CACHE}, "1.0.0", "1.1.0")
        request = {
            **add_repository(shop, source),
            "version": "1.0.0",
            "values": 'probe: {text: "on", mode: 0755, face: 🚢}',
        }

        plan = operator.preview(RELEASES, request)
        assert actions(plan) == dict.fromkeys(("banner", "cache", "settings", "web"), "create")
        assert (plan["refusals"], shop.cluster.api.items(shop.secrets)) == ([], [])
        operator.succeeded(operator.post(RELEASES, {"plan": plan["id"]}))

        assert shop.probe == {"kept": 1, "dropped": 2, "text": "on", "mode": 493, "face": "🚢"}
        shop.api.wait_for(shop.path, status="deployed", repository=shop.namespace, newer_version="1.1.0")
        operator.succeeded(operator.post(f"{shop.path}/upgrade", {"version": "1.1.0"}))

    shop.apply(values={"greeting": "moin"})
    shop.api.wait_for(shop.path, revision=3, chart_version="1.1.0", repository=shop.namespace, newer_version="")
    assert (shop.greeting, shop.config_map("cache")) == ("moin", {})
    shop.helm("rollback", "1")
    assert shop.greeting == "hello"


def test_only_an_install_that_has_found_records_may_replace_them(shop):
    def log_of_an_install():
        operation = shop.api.succeeded(shop.api.post(RELEASES, shop.offer()))
        steps = shop.api.get(f"/operations/{operation['id']}/logs")["items"]
        return "\n".join(line for step in steps for line in step["log"].splitlines() if "$ helm install" in line)

    first = log_of_an_install()
    shop.apply("uninstall", keep_history=True)

    assert first and "--replace" not in first
    assert "--replace" in log_of_an_install()


def test_an_upgrade_while_the_registry_is_down_keeps_its_first_cause_and_goes_on_at_a_retry(shop, tmp_path):
    shop.install()
    with OciRegistry(tmp_path / "oci") as registry:
        registry.publish(SHOP, "2.0.0")
        add_repository(shop, registry)
    request = {"chart": f"{registry.url}/shop", "version": "2.0.0"}

    assert "Connection refused" in shop.preview(status=503, **request)["detail"]
    operation = shop.request(**request)
    path = f"/operations/{operation['id']}"
    for failures in range(1, 8):
        eventually(lambda: shop.api.get(path)["failures"] >= failures)  # noqa: B023
        if shop.api.get(path)["failures"] == failures:
            shop.api.http.post(f"{path}/retry")  # cuts the back-off short
    failed = shop.api.finished(operation)

    assert (failed["state"], failed["failures"], shop.statuses()) == ("failed", 8, ["deployed"])
    assert f"Cannot reach http://{registry.host}" in failed["error"].replace("https:", "http:")
    with registry:
        shop.api.succeeded(shop.api.post(f"{path}/retry"))
    assert shop.api.get(shop.path)["chart_version"] == "2.0.0"


def test_an_unregistered_registry_gets_the_login_that_helm_has_stored(cluster, namespace, serve, tmp_path):
    with OciRegistry(tmp_path / "oci") as registry:
        registry.publish(SHOP)
        logins = tmp_path / "logins.json"
        logins.write_text("{}")
        api = serve(KUBECONFIG=cluster.kubeconfig, HELM_REGISTRY_CONFIG=logins, DOCKER_CONFIG=os.devnull).api
        request = {"namespace": namespace, "name": "shop", "chart": f"{registry.url}/shop", "version": "1.0.0"}
        assert "401" in api.preview(RELEASES, request, 422)["detail"]

        logins.write_text(json.dumps({"auths": {registry.host: {"auth": basic(LOGIN).split()[1]}}}))
        assert api.preview(RELEASES, request)["chart"] == "shop 1.0.0"


def test_bad_installs_name_their_cause_and_change_nothing(shop, server, tmp_path):
    with ChartRepository(tmp_path / "site") as site:
        site.publish(SHOP)
        site.publish({"Chart.yaml": "{apiVersion: v2, name: common, version: 1.0.0, type: library}"})
        request = add_repository(shop, site)
        refusals = [
            ({"name": "Shop"}, 422, "lower-case"),
            ({"name": "s" * 54}, 422, "1 to 53"),
            ({"namespace": "a.b"}, 422, "A namespace has"),
            ({"chart": None}, 422, "`chart` is needed"),
            ({"chart": f"{shop.namespace}/common"}, 422, "library"),
            ({"chart": "nowhere/shop"}, 422, "no repository named nowhere"),
            ({"version": "9.0.0"}, 422, "no version 9.0.0"),
            ({"values": "a: [1\nb: 2"}, 422, "Values, line 2, column 2"),
        ]
        for fields, status, cause in refusals:
            assert cause in shop.api.post(RELEASES, {**request, **fields}, status)["detail"]
        server.api_as("viewer").post(RELEASES, request, 403)
        server.api_as("operator").post(RELEASES, {**request, "chart": f"{site.url}/shop-1.0.0.tgz"}, 403)
        assert shop.cluster.api.items(shop.secrets) == []

        plan = shop.api.preview(RELEASES, request)["id"]
        assert (
            "`version`"
            in shop.api.post(RELEASES, {**request, "chart": None, "plan": plan, "version": "2.0.0"}, 409)["detail"]
        )
        shop.install()
        assert "exists and is deployed" in shop.api.post(RELEASES, {**request, "plan": plan}, 409)["detail"]


def test_of_two_installs_at_once_the_second_changes_nothing(shop):
    request = shop.offer()
    holder = shop.api.post(RELEASES, {**request, "values": {"hold": "pre-install"}})
    second = shop.api.http.post(RELEASES, json={**request, "values": {"greeting": "second"}})

    assert shop.let_finish(holder)["state"] == "succeeded"
    refusal = second.json()["detail"] if second.status_code == 409 else shop.api.finished(second.json())["error"]
    assert "installed by someone else" in refusal or "exists and is" in refusal
    assert (shop.statuses(), shop.greeting) == (["deployed"], "hello")


@BOTH_HELMS
def test_what_the_schema_refuses_is_found_in_the_text(shop):
    request = shop.offer({**SHOP, "values.schema.json": SCHEMA})

    detail = shop.api.preview(RELEASES, {**request, "values": "# ours\nreplicas: two\nprobe:\n  kept: 6\n"}, 422)[
        "detail"
    ]

    assert "Values, line 2, column 1: got string, want integer" in detail
    assert "Values, line 4, column 3: maximum" in detail


@BOTH_HELMS
def test_a_chart_brings_its_crds_into_a_namespace_that_is_not_there_yet(shop, tmp_path):
    group = f"{shop.namespace}.example.test"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Crate", "plural": "crates"},
        "versions": [version],
    }
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    files = {
        "templates/namespace.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Namespace }} }}",
        "crds/crates.yaml": json.dumps({**crd, "metadata": {"name": f"crates.{group}"}}),
        "templates/crate.yaml": json.dumps({"apiVersion": f"{group}/v1", "kind": "Crate", "metadata": {"name": "one"}}),
    }
    shop = Release(shop.cluster, shop.api, f"{shop.namespace}-new", tmp_path, major=shop.major)
    request = shop.offer({**SHOP, **files})

    plan = shop.api.preview(RELEASES, request)

    assert (actions(plan)["one"], actions(plan)[f"crates.{group}"], plan["refusals"]) == ("create", "create", [])
    for said in (f"namespace {shop.namespace} is created", "cannot check"):
        assert said in " ".join(plan["notes"])
    assert not shop.cluster.api.find(f"/api/v1/namespaces/{shop.namespace}")
    shop.api.succeeded(shop.api.post(RELEASES, {**request, "plan": plan["id"]}))
    assert shop.cluster.api.find(f"/apis/{group}/v1/namespaces/{shop.namespace}/crates/one")
    shop.cluster.kubectl("delete", f"crd/crates.{group}", f"namespace/{shop.namespace}", "--wait=false")


@BOTH_HELMS
def test_an_install_whose_helm_is_killed_is_finished_as_an_install(shop, server):
    marker = "{apiVersion: v1, kind: ConfigMap, metadata: {name: seeded, annotations: {helm.sh/hook: post-install}}}"
    request = shop.offer({**SHOP, "templates/seed.yaml": marker})
    operation = shop.api.post(RELEASES, {**request, "values": {"hold": "pre-install"}})
    eventually(shop.held_pods)

    for helm in server.processes("helm install"):
        if helm.name() == "helm":
            helm.kill()

    assert shop.let_finish(operation)["state"] == "succeeded"
    assert (shop.statuses(), shop.config_map("seeded")) == (["failed", "deployed"], {})


def test_an_install_does_not_follow_its_cluster_to_another_address(shop, tmp_path):
    releases, kubeconfig = f"/clusters/{shop.namespace}/releases", tmp_path / "kubeconfig"
    shop.api.post(
        "/clusters", {"name": shop.namespace, "kubeconfig": write_kubeconfig(kubeconfig, shop.cluster).read_text()}, 201
    )
    request = shop.offer()
    plan = shop.api.preview(releases, request)["id"]
    failed = shop.api.finished(shop.api.post(releases, {**request, "values": {"refuse": "no"}}))

    with Proxy(shop.cluster.api.server) as elsewhere:
        moved = {"kubeconfig": write_kubeconfig(kubeconfig, shop.cluster, elsewhere.url).read_text()}
        assert shop.api.http.patch(f"/clusters/{shop.namespace}", json=moved).is_success
        assert "`server`" in shop.api.post(releases, {**request, "plan": plan}, 409)["detail"]
        assert "another address" in shop.api.finished(shop.api.post(f"/operations/{failed['id']}/retry"))["error"]
        assert shop.api.http.delete(f"/clusters/{shop.namespace}").is_success
