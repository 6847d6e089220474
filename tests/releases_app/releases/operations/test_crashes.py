"""A hook Job holds Helm in the middle of a change, with its revision pending, while something is killed."""

import os
import subprocess

import psutil
import pytest

from tests.releases_app.releases.support import Release
from tests.support.cluster import helm_binary
from tests.support.waiting import eventually

HELD = {"greeting": "moin", "hold": "pre-upgrade"}


def held_helm(shop, server):
    eventually(shop.held_pods)
    (helm,) = (process for process in server.processes(f"--namespace {shop.namespace}") if process.name() == "helm")
    return helm


def wait_until_gone(process):
    def gone():
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(gone)


@pytest.mark.parametrize("victim", ["worker", "helm", "serve"])
def test_an_upgrade_finishes_after_sigkill(shop, server, victim):
    shop.install()
    operation = shop.request(values=HELD)
    helm = held_helm(shop, server)
    assert shop.statuses() == ["deployed", "pending-upgrade"]

    {"worker": helm.parent().parent(), "helm": helm, "serve": server}[victim].kill()
    wait_until_gone(helm)
    if victim == "serve":
        server.start()

    assert shop.let_finish(operation)["state"] == "succeeded"
    assert (shop.statuses(), shop.greeting) == (["superseded", "failed", "deployed"], "moin")


def test_a_rollback_finishes_after_sigkill_and_leaves_no_object_behind(shop, server):
    shop.install({"hold": "pre-rollback"})
    shop.upgrade_with_cli(greeting="moin", extra=True)
    operation = shop.request("rollback")
    helm = held_helm(shop, server)

    helm.parent().parent().kill()
    wait_until_gone(helm)

    assert shop.let_finish(operation)["state"] == "succeeded"
    assert shop.statuses() == ["superseded", "superseded", "failed", "deployed"]
    assert (shop.greeting, shop.config_map("extra")) == ("hello", None)


def test_a_cancelled_upgrade_leaves_nothing_pending_and_can_be_retried(shop, server):
    shop.install()
    path = f"/operations/{shop.request(plan=shop.preview(values=HELD)['id'])['id']}"
    held_helm(shop, server)

    assert shop.api.finished(shop.api.post(f"{path}/cancel"))["state"] == "cancelled"
    assert (shop.statuses(), shop.greeting) == (["deployed", "failed"], "hello")

    assert shop.let_finish(shop.api.post(f"{path}/retry"))["state"] == "succeeded"
    assert shop.greeting == "moin"


def test_a_cancelled_rollback_leaves_nothing_pending(shop, server):
    shop.install({"hold": "pre-rollback"})
    shop.upgrade_with_cli(greeting="moin")
    operation = shop.request("rollback")
    held_helm(shop, server)

    assert shop.api.finished(shop.api.post(f"/operations/{operation['id']}/cancel"))["state"] == "cancelled"

    assert (shop.statuses(), shop.greeting) == (["superseded", "deployed", "failed"], "moin")
    shop.upgrade_with_cli(greeting="salut")
    assert shop.greeting == "salut"


def test_a_strangers_young_pending_revision_is_waited_for(shop):
    shop.install()
    shop.write_record(2, "pending-upgrade", shop.payload(1))
    operation = shop.request(values={"greeting": "moin"})

    waiting = shop.api.wait_for(f"/operations/{operation['id']}", state="waiting")

    assert "someone else may be changing" in waiting["reason"]
    assert shop.statuses() == ["deployed", "pending-upgrade"]
    shop.cluster.api.delete(f"{shop.secrets}/sh.helm.release.v1.shop.v2")
    shop.api.succeeded(operation)
    assert shop.greeting == "moin"


def test_a_strangers_old_pending_revision_is_unlocked_once_its_hook_has_ended(cluster, namespace, serve, tmp_path):
    server = serve(KUBECONFIG=cluster.kubeconfig, QUARTERDECK_STUCK_AFTER="1ms")
    shop = Release(cluster, server.api, namespace, tmp_path).install()
    command = [helm_binary(), "upgrade", "shop", shop.chart, "--namespace", namespace, "--set=hold=pre-upgrade"]
    with subprocess.Popen(command, env={**os.environ, **cluster.environment}) as stranger:
        try:
            job = f"/apis/batch/v1/namespaces/{namespace}/jobs/hold"
            eventually(lambda: (cluster.api.find(job) or {}).get("status", {}).get("active"))
        finally:
            stranger.kill()
    operation = shop.request(values={"greeting": "moin"})
    path = f"/operations/{operation['id']}"

    shop.api.wait_for(path, state="waiting")
    assert shop.statuses() == ["deployed", "pending-upgrade"]
    cluster.api.delete(job)
    shop.api.post(f"{path}/pause")  # with the resume, saves waiting for the next look
    shop.api.post(f"{path}/resume")

    shop.api.succeeded(operation)
    assert shop.statuses() == ["superseded", "failed", "deployed"]
    unlocked = shop.api.get(f"{shop.path}/history")["items"][1]
    assert (unlocked["status"], unlocked["description"][:23]) == ("failed", "Unlocked by Quarterdeck")
