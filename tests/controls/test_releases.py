"""Approvals and freezes around a real release."""

import pytest

from tests.controls.support import colleague
from tests.releases.conftest import major, shop  # noqa: F401
from tests.support.server import Api

pytestmark = pytest.mark.slow


@pytest.fixture
def server(serve, cluster):
    return serve(KUBECONFIG=cluster.kubeconfig)


def test_what_a_second_person_approved_is_what_runs_and_a_freeze_refuses(server, shop):  # noqa: F811
    admin, second = server.api, colleague(server)
    scope = f"default/{shop.install().namespace}"
    admin.post("/approval-rules", {"scope": scope}, 201)

    first, overtaken = (shop.request(values={"greeting": greeting}) for greeting in ("ahoy", "moin"))
    assert (first["state"], first["needs_approval"]) == ("waiting", True)
    assert "ahoy" in second.get(f"/operations/{first['id']}")["plan"]["values_diff"]
    admin.post(f"/operations/{first['id']}/approve", status=403)
    made = admin.post("/tokens", {"name": "own", "role": "operator"}, 201)
    Api(server.url, made["secret"]).post(f"/operations/{first['id']}/approve", status=403)
    assert shop.greeting == "hello"

    admin.succeeded(second.post(f"/operations/{first['id']}/approve"))
    assert "stale" in admin.finished(second.post(f"/operations/{overtaken['id']}/approve"))["error"]
    assert shop.greeting == "ahoy"

    freeze = admin.post("/freezes", {"reason": "Stocktaking", "scope": scope, "ends": "1h"}, 201)
    assert "Stocktaking" in shop.request("rollback", 409)["detail"]
    assert shop.preview("rollback")["changes"]
    admin.post(f"/freezes/{freeze['id']}/emergency", {"reason": "Wrong greeting"}, 201)
    admin.succeeded(second.post(f"/operations/{shop.request('rollback')['id']}/approve"))
    assert shop.greeting == "hello"

    actions = {entry["action"] for entry in admin.get("/audit", target=scope)["items"]}
    assert actions >= {"approval-rule.add", "operation.approve", "freeze.start", "freeze.emergency-change"}
