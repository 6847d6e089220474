"""No data goes unless a plan showed that, or a person approved it."""

import pytest

from releases_app.plans import losses
from tests.releases_app.releases.support import BOTH_HELMS, RAW, actions
from tests.support.stateful import KEEP, claim, claims, config_map, lost, stateful_set
from tests.support.waiting import eventually


def with_claims(shop, *objects, expected):
    shop.install({"raw": objects}, RAW)
    eventually(lambda: claims(shop.cluster, shop.namespace) == expected)


@BOTH_HELMS
def test_a_claim_that_kubernetes_deletes_at_a_scale_down_is_a_loss(shop):
    with_claims(shop, stateful_set(2, whenScaled="Delete"), expected=["data-db-0", "data-db-1"])
    assert lost(shop.preview(values={"raw": [stateful_set(1, whenScaled="Retain")]})) == []
    body = {"values": {"raw": [stateful_set(1, whenScaled="Delete")]}, "wait": False}

    plan = shop.preview(**body)
    waiting = shop.asking(**body)

    assert (lost(plan), actions(plan)) == (["data-db-1"], {"data-db-1": "delete", "db": "update"})
    assert (lost(waiting["plan"]), shop.statuses()) == (["data-db-1"], ["deployed"])
    assert actions(shop.approve(waiting)["plan"]) == actions(plan)
    eventually(lambda: claims(shop.cluster, shop.namespace) == ["data-db-0"])


def test_the_live_retention_policy_decides_what_goes_with_a_stateful_set(shop):
    with_claims(shop, stateful_set(1), expected=["data-db-0"])
    assert lost(shop.preview("uninstall")) == []
    policy = {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}}
    shop.cluster.api.patch(f"/apis/apps/v1/namespaces/{shop.namespace}/statefulsets/db", policy)

    plan = shop.preview("uninstall")

    assert lost(plan) == ["data-db-0"]
    shop.apply("uninstall", plan=plan["id"])


def test_a_claim_goes_with_the_resource_that_owns_it(shop, widgets):
    shop.cluster.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", widgets.definition("size"))
    widgets.create("default")
    shop.install({"raw": [widgets.resource()]}, RAW)
    owner = shop.cluster.api.get(f"/apis/{widgets.group}/v1/namespaces/{shop.namespace}/widgets/one")
    reference = {"apiVersion": owner["apiVersion"], "kind": "Widget", "name": "one", "uid": owner["metadata"]["uid"]}
    owned = {**claim(), "metadata": {"name": "data", "ownerReferences": [reference]}}
    shop.cluster.api.create(f"/api/v1/namespaces/{shop.namespace}/persistentvolumeclaims", owned)

    (loss,) = shop.preview(values={})["losses"]

    assert loss["name"] == "data" and "with Widget one" in loss["reason"]


def test_a_repair_that_scales_a_stateful_set_down_waits_too(shop):
    with_claims(shop, stateful_set(1, whenScaled="Delete"), expected=["data-db-0"])
    shop.cluster.kubectl("scale", "statefulset/db", "--replicas=2", "--namespace", shop.namespace)
    eventually(lambda: len(claims(shop.cluster, shop.namespace)) == 2)

    waiting = shop.asking("repair")

    assert lost(waiting["plan"]) == ["data-db-1"]
    shop.approve(waiting)


@pytest.mark.parametrize(
    ("recorded", "live", "at_upgrade", "at_uninstall"),
    [("keep", None, "delete", "keep"), (None, "keep", "keep", "delete"), ("Keep", "Keep", "delete", "keep")],
)
def test_an_upgrade_reads_the_live_policy_and_an_uninstall_the_recorded_one(
    shop, recorded, live, at_upgrade, at_uninstall
):
    with_claims(shop, claim(annotations=recorded and {KEEP: recorded}), expected=["data"])
    path = f"/api/v1/namespaces/{shop.namespace}/persistentvolumeclaims/data"
    shop.cluster.api.patch(path, {"metadata": {"annotations": {KEEP: live}}})

    upgrade, uninstall = shop.preview(values={}), shop.preview("uninstall")

    for plan, action in ((upgrade, at_upgrade), (uninstall, at_uninstall)):
        assert (actions(plan)["data"], lost(plan)) == (action, ["data"] * (action == "delete"))
    shop.apply(plan=upgrade["id"])
    assert claims(shop.cluster, shop.namespace) == ["data"] * (at_upgrade == "keep")


def test_a_plan_approves_no_loss_that_it_did_not_show(shop):
    with_claims(shop, claim(annotations={KEEP: "keep"}), expected=["data"])
    plan = shop.preview(values={})
    shop.cluster.kubectl("annotate", "pvc/data", f"{KEEP}-", "--namespace", shop.namespace)

    assert "stale" in shop.fail(plan=plan["id"])["error"]
    assert claims(shop.cluster, shop.namespace) == ["data"]


def test_a_rollback_by_policy_that_would_destroy_data_is_not_made(shop):
    shop.install({"raw": [config_map("note")]}, RAW)
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {onFailure: rollback, timeout: 1s}"}, 200)
    growing = stateful_set(1, whenDeleted="Delete")
    growing["spec"]["template"]["metadata"]["annotations"] = {"sandbox.quarterdeck.io/start-seconds": "900"}

    assert "would delete a volume" in shop.fail(values={"raw": [growing]})["error"]
    assert claims(shop.cluster, shop.namespace) == ["data-db-0"]


@pytest.mark.parametrize(
    ("before", "after", "goes"),
    [
        (stateful_set(2), stateful_set(1, whenScaled="Delete"), True),
        (stateful_set(2, whenScaled="Delete"), stateful_set(1), False),
        (stateful_set(1), stateful_set(2, whenScaled="Delete"), False),
        (stateful_set(0), stateful_set(0, whenScaled="Delete"), False),
        (stateful_set(2), {"spec": {**stateful_set(2, whenScaled="Delete")["spec"], "ordinals": {"start": 1}}}, True),
    ],
)
def test_claims_go_with_the_ordinals_that_a_stateful_set_loses(before, after, goes):
    assert losses.claims_that_go(before, after) == goes
