"""A plan compares with the live cluster, and what it refuses does not start."""

import os

import pytest

from tests.releases_app.releases.support import BOTH_HELMS, RAW, RELEASES, SHOP, actions
from tests.support.files import write_files
from tests.support.stateful import config_map, service, workload
from tests.support.waiting import eventually

REPEATED = [{"name": "MODE", "value": "first"}, {"name": "OTHER", "value": "x"}, {"name": "MODE", "value": "last"}]


def live(shop, name="app"):
    return shop.cluster.api.get(f"/apis/apps/v1/namespaces/{shop.namespace}/deployments/{name}")


@BOTH_HELMS
def test_what_kubectl_changed_is_shown_as_it_will_be_put_back(shop):
    shop.install({"replicas": 1})
    blind = shop.preview()
    shop.cluster.kubectl("scale", "deployment/web", "--replicas=0", "--namespace", shop.namespace)
    shop.cluster.kubectl("delete", "configmap/banner", "--namespace", shop.namespace)
    stale = shop.fail(plan=blind["id"])
    assert "the objects in the cluster changed since the preview (Deployment web)" in stale["error"]
    shop.api.post(f"/operations/{stale['id']}/retry", status=409)

    plan = shop.preview(force_conflicts=True, wait=False)

    assert actions(plan) == {"banner": "create", "web": "update"}
    assert "-  replicas: 0\n+  replicas: 1" in plan["changes"][1]["diff"]
    done = shop.apply(plan=plan["id"])["plan"]
    assert (done["applied"], done["changes"], live(shop, "web")["spec"]["replicas"]) == (True, plan["changes"], 1)


@pytest.mark.parametrize("server_major", [3, 4])
def test_a_repeated_env_name_that_is_deployed_client_side_stays(shop, server_with, server_major):
    shop.major, shop.api = 3, server_with(server_major).api
    shop.install({"raw": [workload(env=REPEATED)]}, RAW)

    assert actions(shop.apply(values={"raw": [workload(env=REPEATED)], "greeting": "moin"})["plan"]) == {
        "settings": "update"
    }
    assert live(shop)["spec"]["template"]["spec"]["containers"][0]["env"] == REPEATED

    plan = shop.preview(values={"raw": [workload(env=REPEATED[1:])], "greeting": "moin"})
    assert "-              value: last" in plan["changes"][0]["diff"]
    shop.apply(plan=plan["id"])
    assert live(shop)["spec"]["template"]["spec"]["containers"][0]["env"] == REPEATED[1:2]


@BOTH_HELMS
def test_a_refused_change_runs_no_hook_unless_the_refusal_is_accepted_by_name(shop):
    shop.install({"raw": [workload()]}, RAW)
    values = {"raw": [workload(selects="other"), config_map("migrated", {"helm.sh/hook": "pre-upgrade"})]}

    (refusal,) = shop.preview(values=values)["refusals"]
    for accepted in ([], ["Deployment/web"]):
        assert "immutable" in shop.fail(values=values, accept_refusals=accepted)["error"]

    assert (refusal["id"], shop.config_map("migrated"), shop.statuses()) == ("Deployment/app", None, ["deployed"])
    shop.fail(values=values, accept_refusals=[refusal["id"]])
    assert (shop.config_map("migrated"), shop.statuses()) == ({}, ["deployed", "failed"])


def test_an_accepted_refusal_whose_cause_a_hook_removes_is_recorded_as_it_came_out(shop):
    shop.install({"raw": [workload()]}, RAW)
    values = {"raw": [workload(selects="other")], "hold": "pre-upgrade"}
    operation = shop.request(values=values, accept_refusals=["deployment/app"])
    eventually(shop.held_pods)
    shop.cluster.kubectl("delete", "deployment/app", "--namespace", shop.namespace)

    assert shop.let_finish(operation)["state"] == "succeeded"
    assert actions(shop.api.get(f"/operations/{operation['id']}")["plan"]) == {"app": "create"}


def test_an_install_into_a_new_namespace_is_checked_too(shop):
    request = {**shop.offer(), "namespace": f"{shop.namespace}-new", "values": {"replicas": -1}}

    assert [each["id"] for each in shop.api.preview(RELEASES, request)["refusals"]] == ["Deployment/web"]


