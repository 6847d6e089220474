import os
import subprocess
import time

import pytest

from tests.releases_app.releases.support import BOTH_HELMS, Release
from tests.support.cluster import helm_binary
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.waiting import eventually


def abandon(shop, *arguments):
    """Kills a Helm CLI while its hook Job runs, and returns that Job's path."""
    job = f"/apis/batch/v1/namespaces/{shop.namespace}/jobs/hold"
    command = [helm_binary(shop.major), *arguments, "--namespace", shop.namespace]
    with subprocess.Popen(command, env={**os.environ, **shop.cluster.environment}) as stranger:
        try:
            eventually(lambda: (shop.cluster.api.find(job) or {}).get("status", {}).get("active"))
        finally:
            stranger.kill()
    return job


@BOTH_HELMS
def test_a_persons_word_unlocks_label_and_payload_and_frees_a_waiting_upgrade(shop):
    shop.install()
    assert "is not locked" in shop.request("recover", 409)["detail"]
    shop.write_record(2, "pending-upgrade", before := shop.payload(1))
    upgrade = shop.request(values={"greeting": "moin"})
    shop.api.wait_for(f"/operations/{upgrade['id']}", state="waiting")

    plan = shop.preview("recover")
    assert "may still be at work" in plan["notes"][1]
    assert shop.statuses() == ["deployed", "pending-upgrade"]
    shop.apply("recover", plan=plan["id"])

    shop.api.succeeded(upgrade)
    assert shop.statuses() == ["superseded", "failed", "deployed"]
    assert (shop.payload(2)["info"]["status"], shop.payload(2)["manifest"]) == ("failed", before["manifest"])
    assert shop.api.get(f"{shop.path}/history")["items"][1]["status"] == "failed"
    events = shop.cluster.api.items(f"/api/v1/namespaces/{shop.namespace}/events", {"fieldSelector": "reason=Unlocked"})
    assert [event["involvedObject"]["name"] for event in events] == ["sh.helm.release.v1.shop.v2"]


def test_a_record_that_is_written_after_the_preview_has_a_writer(shop):
    shop.install().write_record(2, "pending-upgrade", shop.payload(1))
    plan = shop.preview("recover")["id"]
    shop.cluster.api.patch(f"{shop.secrets}/sh.helm.release.v1.shop.v2", {"metadata": {"labels": {"modifiedAt": "1"}}})

    assert "its writer may be alive" in shop.request("recover", 409, plan=plan)["detail"]


def test_a_running_hook_makes_recovery_wait_for_approval(shop):
    abandon(shop.install(), "upgrade", "shop", shop.chart, "--set=hold=pre-upgrade")
    operation = shop.request("recover")

    shop.api.wait_for(f"/operations/{operation['id']}", needs_approval=True)
    assert shop.statuses() == ["deployed", "pending-upgrade"]
    shop.api.succeeded(shop.api.post(f"/operations/{operation['id']}/approve"))
    assert shop.statuses() == ["deployed", "failed"]


def test_a_pending_rollback_with_gaps_and_a_removed_api_is_shown_and_unlocked(shop):
    manifest = (
        "---\n# Source: shop/templates/old.yaml\n{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: web}}"
    )
    payload = {"chart": {"metadata": {"name": "shop", "version": "1.0.0"}}, "info": {}, "manifest": manifest}
    shop.write_record(37, "failed", payload)
    shop.write_record(40, "pending-rollback", payload)
    shop.api.wait_for(shop.path, revision=40)

    assert [row["revision"] for row in shop.api.get(f"{shop.path}/history")["items"]] == [40, 37]
    assert "does not serve extensions/v1beta1 Ingress" in " ".join(shop.preview("recover")["notes"])
    shop.apply("recover")
    assert shop.cluster.history(shop.namespace, "shop") == [(37, "failed"), (40, "failed")]


@pytest.mark.parametrize("major", [3])
def test_an_uninstall_that_has_just_begun_is_not_old_because_its_record_is(shop):
    shop.install({"hold": "pre-delete"})
    record = f"{shop.secrets}/sh.helm.release.v1.shop.v1"
    created = shop.cluster.api.get(record)["metadata"]["creationTimestamp"]
    eventually(lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()) > created)
    abandon(shop, "uninstall", "shop")
    shop.cluster.api.patch(record, {"metadata": {"labels": {"modifiedAt": "1"}}})

    assert shop.api.wait_for(shop.path, status="uninstalling")["updated_at"] > created
    assert "recover it or uninstall it again" in shop.request(status=409)["detail"]
    path = f"/operations/{shop.request('uninstall')['id']}"
    assert "may still be at work" in shop.api.wait_for(path, needs_approval=True)["reason"]
    assert shop.let_finish(shop.api.post(f"{path}/approve"))["state"] == "succeeded"


def test_a_long_abandoned_uninstall_is_stuck_and_an_upgrade_unlocks_it(cluster, namespace, serve, tmp_path):
    api = serve(KUBECONFIG=cluster.kubeconfig, QUARTERDECK_STUCK_AFTER="1ms").api
    shop = Release(cluster, api, namespace, tmp_path).install({"hold": "pre-delete"})
    cluster.api.delete(abandon(shop, "uninstall", "shop"))

    api.wait_for(shop.path, status="uninstalling", stuck=True)
    shop.apply(values={"greeting": "moin"})
    assert (shop.statuses()[-1], shop.greeting) == ("deployed", "moin")


def test_our_own_lock_is_removed_unasked_once_the_cluster_is_back(cluster, namespace, serve, tmp_path):
    with Proxy(cluster.api.server) as proxy:
        api = serve(KUBECONFIG=write_kubeconfig(tmp_path / "kubeconfig", cluster, proxy.url)).api
        shop = Release(cluster, api, namespace, tmp_path).install()
        operation = shop.request(values={"hold": "pre-upgrade"})
        path = f"/operations/{operation['id']}"
        eventually(shop.held_pods)
        proxy.go_down()
        api.post(f"{path}/cancel")

        def clean_up_has_given_up():
            current = api.get(path)
            if current["state"] == "waiting":
                api.http.post(f"{path}/retry")  # cuts the back-off short
            return current["finished_at"]

        eventually(clean_up_has_given_up, 120)
        assert shop.statuses() == ["deployed", "pending-upgrade"]
        proxy.come_back()

        api.wait_for(shop.path, revision=2, status="failed")
    (recovery,) = api.get("/operations", kind="release.recover")["items"]
    assert (recovery["requested_by"], recovery["cause"]) == (
        "",
        f"Operation {operation['id']} left revision 2 pending-upgrade.",
    )
