"""Approvals and freezes around a real module."""

from tests.controls.support import colleague
from tests.modules.conftest import platform  # noqa: F401
from tests.modules.support import chart, enabled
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
