"""The health gate of installs, revisions that failed theirs, and what retries leave of the history."""

import json

import pytest

from project.common.trees import mapping_at
from tests.releases_app.releases.support import RAW, RELEASES, SHOP
from tests.support.stateful import config_map, workload
from tests.support.waiting import eventually

SOUND, AILING = ({"raw": [workload(replicas=1, is_ready=is_ready)]} for is_ready in (True, False))


def gates(shop):
    return {each["revision"]: each["gate"] for each in shop.api.get(f"{shop.path}/history")["items"]}


def installed(shop):
    shop.install(SOUND, RAW)
    shop.api.wait_for(shop.path, health="healthy")


@pytest.mark.parametrize(("verb", "good"), [("upgrade", SOUND), ("rollback", AILING)])
def test_a_workload_that_a_failed_run_of_helm_has_changed_already_is_still_gated(shop, verb, good):
    shop.install(good, RAW)
    if verb == "rollback":
        shop.upgrade_with_cli(**SOUND)
    shop.api.wait_for(shop.path, health="healthy")
    again = ["1"] if verb == "rollback" else [shop.chart, "--values=-"]
    with pytest.raises(AssertionError, match=r"deadline|not ready"):
        shop.helm(verb, *again, "--wait", "--timeout=1s", input=json.dumps(AILING))

    asked = {"revision": 1} if verb == "rollback" else {"values": AILING}
    assert "Not healthy within" in shop.fail(verb, timeout=1, **asked)["error"]


def test_failed_rollbacks_that_leave_no_revision_deployed_spare_no_workload_and_count_as_no_version(shop):
    widget = config_map("widget")
    shop.install({"raw": [*AILING["raw"], {**widget, "data": {"a": "old"}}]}, RAW)
    shop.upgrade_with_cli(raw=[*SOUND["raw"], {**widget, "immutable": True, "data": {"a": "new"}}])
    for _ in range(2):
        with pytest.raises(AssertionError, match="immutable"):
            shop.helm("rollback", "1")
    assert shop.statuses() == ["superseded", "superseded", "superseded", "failed"]
    shop.cluster.kubectl("delete", "configmap/widget", "--namespace", shop.namespace)

    assert shop.preview("upgrade")["guard"]["good_revision"] == 2
    assert "Not healthy within" in shop.fail("rollback", revision=1, timeout=1)["error"]


def test_a_revision_that_failed_its_gate_is_marked_and_is_no_default_to_go_back_to(shop):
    installed(shop)
    failed = shop.fail(values=AILING, timeout=1)
    eventually(lambda: gates(shop) == {3: "", 2: "failed", 1: ""})

    assert shop.preview("rollback")["to_revision"] == 1
    assert "Revision 2 failed its health gate." in shop.preview("rollback", revision=2)["notes"]
    assert "was rolled back" in shop.api.post(f"/operations/{failed['id']}/retry", status=409)["detail"]
    assert shop.api.get(f"/operations/{failed['id']}")["error"] == failed["error"]

    assert "held as it is" in shop.fail("rollback", revision=2, timeout=1)["error"]
    shop.api.wait_for(shop.path, revision=4, held=True, gate="failed")
    shop.apply("rollback", revision=2, wait=False)
    shop.apply("rollback", revision=1)
    shop.api.wait_for(shop.path, revision=6, held=False, gate="passed")
    assert shop.preview("rollback")["to_revision"] == 3


@pytest.mark.parametrize("verb", ["rollback", "upgrade"])
def test_a_remedy_replaces_the_pod_that_a_stateful_set_is_stuck_on(shop, verb):
    sound, ailing = (
        {"raw": [{**workload("db", 1, is_ready=is_ready), "kind": "StatefulSet"}]} for is_ready in (True, False)
    )
    shop.install(sound, RAW)
    shop.api.wait_for(shop.path, health="healthy")
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {onFailure: hold, stableFor: 0}"}, 200)
    waiting = shop.request(values=ailing)
    path = f"/api/v1/namespaces/{shop.namespace}/pods/db-0"
    eventually(lambda: "900" in mapping_at(shop.cluster.api.find(path), "metadata", "annotations").values())
    shop.api.finished(shop.api.post(f"/operations/{waiting['id']}/cancel"))

    shop.apply(verb, **({"values": sound} if verb == "upgrade" else {}))

    stateful_set = shop.cluster.api.get(f"/apis/apps/v1/namespaces/{shop.namespace}/statefulsets/db")
    assert stateful_set["status"]["readyReplicas"] == 1


def test_an_install_that_fails_its_gate_is_held_until_it_passes(shop):
    request = {**shop.offer(RAW), "values": AILING}

    failed = shop.api.finished(shop.api.post(RELEASES, {**request, "timeout": "1s"}))

    assert failed["state"] == "failed" and "Not healthy within 1 s" in failed["error"]
    held = shop.api.wait_for(shop.path, status="deployed", held=True, gate="failed")
    assert "Deployment app" in held["held_because"]
    assert shop.api.get("/releases", status="held", namespace=shop.namespace)["count"] == 1
    assert "Not healthy" in shop.fail(timeout=1)["error"]
    assert "no earlier revision" in shop.request("rollback", 409)["detail"]
    shop.apply(values=SOUND)
    shop.api.wait_for(shop.path, held=False, gate="passed")

    shop.apply("uninstall")
    shop.api.succeeded(shop.api.post(RELEASES, {**request, "wait": False}))
    shop.api.wait_for(shop.path, held=False, gate="skipped")


def test_a_retry_that_fails_otherwise_keeps_the_first_cause(shop):
    installed(shop)
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {onFailure: hold, timeout: 1s}"}, 200)
    failed = shop.fail(values=AILING)
    shop.upgrade_with_cli(**SOUND)

    again = shop.api.finished(shop.api.post(f"/operations/{failed['id']}/retry"))

    assert "Someone else changed" in again["error"] and "Not healthy within 1 s" in again["error"]


def test_only_an_admin_skips_a_gate_that_an_admin_has_set(shop, server):
    shop.install()
    operator = server.api_as("operator")
    operator.preview(f"{shop.path}/upgrade", {"wait": False})
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {stableFor: 1m}"}, 200)

    operator.preview(f"{shop.path}/upgrade", {"wait": False}, 403)


def test_failing_attempts_never_push_the_last_good_revision_out(shop):
    installed(shop)
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {onFailure: hold, timeout: 1s}"}, 200)
    shop.fail(values=AILING)
    for revision in range(3, 12):
        shop.write_record(revision, "failed", shop.payload(2))

    shop.fail(values={**AILING, "replicas": -1}, accept_refusals=["Deployment/web"])

    revisions = [revision for revision, _ in shop.cluster.history(shop.namespace, shop.name)]
    assert (len(revisions), revisions[:2], revisions[-1]) == (10, [1, 2], 12)
    assert shop.preview("rollback")["to_revision"] == 1


@pytest.mark.parametrize("how", ["erased", "kept", "with the CLI"])
def test_guard_settings_go_with_their_release(shop, how):
    shop.install()
    shop.api.post(f"{shop.path}/guard", {"settings": "dependencies: [{name: absent}]"}, 200)
    shop.helm("uninstall") if how == "with the CLI" else shop.apply("uninstall", keep_history=how == "kept")

    shop.api.succeeded(shop.api.post(RELEASES, shop.offer(SHOP)))

    assert shop.api.get(f"{shop.path}/guard")["settings"] == ""
