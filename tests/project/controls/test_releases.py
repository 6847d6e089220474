"""Approvals and freezes around a real release."""

import pytest

from tests.project.controls.support import colleague
from tests.releases_app.releases.conftest import major, shop  # noqa: F401
from tests.releases_app.releases.support import RAW, RELEASES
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


def test_a_chart_that_writes_into_another_namespace_meets_its_freeze_and_its_rule(server, shop, cluster):  # noqa: F811
    admin, second, bank = server.api, colleague(server), f"{shop.namespace}-bank"
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": bank}})
    rates = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "rates", "namespace": bank}}
    rates["data"] = {"euro": "1"}
    as_hook = {**rates, "metadata": {**rates["metadata"], "annotations": {"helm.sh/hook": "pre-install"}}}
    install = {**shop.offer(RAW), "values": {"raw": [rates]}}

    freeze = admin.post("/freezes", {"reason": "Audit", "scope": f"default/{bank}"}, 201)
    previewed = {"namespace": shop.namespace, "name": shop.name, "plan": admin.preview(RELEASES, install)["id"]}
    for request in (install, previewed, {**install, "values": {"raw": [as_hook]}}):
        assert "Audit" in admin.post(RELEASES, request, 409)["detail"]
    admin.http.delete(f"/freezes/{freeze['id']}")

    admin.post("/approval-rules", {"scope": f"default/{bank}"}, 201)
    waiting = admin.post(RELEASES, install)
    assert (waiting["needs_approval"], cluster.config_map(bank, "rates")) == (True, None)
    admin.succeeded(second.post(f"/operations/{waiting['id']}/approve"))

    admin.post("/freezes", {"reason": "Audit", "scope": f"default/{bank}"}, 201)
    shop.apply(values={"raw": [rates], "greeting": "ahoy"})  # it leaves the other namespace as it is
    cluster.api.patch(f"/api/v1/namespaces/{bank}/configmaps/rates", {"data": {"euro": "2"}})
    for verb in ("repair", "rollback", "uninstall"):
        assert "Audit" in shop.request(verb, 409)["detail"]
    assert cluster.config_map(bank, "rates") == {"euro": "2"}
