"""A module's changes take the path of any release's: its dry run, its losses and their approval."""

import json

import pytest

from tests.modules_app.support import Platform, enabled, hook
from tests.releases_app.releases.support import actions
from tests.support.stateful import Widgets, claim, claims, config_map, listing, lost, service, workload
from tests.support.waiting import eventually

NAMES = ("saved", "edited", "disabled", "refused", "repaired", "derived", "narrowed", "undone", "stopped")
DERIVES = """jq '{op: "add", path: "/derived/raw", value: [{apiVersion: "v1", kind: "ConfigMap",
    metadata: {name: "made"}, data: {size: (.derived.size // "none")}}]}' "$VALUES_PATH" >"$VALUES_JSON_PATCH_PATH"
"""


@pytest.fixture(scope="module")
def platform(tmp_path_factory, cluster, serve_for_module):
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "module-losses"}})
    platform = Platform(tmp_path_factory.mktemp("tree"), cluster, "module-losses", serve_for_module)
    files = {f"modules/{name}/templates/raw.yaml": listing(f".Values.{name}.raw") for name in NAMES}
    platform.start(files, enabled(*NAMES), {"modules/derived/hooks/derive": hook(DERIVES, beforeHelm=1)})
    platform.settle()
    yield platform
    cluster.api.delete("/api/v1/namespaces/module-losses")


def save(platform, name, *objects):
    return platform.api.post(f"/modules/{name}/settings", {"values": {"raw": objects}})


def asking(platform, operation_id):
    return platform.api.wait_for(f"/operations/{operation_id}", needs_approval=True)


def approve(platform, operation_id):
    return platform.api.post(f"/operations/{operation_id}/approve", wait=asking(platform, operation_id)["wait_id"])


def has_claim(platform, name):
    return name in claims(platform.cluster, platform.namespace)


def test_a_save_that_drops_a_claim_asks_whoever_saved_unless_it_names_its_plan(platform):
    api = platform.api
    api.succeeded(save(platform, "saved", claim("first"), claim("second")))

    waiting = asking(platform, save(platform, "saved", claim("second"))["id"])

    assert (lost(waiting["plan"]), has_claim(platform, "first")) == (["first"], True)
    platform.module("saved", "needs approval")
    done = api.succeeded(api.post(f"/operations/{waiting['id']}/approve", wait=waiting["wait_id"]))
    assert (actions(done["plan"]), has_claim(platform, "first")) == ({"first": "delete"}, False)

    plan = api.preview("/modules/saved/settings", {"values": {"replicas": 2}})
    assert (lost(plan), plan["dropped_values"]) == (["second"], ["/saved/raw"])
    api.succeeded(api.post("/modules/saved/settings", {"plan": plan["id"]}))
    assert not has_claim(platform, "second")


def test_an_edit_of_the_config_map_that_drops_a_claim_waits_and_can_be_taken_back(platform):
    kept = json.dumps({"raw": [claim("edited")]})
    platform.configure(edited=kept)
    eventually(lambda: has_claim(platform, "edited"))

    platform.configure(edited="{}")

    assert "PersistentVolumeClaim edited" in platform.module("edited", "needs approval")["attention"]
    platform.configure(edited=kept)
    platform.module("edited")
    assert (has_claim(platform, "edited"), len(platform.revisions("edited"))) == (True, 2)


def test_disabling_shows_a_claim_and_a_templated_crd_as_losses(platform):
    api, widgets = platform.api, Widgets(platform.cluster, "module-kinds")
    api.succeeded(save(platform, "disabled", claim("disabled"), widgets.definition("size")))
    widgets.create("default", size="s")

    assert set(lost(api.preview("/modules/disabled/disable"))) == {widgets.name, "disabled"}
    waiting = asking(platform, api.post("/modules/disabled/disable")["id"])

    assert (has_claim(platform, "disabled"), widgets.spec) == (True, {"size": "s"})
    approve(platform, api.get("/modules/disabled")["operation_id"])
    api.succeeded(waiting)
    eventually(lambda: widgets.fields is None)


def test_a_modules_own_crd_loses_no_field_unasked(platform):
    widgets = Widgets(platform.cluster, "module-narrowed")
    platform.write({"modules/narrowed/crds/a.yaml": json.dumps(widgets.definition("size", "colour"))})
    widgets.create("default", colour="red")

    platform.write({"modules/narrowed/crds/a.yaml": json.dumps(widgets.definition("size"))})

    module = platform.module("narrowed", "needs approval")
    assert ".spec.colour" in module["attention"] and widgets.spec == {"colour": "red"}
    platform.api.succeeded(approve(platform, module["operation_id"]))
    assert widgets.fields == ["size"]
    widgets.remove()


