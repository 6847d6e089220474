"""No dogu's data goes without a plan that showed the loss, or an approval. Each test has a dogu of its own."""

import pytest
from playwright.sync_api import expect

from tests.browser.support import button
from tests.releases_app.dogus.estate import V1, V2, needs, noting, opened
from tests.support.dogus import DATA
from tests.support.waiting import eventually

CLAIMS = "persistentvolumeclaims"
ACCOUNTS = {"service-account-create": "echo 'password: s3cret'", "service-account-remove": noting("remove")}
CONSUMERS = ("named", "unnamed", "asking")
QUEUE = """
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: queue}
    spec:
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
      selector: {matchLabels: {app: queue}}
      template:
        metadata: {labels: {app: queue}}
        spec:
          terminationGracePeriodSeconds: 0
          containers: [{name: queue, image: "sandbox.test/busybox:1", command: [sleep, "3600"]}]
      volumeClaimTemplates:
        - metadata: {name: mail}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""


@pytest.fixture(scope="module")
def estate(real_cluster, serve_for_module, tmp_path_factory):
    with opened(real_cluster, serve_for_module, tmp_path_factory.mktemp("dogus")) as estate:
        estate.provide_volume("db")
        estate.create(estate.publish("db", Volumes=[DATA], scripts=ACCOUNTS))
        for name in CONSUMERS:
            estate.create(
                estate.publish(name, Volumes=[DATA], Dependencies=needs("db"), ServiceAccounts=[{"Type": "db"}])
            )
        estate.create(estate.publish("doomed", Volumes=[DATA]))
        estate.create(estate.publish("mail", files={"k8s/queue.yaml": QUEUE}))
        yield estate


def labels(plan):
    return [f"{loss['kind']} {loss['name']}" for loss in plan["losses"]]


def has_account(estate, name):
    return f"remove in {V1}: {name}" not in estate.trace("db")


def has_volume(estate, name):
    return "deletionTimestamp" not in (estate.find(CLAIMS, name) or {"metadata": {"deletionTimestamp": ""}})["metadata"]


def steer(estate, operation, action):
    named = {"wait": operation["wait_id"]} if action in ("approve", "skip") else {}
    return estate.api.post(f"/operations/{operation['id']}/{action}", **named)


def test_a_named_plan_approves_the_volume_and_the_account_that_it_showed(estate):
    estate.installed("named")
    route = estate.route("named", "delete")
    assert labels(estate.api.preview(route)) == ["Service account named at db"]
    plan = estate.api.preview(route, {"delete_volume": True})
    assert labels(plan) == ["PersistentVolumeClaim named", "Service account named at db"]

    done = estate.api.succeeded(estate.api.post(route, {"plan": plan["id"]}))

    assert not (has_volume(estate, "named") or has_account(estate, "named"))
    assert {step["name"]: step["note"] for step in done["steps"]}["objects"] == (
        "Deleted the Deployment named, the Service named, the PersistentVolumeClaim named."
    )
    assert estate.operations("named")[0]["id"] == done["id"]


def test_without_a_plan_it_asks_before_it_touches_anything_and_a_cancel_leaves_no_trace(estate, visit):
    estate.installed("unnamed")
    estate.api.post(route := estate.route("unnamed", "delete"), {"delete_volume": True})
    asking = estate.asking("unnamed")
    assert len(estate.api.get(f"/operations/{asking['id']}")["plan"]["losses"]) == 2
    estate.api.finished(steer(estate, asking, "cancel"))
    estate.installed("unnamed")
    assert "deletionTimestamp" not in estate.find("dogus", "unnamed")["metadata"]
    assert has_volume(estate, "unnamed") and has_account(estate, "unnamed")

    operation, page, confirmed = estate.api.post(route, {"delete_volume": True}), visit(estate.server), []
    page.goto(estate.route("unnamed"))
    choices = ["Delete the dogu and destroy the data", "Delete the dogu, but keep the data", "Cancel"]
    expect(page.locator(".question.bad button")).to_have_text(choices)
    expect(page.locator("#losses")).to_contain_text("Service account unnamed at db")
    page.on("dialog", lambda dialog: (confirmed.append(dialog.message), dialog.accept()))
    button(page, choices[0]).click()

    expect(page.locator("#state")).to_have_text("succeeded")  # the operation's, since the dogu's page has gone
    estate.api.succeeded(operation)
    assert "PersistentVolumeClaim unnamed, Service account unnamed at db" in confirmed[0]
    assert not (has_volume(estate, "unnamed") or has_account(estate, "unnamed"))


def test_a_request_can_name_its_plan_and_still_keep_the_data_and_the_configuration_always_stays(estate):
    estate.installed("asking")
    owner = {"apiVersion": "k8s.cloudogu.com/v2", "kind": "Dogu", "name": "asking"}
    owner["uid"] = estate.find("dogus", "asking")["metadata"]["uid"]
    for plural in ("secrets", "configmaps"):
        estate.cluster.api.patch(estate.path(plural, "asking-config"), {"metadata": {"ownerReferences": [owner]}})
    plan = estate.api.preview(route := estate.route("asking", "delete"), {"delete_volume": True})
    estate.api.post(route, {"plan": plan["id"], "ask_about_losses": True})

    done = estate.api.succeeded(steer(estate, estate.asking("asking"), "skip"))

    assert done["steps"][-1]["note"].startswith("Kept the PersistentVolumeClaim asking.")
    assert has_volume(estate, "asking") and has_account(estate, "asking")
    for plural in ("secrets", "configmaps"):
        assert "ownerReferences" not in estate.find(plural, "asking-config")["metadata"]
    assert labels(estate.api.get(f"/operations/{estate.asking('asking')['id']}")["plan"]) == labels(plan)[:1]


def test_a_claim_that_kubernetes_would_collect_waits_also_after_kubectl(estate):
    estate.installed("mail")
    eventually(lambda: (estate.find(CLAIMS, "mail-queue-0") or {}).get("metadata", {}).get("ownerReferences"))
    assert labels(estate.api.preview(estate.route("mail", "delete"))) == ["PersistentVolumeClaim mail-queue-0"]

    estate.cluster.api.delete(estate.path("dogus", "mail"))

    asking = estate.asking("mail")
    assert "mail-queue-0" in asking["reason"] and estate.find("deployments", "mail")
    estate.api.post(f"/operations/{asking['id']}/skip", status=409)
    estate.api.succeeded(steer(estate, asking, "approve"))
    eventually(lambda: not has_volume(estate, "mail-queue-0"))


def test_a_pod_that_holds_a_deleted_claim_is_not_ended_unasked_and_a_cancel_halts_what_it_took_over(estate):
    estate.publish("doomed", V2, Volumes=[DATA])
    estate.installed("doomed")
    pods = estate.pods("doomed")
    estate.cluster.api.delete(estate.path(CLAIMS, "doomed"))
    assert labels(estate.api.preview(estate.route("doomed", "upgrade"))) == ["PersistentVolumeClaim doomed"]

    estate.edit("doomed", version=V2)
    upgrade = estate.asking("doomed")
    steer(estate, upgrade, "pause")
    estate.reaches("doomed", "paused")
    retry = estate.api.post(estate.route("doomed", "retry"))
    assert estate.api.finished(upgrade)["superseded_by_id"] == retry["id"]
    estate.api.finished(steer(estate, retry, "cancel"))
    assert "Cancelled by" in estate.reaches("doomed", "failed", operation_id=retry["id"])["reason"]

    estate.edit("doomed", version=V1, stopped=True)
    stop = estate.asking("doomed")
    assert (stop["kind"], estate.pods("doomed")) == ("dogu.adjust", pods)
    estate.api.succeeded(steer(estate, stop, "approve"))
