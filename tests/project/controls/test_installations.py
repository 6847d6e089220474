"""Approvals around a real installation, whose controller acts beside people."""

from project.common import yaml
from tests.project.controls.support import colleague
from tests.releases_app.installations.site import Site, manifest


def test_a_manifest_and_then_the_loss_of_data_each_take_their_approval(serve, cluster, namespace):
    server = serve(
        KUBECONFIG=cluster.kubeconfig, QUARTERDECK_CONTROLLERS="installations", QUARTERDECK_CLICKHOUSE_SQL="off"
    )
    site, second = Site(server, cluster, namespace), colleague(server)
    site.api.post("/approval-rules", {"scope": f"default/{namespace}"}, 201)

    freeze = site.api.post("/freezes", {"reason": "Audit", "scope": "default/kube-public"}, 201)
    shared = {**manifest(), "kind": "ClickHouseInstallationTemplate", "metadata": {"name": "shared"}}
    with_template = {"manifest": f"{yaml.dump(shared)}---\n{yaml.dump(manifest())}", "namespace": namespace}
    assert "Audit" in site.api.post("/installations", with_template, 409)["detail"]
    site.api.http.delete(f"/freezes/{freeze['id']}")

    first = f"/operations/{site.submit(manifest(shards=2, replicas=1))['id']}"
    assert (len(second.get(first)["plan"]["hosts"]), site.resource()) == (2, None)
    site.api.succeeded(second.post(f"{first}/approve"))

    shrinking = site.submit(manifest(shards=1, replicas=1))
    second.post(f"/operations/{shrinking['id']}/approve", wait=shrinking["wait_id"])
    asking = site.awaiting_approval()
    assert (asking["id"], "destroys the data" in asking["reason"]) == (shrinking["id"], True)
    site.api.succeeded(site.steer(asking, "approve"))

    named = site.api.post(f"{site.path}/delete", {"plan": site.api.preview(f"{site.path}/delete")["id"]})
    site.api.succeeded(second.post(f"/operations/{named['id']}/approve", wait=named["wait_id"]))