def test_odd_text_hides_no_conflict(shop):
    text = "🚀 \u2028 é on"
    shop.install(files=RAW).apply(values={"raw": [config_map("odd", a=text, b="1")]})
    assert shop.config_map("odd")["a"] == text
    assert (shop.preview()["changes"], shop.preview()["refusals"]) == ([], [])
    shop.cluster.kubectl("patch", "configmap/odd", '-p={"data": {"b": "2"}}', "--namespace", shop.namespace)

    assert [each["reason"] for each in shop.preview()["refusals"]] == ["conflict"]


@BOTH_HELMS
@pytest.mark.parametrize("is_marked", [True, False], ids=["marked", "unmarked"])
def test_an_install_over_a_hand_made_object_is_an_update(shop, is_marked):
    marks = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": shop.namespace}
    existing = config_map("settings", marks if is_marked else None, greeting="by hand")
    existing["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
    shop.cluster.api.create(f"/api/v1/namespaces/{shop.namespace}/configmaps", existing)
    request = shop.offer()

    plan = shop.api.preview(RELEASES, request)

    expected = ["ownership"] * (not is_marked) + ["conflict"] * (shop.major == 4)
    assert (actions(plan)["settings"], [each["reason"] for each in plan["refusals"]]) == ("update", expected)
    options = {"take_ownership": not is_marked, "force_conflicts": True}
    shop.api.succeeded(shop.api.post(RELEASES, {**request, **options}))
    assert shop.greeting == "hello"


def test_what_helm_3_cannot_roll_back_is_a_refusal(shop, server_with):
    shop.major, shop.api = 3, server_with(3).api
    shop.install().upgrade_with_cli(banner=False)
    shop.cluster.kubectl("create", "configmap", "banner", "--namespace", shop.namespace)

    assert [(each["id"], each["reason"]) for each in shop.preview("rollback")["refusals"]] == [
        ("ConfigMap/banner", "helm")
    ]
    assert "no ConfigMap with the name" in shop.fail("rollback", accept_refusals=["ConfigMap/banner"])["error"]


def test_ports_that_helm_cannot_patch_are_a_refusal(shop):
    def door(*ports, **spec):
        named = [{"name": f"p{place}", "port": port, "protocol": kind} for place, (port, kind) in enumerate(ports)]
        return {"raw": [{**service(), "spec": {"ports": named, **spec}}]}

    shop.install(door((1, "TCP"), sessionAffinity="None"), RAW, "--server-side=false")
    values = door((53, "TCP"), (80, "TCP"), (53, "UDP"))

    assert [each["id"] for each in shop.preview(values=values)["refusals"]] == ["Service/door"]
    assert "$setElementOrder" in shop.fail(values=values, accept_refusals=["Service/door"])["error"]


def test_a_release_in_config_maps_is_pointed_out_and_not_overwritten(shop, monkeypatch):
    def noticed():
        return [each for each in shop.api.get("/notices")["items"] if f"{shop.namespace}/shop" in each["detail"]]

    monkeypatch.setitem(os.environ, "HELM_DRIVER", "configmap")
    shop.helm("install", write_files(shop.chart, SHOP), "--set=greeting=theirs")

    assert "HELM_DRIVER=configmap" in shop.api.preview(RELEASES, shop.offer(), 409)["detail"]
    assert "HELM_DRIVER=configmap" in shop.api.finished(shop.api.post(RELEASES, shop.offer()))["error"]
    assert shop.greeting == "theirs"
    eventually(noticed)
    shop.helm("uninstall")
    eventually(lambda: not noticed())


def test_a_plan_names_the_supplied_values_that_it_drops(shop):
    shop.install({"greeting": "moin", "probe": {"kept": 3, "more": [1]}})

    assert shop.preview(values={"probe": {"kept": 4}})["dropped_values"] == ["/greeting", "/probe/more"]
    assert shop.preview(values={"probe": {"kept": 4}}, reuse_values=True)["dropped_values"] == []
