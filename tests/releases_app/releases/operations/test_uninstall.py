from contextlib import suppress
from textwrap import dedent

import pytest

from project.kube.errors import ApiError
from project.processes.children import Finished
from releases_app.helm.failures import HelmFailed
from tests.releases_app.releases.support import BOTH_HELMS, RELEASES, SHOP, actions
from tests.support.waiting import eventually

CLAIM = """
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, annotations: {{ .Values.annotations | default dict | toJson }} }
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""


@BOTH_HELMS
def test_a_kept_history_brings_a_release_back_and_an_erased_one_is_gone(shop):
    shop.install().upgrade_with_cli(greeting="ahoy")
    plan = shop.preview("uninstall", keep_history=True)
    assert actions(plan) == dict.fromkeys(("banner", "settings", "web"), "delete")
    assert "`keep_history`" in shop.request("uninstall", 409, plan=plan["id"], keep_history=False)["detail"]

    shop.apply("uninstall", plan=plan["id"])
    assert (shop.api.get(shop.path)["status"], shop.config_map()) == ("uninstalled", None)
    assert "uninstalled already" in shop.request("uninstall", 409, keep_history=True)["detail"]
    shop.apply("rollback")
    assert shop.greeting == "ahoy"

    shop.apply("uninstall", keep_history=True)
    shop.api.succeeded(shop.api.post(RELEASES, shop.offer()))
    assert (shop.api.get(shop.path)["revision"], shop.greeting) == (4, "hello")

    shop.apply("uninstall")
    shop.api.get(shop.path, 404)
    assert (shop.cluster.api.items(shop.secrets), shop.config_map()) == ([], None)


def test_deleting_a_volume_waits_for_approval_unless_the_chart_keeps_it(shop):
    claim = f"/api/v1/namespaces/{shop.namespace}/persistentvolumeclaims/data"
    shop.install({"annotations": {"helm.sh/resource-policy": "keep"}}, {**SHOP, "templates/data.yaml": CLAIM})
    assert actions(shop.preview("uninstall"))["data"] == "keep"
    shop.apply("uninstall")
    assert "deletionTimestamp" not in shop.cluster.api.get(claim)["metadata"]

    shop.install()
    operation = shop.request("uninstall")
    waiting = shop.api.wait_for(f"/operations/{operation['id']}", needs_approval=True)

    assert "PersistentVolumeClaim data" in waiting["reason"]
    assert shop.statuses() == ["deployed"]
    shop.approve(waiting)
    eventually(lambda: not shop.cluster.api.find(claim))


def test_an_approval_does_not_reach_a_release_that_took_the_name_meanwhile(shop):
    shop.install(files={**SHOP, "templates/data.yaml": CLAIM})
    operation = shop.request("uninstall")
    wait = shop.api.wait_for(f"/operations/{operation['id']}", needs_approval=True)["wait_id"]
    shop.helm("uninstall")
    eventually(lambda: not shop.cluster.api.items(f"/api/v1/namespaces/{shop.namespace}/persistentvolumeclaims"))
    shop.install()

    shop.api.post(f"/operations/{operation['id']}/approve", wait=wait)

    assert "was replaced" in shop.api.finished(operation)["error"]
    assert shop.statuses() == ["deployed"]


@BOTH_HELMS
def test_an_uninstall_is_finished_after_sigkill_and_unlocked_after_a_cancel(shop, server):
    shop.install({"hold": "pre-delete"})
    operation = shop.request("uninstall")
    eventually(shop.held_pods)
    assert shop.statuses() == ["uninstalling"]
    assert f"Operation {operation['id']} is changing" in shop.request("recover", 409)["detail"]

    shop.api.finished(shop.api.post(f"/operations/{operation['id']}/cancel"))
    assert (shop.statuses(), shop.greeting) == (["failed"], "hello")

    shop.api.post(f"/operations/{operation['id']}/retry")
    eventually(lambda: shop.statuses() == ["uninstalling"])
    for helm in server.processes("helm uninstall"):
        if helm.name() == "helm":
            helm.kill()
    assert shop.let_finish(operation)["state"] == "succeeded"
    assert (shop.cluster.api.items(shop.secrets), shop.config_map()) == ([], None)


@pytest.fixture
def dead_webhook(cluster, namespace):
    """From the call on, no ConfigMap of the namespace can be changed or deleted."""
    path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    webhook = {
        "name": "dead.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": namespace, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE", "DELETE"]}
        ],
    }

    def is_refused():
        with suppress(ApiError):
            return not cluster.api.patch(f"/api/v1/namespaces/{namespace}/configmaps/banner", {"data": {"a": "b"}})
        return True

    def register():
        cluster.api.create(path, {"metadata": {"name": namespace}, "webhooks": [webhook]})
        eventually(is_refused)

    yield register
    cluster.api.delete(f"{path}/{namespace}")


@BOTH_HELMS
def test_a_dead_webhook_is_a_lasting_failure_and_runs_no_hook_twice(shop, dead_webhook):
    hook = "{apiVersion: v1, kind: Secret, metadata: {name: farewell, annotations: {helm.sh/hook: pre-delete}}}"
    shop.install(files={**SHOP, "templates/farewell.yaml": hook})
    dead_webhook()

    with pytest.raises(AssertionError, match="Internal error occurred: failed calling webhook") as refused:
        shop.upgrade_with_cli(greeting="ahoy")
    assert not HelmFailed(Finished(1, b"", str(refused.value).encode(), 0, 0, 0)).transient

    failed = shop.fail("uninstall")
    assert "failed to delete release" in failed["error"]
    assert [step["attempts"] for step in failed["steps"] if step["name"] == "apply"] == [1]


@pytest.mark.parametrize("verb", ["upgrade", "rollback"])
def test_any_change_that_deletes_a_volume_waits_unless_its_plan_was_seen(shop, verb):
    shop.install(files={**SHOP, "templates/data.yaml": "{{ if .Values.data }}\n" + dedent(CLAIM) + "{{ end }}"})
    shop.upgrade_with_cli(data=True)
    body = {"values": {}} if verb == "upgrade" else {}
    unseen = shop.request(verb, **body)

    assert (
        "PersistentVolumeClaim data" in shop.api.wait_for(f"/operations/{unseen['id']}", needs_approval=True)["reason"]
    )
    assert shop.statuses() == ["superseded", "deployed"]
    shop.api.post(f"/operations/{unseen['id']}/cancel")
    plan = shop.preview(verb, **body)
    assert "deletes PersistentVolumeClaim data" in plan["notes"][0]
    shop.apply(verb, plan=plan["id"])


def test_a_volume_that_is_a_hook_is_known_to_be_replaced(shop):
    shop.install({"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}, {**SHOP, "templates/data.yaml": CLAIM})

    assert "deletes PersistentVolumeClaim data" in shop.preview()["notes"][0]


def test_an_object_that_another_release_took_over_goes_only_with_approval(shop):
    shop.install()
    shop.cluster.kubectl(
        "annotate", "--overwrite", "cm/banner", "meta.helm.sh/release-name=other", "-n", shop.namespace
    )
    path = f"/operations/{shop.request('uninstall')['id']}"

    reason = shop.api.wait_for(path, needs_approval=True)["reason"]
    assert "ConfigMap banner" in reason and f"belongs to the release {shop.namespace}/other" in reason
    shop.api.post(f"{path}/cancel")
