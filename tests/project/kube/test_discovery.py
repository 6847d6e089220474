import pytest

from project.common.errors import Invalid, Unavailable
from project.kube import discovery
from project.kube.client import KubeClient
from project.kube.discovery import Resource, UnknownKind, resolve
from project.kube.errors import Unreachable
from tests.support.custom_kinds import CRDS, RecordingClient, definition, version
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.waiting import eventually

DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)


@pytest.mark.parametrize("name", ["Deployment", "deployment", "DEPLOYMENTS", "deploy"])
def test_a_kind_is_found_by_any_of_its_names(cluster, name):
    assert resolve(cluster.api, name) == resolve(cluster.api, name, "apps/v1") == DEPLOYMENTS


def test_the_core_group_and_the_preferred_version_come_first(cluster):
    assert resolve(cluster.api, "Event").api_version == "v1"
    assert resolve(cluster.api, "Event", "events.k8s.io/v1").api_version == "events.k8s.io/v1"
    assert resolve(cluster.api, "hpa").api_version == "autoscaling/v2"


def test_paths():
    assert DEPLOYMENTS.path() == "/apis/apps/v1/deployments"
    assert DEPLOYMENTS.path("shop", "a?b", "scale") == "/apis/apps/v1/namespaces/shop/deployments/a%3Fb/scale"
    assert Resource("v1", "Node", "nodes", False).path("shop", "one") == "/api/v1/nodes/one"
    with pytest.raises(Invalid):
        DEPLOYMENTS.path("shop", "..")


@pytest.mark.parametrize(
    ("kind", "api_version"),
    [("Nothing", ""), ("Scale", "apps/v1"), ("Pod", "v2"), ("Pod", "apps/v1"), ("Pod", "apps/v9"), ("Pod", "a/b/c")],
)
def test_an_unknown_kind_may_be_retried(cluster, kind, api_version):
    with pytest.raises(UnknownKind) as raised:
        resolve(cluster.api, kind, api_version)
    assert raised.value.transient


def test_a_hit_is_cached_for_every_client_of_the_server(cluster):
    discovery.forget(cluster.api)
    resolve(cluster.api, "deploy")
    other = RecordingClient(cluster.kubeconfig)
    assert (resolve(other, "deploy"), resolve(other, "Deployment"), other.reads) == (DEPLOYMENTS, DEPLOYMENTS, [])


def test_a_new_kind_is_found_even_outside_its_groups_preferred_version(cluster):
    group = "discovery.example.com"
    resolve(cluster.api, "deploy")
    cluster.api.create(CRDS, definition(group, "Sprocket", version("v1")))
    cluster.api.create(CRDS, definition(group, "Flange", version("v1alpha1")))
    eventually(lambda: len((cluster.api.find(f"/apis/{group}") or {}).get("versions", [])) == 2)
    eventually(lambda: group in [entry["name"] for entry in cluster.api.get("/apis")["groups"]])

    assert resolve(cluster.api, "flange") == Resource(f"{group}/v1alpha1", "Flange", "flanges", True)


def test_a_broken_group_spoils_no_other_and_does_not_look_absent(cluster):
    services = "/apis/apiregistration.k8s.io/v1/apiservices"
    spec = {"group": "broken.example.com", "version": "v1", "groupPriorityMinimum": 20000, "versionPriority": 1}
    spec["service"] = {"namespace": "default", "name": "absent"}
    path = f"{services}/v1.broken.example.com"
    cluster.api.create(services, {"metadata": {"name": "v1.broken.example.com"}, "spec": spec})

    def is_listed():
        return "broken.example.com" in [group["name"] for group in cluster.api.get("/apis")["groups"]]

    try:
        eventually(lambda: is_listed() and cluster.api.get(path)["status"].get("conditions"))
        discovery.forget(cluster.api)
        assert resolve(cluster.api, "Deployment") == resolve(cluster.api, "deploy") == DEPLOYMENTS
        for api_version in ("", "broken.example.com/v1"):
            with pytest.raises(Unavailable, match=r"broken\.example\.com/v1 cannot be read"):
                resolve(cluster.api, "Gauge", api_version)
        with pytest.raises(UnknownKind):
            resolve(cluster.api, "Gauge", "apps/v1")
    finally:
        cluster.api.delete(path)
        eventually(lambda: not is_listed())


def test_a_cluster_that_is_down_has_no_unknown_kinds(cluster, tmp_path):
    with Proxy(cluster.api.server) as proxy:
        client = KubeClient(str(write_kubeconfig(tmp_path / "config", cluster, proxy.url)))
        proxy.go_down()
        with pytest.raises(Unreachable):
            resolve(client, "Deployment", "apps/v1")
