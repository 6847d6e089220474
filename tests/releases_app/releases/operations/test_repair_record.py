"""An API goes away under a release."""

import pytest

from project.kube import discovery
from tests.releases_app.releases.support import BOTH_HELMS, POLICY, SHOP
from tests.support.custom_kinds import CRDS, definition, version
from tests.support.waiting import eventually

GADGET = """
    apiVersion: {{ .Release.Namespace }}.example.com/{{ .Values.api }}
    kind: Gadget
    metadata: {name: gadget}
    size: 1
"""
FILES = {**SHOP, "templates/gadget.yaml": GADGET}
OLD_HOOK = {
    "name": "last",
    "kind": "Role",
    "events": ["post-delete"],
    "manifest": "apiVersion: rbac.authorization.k8s.io/v1beta1\nkind: Role\n"
    "metadata: {name: last, annotations: {helm.sh/hook: post-delete}}",
}


@pytest.fixture
def drop_beta(cluster, namespace):
    """Gadgets have a deprecated v1beta1 until this is called."""
    group, size = f"{namespace}.example.com", {"type": "integer"}
    versions = [{**version("v1beta1", storage=False, size=size), "deprecated": True}, version(size=size)]
    cluster.api.create(CRDS, definition(group, "Gadget", *versions))
    eventually(lambda: f"{group}/v1beta1/Gadget" in discovery.api_versions(cluster.api))

    def drop():
        cluster.api.patch(f"{CRDS}/gadgets.{group}", {"spec": {"versions": versions[1:]}})
        eventually(lambda: f"{group}/v1beta1" not in discovery.api_versions(cluster.api))

    yield drop
    cluster.api.delete(f"{CRDS}/gadgets.{group}")


@BOTH_HELMS
def test_a_plan_warns_then_offers_the_repair_and_afterwards_upgrades_work(shop, drop_beta):
    group = f"{shop.namespace}.example.com"
    shop.install({"api": "v1beta1"}, FILES)
    warning = f"The cluster warns: {group}/v1beta1 Gadget is deprecated; use {group}/v1 Gadget"
    assert warning in shop.preview()["notes"]
    assert shop.preview("repair-record")["changes"] == []
    declared = {"name": "shop", "namespace": shop.namespace, "values": [{"api": "v1beta1"}]}
    assert warning in " ".join(shop.api.preview("/stacks", {"name": "same", "releases": [declared]})["notes"])

    drop_beta()
    shop.outdate(1, POLICY, OLD_HOOK)
    old, gadget = shop.payload(1), f"/apis/{group}/v1/namespaces/{shop.namespace}/gadgets/gadget"
    untouched = shop.cluster.api.get(gadget)

    assert "ctl repair-record" in shop.preview(status=409)["detail"]
    for refused in (shop.preview(values={"api": "v1"}), shop.preview("uninstall")):
        assert refused["record_repairs"] == [f"default/{shop.namespace}/shop"]
        assert all("ctl repair-record" in each["message"] for each in refused["refusals"]) and refused["refusals"]
    assert "ctl repair-record" in shop.fail(values={"api": "v1"})["error"]

    plan = shop.preview("repair-record")
    assert f"+apiVersion: {group}/v1\n" in plan["changes"][0]["diff"]
    assert "PodSecurityPolicy strict: dropped from the manifest" in " ".join(plan["notes"])
    assert shop.statuses() == ["deployed"]

    assert shop.apply("repair-record", plan=plan["id"])["plan"]["applied"]

    assert shop.statuses() == ["superseded", "deployed"]
    assert shop.payload(1) == {**old, "info": {**old["info"], "status": "superseded"}}
    assert "v1beta1" not in str([shop.payload(2)[part] for part in ("manifest", "hooks")])
    kept = shop.cluster.api.get(gadget)
    owners = [{**each, "apiVersion": f"{group}/v1"} for each in untouched["metadata"]["managedFields"]]
    assert (kept["size"], kept["metadata"]["generation"], kept["metadata"]["managedFields"]) == (1, 1, owners)
    assert shop.api.get(f"{shop.path}/drift")["drifted"] is False
    shop.request("repair-record", 409, plan=plan["id"])
    shop.apply("repair-record")
    assert len(shop.statuses()) == 2

    assert shop.preview(values={"api": "v1", "greeting": "ours"})["refusals"] == []
    shop.apply(values={"api": "v1", "greeting": "ours"})
    shop.outdate(3, POLICY)
    shop.apply("repair-record")
    shop.upgrade_with_cli(api="v1", greeting="theirs")
    assert (shop.greeting, shop.statuses()) == ("theirs", [*["superseded"] * 4, "deployed"])
    assert shop.cluster.api.get(gadget)["metadata"]["uid"] == untouched["metadata"]["uid"]


def test_a_repair_keeps_a_failed_status_and_says_which_fields_do_not_fit(shop):
    shop.install()
    odd = "---\n# Source: shop/templates/odd.yaml\n{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: odd}}\n"
    payload = shop.payload(1)
    shop.cluster.api.delete(f"{shop.secrets}/sh.helm.release.v1.shop.v1")
    shop.write_record(1, "failed", {**payload, "manifest": payload["manifest"] + odd})

    assert "The fields of CronJob odd do not fit" in " ".join(shop.preview("repair-record")["notes"])
    shop.apply("repair-record")

    assert shop.statuses() == ["failed", "failed"]
    shop.apply()


def test_a_failed_revision_is_repaired_for_an_uninstall_and_its_owner_stays(shop):
    shop.install()
    payload, extra = shop.payload(1), "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: late}}\n"
    shop.write_record(2, "failed", {**payload, "manifest": payload["manifest"] + POLICY + extra})
    labels = {"quarterdeck.io/stack": "shops", "team": "web"}
    shop.cluster.api.patch(f"{shop.secrets}/sh.helm.release.v1.shop.v2", {"metadata": {"labels": labels}})
    [found] = shop.api.get("/clusters/default/preflight", kube_version="1.36", namespace=shop.namespace)["items"]
    assert "The failed revision 2 has" in found["findings"][0]["message"]
    assert shop.preview("uninstall")["record_repairs"]

    shop.apply("repair-record")

    assert (shop.statuses(), shop.preview("uninstall")["refusals"]) == (["deployed", "failed", "failed"], [])
    shop.outdate(1, POLICY)
    assert "only that revision lists: ConfigMap late" in " ".join(shop.preview("repair-record")["notes"])
    shop.apply("repair-record")
    assert (
        labels.items()
        <= shop.cluster.api.get(f"{shop.secrets}/sh.helm.release.v1.shop.v4")["metadata"]["labels"].items()
    )
    newest = shop.api.get("/changes", namespace=shop.namespace)["items"][0]
    assert (newest["title"].startswith("Repair the record"), newest["can_revert"]) == (True, False)


def test_a_kind_whose_crd_only_serves_nothing_for_now_is_not_dropped(shop, drop_beta):
    shop.install({"api": "v1"}, FILES)
    crd = f"{CRDS}/gadgets.{(group := f'{shop.namespace}.example.com')}"
    versions = [{**each, "served": False} for each in shop.cluster.api.get(crd)["spec"]["versions"]]
    shop.cluster.api.patch(crd, {"spec": {"versions": versions}})
    eventually(lambda: not any(group in each for each in discovery.api_versions(shop.cluster.api)))

    assert "still exists, so its objects may too" in shop.preview("repair-record", 409)["detail"]
    drop_beta()  # a CRD that serves nothing takes long to delete
