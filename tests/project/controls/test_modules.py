"""Approvals and freezes around a real module."""

from tests.modules_app.conftest import platform  # noqa: F401
from tests.modules_app.support import chart, enabled, hook, writes
from tests.project.controls.support import colleague
from tests.support.waiting import eventually


def test_a_freeze_holds_the_controller_and_settings_take_a_second_person(platform):  # noqa: F811
    platform.configure(shop="size: 1")
    platform.start(chart("010-shop"), enabled("shop"))
    admin, scope = platform.api, f"default/{platform.namespace}"
    platform.module("shop")
    platform.settle()

    def size():
        return platform.rendered("shop")["shop"]["size"]

    freeze = admin.post("/freezes", {"reason": "Holiday", "scope": scope}, 201)
    platform.configure(shop="size: 2")
    eventually(lambda: any("Holiday" in each["reason"] for each in platform.operations(state="queued")))
    admin.post("/modules/shop/settings", {"values": {"size": 9}}, 409)
    assert size() == 1
    assert admin.http.delete(f"/freezes/{freeze['id']}").status_code == 204
    eventually(lambda: size() == 2)
    platform.settle()

    admin.post("/approval-rules", {"scope": scope}, 201)
    freeze = admin.post("/freezes", {"reason": "Holiday"}, 201)
    admin.post(f"/freezes/{freeze['id']}/emergency", {"reason": "Too small"}, 201)
    change = f"/operations/{admin.post('/modules/shop/settings', {'values': {'size': 3}})['id']}"
    assert "+  size: 3" in admin.get(change)["plan"]["values_diff"]
    assert platform.config["shop"] == "size: 2"
    admin.succeeded(colleague(platform.server).post(f"{change}/approve"))
    eventually(lambda: size() == 3)


def test_a_modules_chart_its_hooks_and_their_replays_keep_out_of_a_frozen_namespace(platform, cluster):  # noqa: F811
    bank = f"{platform.namespace}-bank"
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": bank}})
    rates = f"---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: rates, namespace: {bank}}}, "
    rates += "data: {size: '{{ .Values.shop.size }}'}}\n"
    note = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note", "namespace": bank}}
    noting = hook(writes("KUBERNETES_PATCH_PATH", {"operation": "CreateOrUpdate", "object": note}), beforeHelm=1)
    platform.configure(shop="size: 1")
    platform.start(
        chart("010-shop", rates), chart("020-notes"), {"modules/020-notes/hooks/note": noting}, enabled("shop", "notes")
    )
    admin = platform.api
    platform.module("notes")
    platform.settle()
    replay = f"/hook-runs/{admin.get('/hook-runs')['items'][0]['id']}/replay"

    freeze = admin.post("/freezes", {"reason": "Audit", "scope": f"default/{bank}"}, 201)
    for path, body in (
        ("/modules/shop/settings", {"values": {"size": 9}}),
        ("/modules/shop/disable", {}),
        (replay, {}),
    ):
        assert "Audit" in admin.post(path, body, 409)["detail"]
    cluster.api.delete(f"/api/v1/namespaces/{bank}/configmaps/note")
    platform.configure(shop="size: 2", notes="changed: true")
    eventually(lambda: any("Audit" in each["reason"] for each in platform.operations(target="module:shop")))
    platform.error_of("notes", "Audit")
    assert "Audit" in admin.post("/modules/shop/run", {}, 409)["detail"]
    assert cluster.config_map(bank, "rates") == {"size": "1"}
    assert not cluster.api.find(f"/api/v1/namespaces/{bank}/configmaps/note")

    admin.http.delete(f"/freezes/{freeze['id']}")
    eventually(lambda: cluster.config_map(bank, "rates") == {"size": "2"})
    admin.post("/approval-rules", {"scope": f"default/{bank}"}, 201)
    assert admin.post("/modules/shop/settings", {"values": {"size": 3}})["needs_approval"]
    waiting = admin.post(replay)
    assert waiting["needs_approval"]
    admin.succeeded(colleague(platform.server).post(f"/operations/{waiting['id']}/approve"))

    admin.post("/modules/notes/settings", {"maintenance": True})
    assert "Start maintenance of notes" in admin.get("/audit", action="module.configure")["items"][0]["detail"]
