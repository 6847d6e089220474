import base64
import json

from project.kube.client import KubeClient
from releases_app.helm import live, manifests
from releases_app.live_objects import checkup
from tests.releases_app.releases.observed.support import CHART, PASSWORD, limited_client, path
from tests.support.custom_kinds import RecordingClient
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.waiting import eventually


def health(shop):
    return {f"{each['kind']}/{each['name']}": each for each in shop.api.get(f"{shop.path}/resources")["items"]}


def rendered(namespace, *objects):
    named = ({"apiVersion": version, "kind": kind, "metadata": {"name": name}} for version, kind, name in objects)
    return [manifests.Rendered(body, namespace, "") for body in named]


def test_objects_show_their_health_pods_and_events(shop):
    shop.install(files=CHART)
    lookalike = {"name": "stranger", "labels": {"app": "web"}}
    shop.cluster.api.create(
        path(shop, "pods"), {"metadata": lookalike, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    )
    eventually(lambda: {each["health"] for each in health(shop).values()} == {"healthy"})
    assert health(shop)["Service/web"]["source"] == "shop/templates/all.yaml"

    shop.upgrade_with_cli(nodeSelector={"disk": "none"})
    shop.cluster.api.delete(path(shop, "services/web"))

    eventually(lambda: "Unschedulable" in health(shop)["Deployment/web"]["reason"])
    assert [health(shop)[name]["health"] for name in ("Deployment/web", "Service/web")] == ["progressing", "missing"]
    web = f"{shop.path}/resources/deployment/web"
    reasons = {"ScalingReplicaSet", "FailedScheduling"}
    eventually(lambda: reasons <= {event["reason"] for event in shop.api.get(web)["events"]})
    detail = shop.api.get(web)
    assert [pod["health"] for pod in detail["pods"]] == ["unhealthy", "healthy"]
    assert "stranger" not in json.dumps(detail)
    assert "disk: none" in detail["live"] and "managedFields" not in detail["live"]
    assert shop.api.get(f"{shop.path}/resources/Service/web")["live"] is None
    assert shop.api.get(f"{shop.path}/resources/Pod/check")["health"] == "absent"

    for foreign in ("Pod/stranger", "Secret/sh.helm.release.v1.shop.v1", "ConfigMap/kube-root-ca.crt"):
        shop.api.get(f"{shop.path}/resources/{foreign}", 404)
    shop.api.get(f"{web}/logs", 404, pod="stranger")
    shop.api.get(web, 404, object_namespace="kube-system")
    shop.api.get(f"{web}/logs", 404, container="absent")
    shop.api.get(f"{web}/logs", 422, tail=10_001)


def test_live_objects_and_events_hide_old_new_and_edited_secrets(shop, server):
    shop.install(files=CHART)
    shop.upgrade_with_cli(password="second-password")
    edited = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"pin": "4x7q"}}
    shop.cluster.kubectl("apply", "-n", shop.namespace, "-f", "-", input=json.dumps(edited))
    login = shop.cluster.api.patch(path(shop, "secrets/login"), {"stringData": {"added": "third-password"}})
    about = {"kind": "Secret", "name": "login", "namespace": shop.namespace, "uid": login["metadata"]["uid"]}
    message = f"tried {PASSWORD}, second-password and third-password"
    shop.cluster.api.create(
        path(shop, "events"), {"metadata": {"name": "e"}, "involvedObject": about, "message": message}
    )

    detail = server.api_as("viewer").get(f"{shop.path}/resources/Secret/login")

    assert detail["events"][0]["message"].count("<secret:") == 3
    assert "pin: <secret:" in detail["live"]
    for secret in (PASSWORD, "second-password", "third-password", "4x7q"):
        assert secret not in str(detail) and base64.b64encode(secret.encode()).decode() not in str(detail)
    assert "seed: <secret:" in shop.api.get(f"{shop.path}/resources/Secret/seed")["live"]


def test_many_objects_take_few_requests(cluster, namespace):
    for index in range(30):
        labels = {"app.kubernetes.io/managed-by": "Helm"} if index else {}
        body = {"metadata": {"name": f"map-{index}", "labels": labels}}
        cluster.api.create(f"/api/v1/namespaces/{namespace}/configmaps", body)
    client = RecordingClient(cluster.kubeconfig)

    found = checkup.health_of(client, rendered(namespace, *(("v1", "ConfigMap", f"map-{n}") for n in range(2000))))

    assert [each.state for each in found] == ["healthy"] * 30 + ["missing"] * 1970
    assert len([read for read in client.reads if "configmaps" in read]) == 3


def test_what_cannot_be_read_is_unknown_and_not_missing(cluster, namespace, tmp_path):
    reader = limited_client(cluster, namespace, tmp_path, ["get"], ["configmaps"])
    maps = [("v1", "ConfigMap", f"map-{index}") for index in range(live.LISTED_FROM)]
    others = [("v1", "Service", "web"), ("apps/v1beta1", "Deployment", "web"), ("absent.test/v1", "Widget", "web")]
    objects = rendered(namespace, *maps, *others, ("v1", "ConfigMap", ".."))

    expected = ["missing"] * len(maps) + ["unknown", "unknown", "missing", "unknown"]
    eventually(lambda: [each.state for each in checkup.health_of(reader, objects)] == expected)
    assert "403" in checkup.health_of(reader, objects)[len(maps)].health.reason

    with Proxy(cluster.api.server) as proxy:
        cut_off = KubeClient(str(write_kubeconfig(tmp_path / "cut", cluster, server=proxy.url)))
        proxy.go_down()
        assert {each.state for each in checkup.health_of(cut_off, objects)} == {"unknown"}