def test_what_a_dry_run_refuses_is_not_saved_from_a_plan_and_adds_no_revision_without_one(platform):
    api, bad = platform.api, {"values": {"raw": [workload("refused", "many")]}}
    plan = api.preview("/modules/refused/settings", bad)

    assert [each["id"] for each in plan["refusals"]] == ["Deployment/refused"]
    assert "Nothing was saved" in api.post("/modules/refused/settings", {"plan": plan["id"]}, 409)["detail"]
    failed = api.finished(api.post("/modules/refused/settings", bad))

    assert failed["error"].startswith("The settings are saved, but refused is failing")
    run = api.get("/modules/refused")["operation_id"]
    eventually(lambda: api.get(f"/operations/{run}")["failures"] > 1)
    assert platform.revisions("refused") == ["deployed"]
    api.succeeded(save(platform, "refused"))


def test_a_repair_shows_what_it_overwrites_and_mends_a_renumbered_port(platform):
    api, kubectl = platform.api, platform.cluster.kubectl
    api.succeeded(save(platform, "repaired", service(80), config_map("repaired", a="1")))
    port = json.dumps([{"op": "replace", "path": "/spec/ports/0/port", "value": 8081}])
    kubectl("patch", "service/door", "--type=json", f"-p={port}", "-n", platform.namespace)
    kubectl("patch", "configmap/repaired", '-p={"data": {"a": "2"}}', "-n", platform.namespace)

    plan = api.preview("/modules/repaired/run")

    assert (actions(plan), plan["refusals"]) == ({"repaired": "update", "door": "update"}, [])
    assert "-    - port: 8081\n+    - port: 80" in plan["changes"][1]["diff"]
    assert api.succeeded(api.post("/modules/repaired/run", {"plan": plan["id"]}))["plan"]["changes"] == plan["changes"]
    assert api.get("/modules/repaired/drift")["items"] == []


def test_an_object_that_is_restored_and_then_changed_is_shown_as_it_will_be(platform):
    api, exposed = platform.api, service(80)
    exposed["spec"]["type"], exposed["metadata"]["labels"] = "NodePort", {"tier": "edge"}
    api.succeeded(save(platform, "repaired", exposed))
    port = json.dumps([{"op": "replace", "path": "/spec/ports/0/port", "value": 8081}])
    platform.cluster.kubectl("patch", "service/door", "--type=json", f"-p={port}", "-n", platform.namespace)

    plan = api.preview("/modules/repaired/settings", {"values": {"raw": [service(80)]}})

    assert "-  type: NodePort\n+  type: ClusterIP" in plan["changes"][0]["diff"]
    done = api.succeeded(api.post("/modules/repaired/settings", {"plan": plan["id"]}))
    assert done["plan"]["changes"] == plan["changes"]


def test_a_plan_promises_nothing_where_a_hook_decides_and_the_operation_keeps_what_was_applied(platform):
    plan = platform.api.preview("/modules/derived/settings", {"values": {"size": "large"}})

    assert "hooks of derived" in plan["unknowns"][0] and "no new one" not in " ".join(plan["notes"])
    done = platform.api.succeeded(platform.api.post("/modules/derived/settings", {"plan": plan["id"]}))["plan"]
    assert done["applied"] and "+  size: large" in done["changes"][0]["diff"]


@pytest.mark.parametrize("repeats", [False, True])
def test_a_save_that_is_taken_back_before_it_is_in_force_fails(platform, repeats):
    api, values = platform.api, {"raw": []} if repeats else {}
    api.succeeded(save(platform, "undone", claim("undone")))
    typed = platform.config["undone"]
    saves = [
        asking(platform, api.post("/modules/undone/settings", {"values": values})["id"]) for _ in range(1 + repeats)
    ]

    platform.configure(undone=typed)

    for each in saves:
        assert "changed again" in api.wait_for(f"/operations/{each['id']}", state="failed")["error"]
    platform.module("undone")


def test_after_a_cancelled_question_the_same_change_can_be_asked_for_again(platform):
    api = platform.api
    api.succeeded(save(platform, "stopped", claim("one"), claim("two")))
    for verb, body, name in (("settings", {"values": {"raw": [claim("two")]}}, "one"), ("disable", {}, "two")):
        first = asking(platform, api.post(f"/modules/stopped/{verb}", body)["id"])
        api.post(f"/operations/{api.get('/modules/stopped')['operation_id']}/cancel")
        api.wait_for(f"/operations/{first['id']}", state="failed")
        platform.module("stopped", "stopped")

        plan = api.preview(f"/modules/stopped/{verb}", body)
        api.succeeded(api.post(f"/modules/stopped/{verb}", {"plan": plan["id"]}))

        assert lost(plan) == [name] and not has_claim(platform, name)
