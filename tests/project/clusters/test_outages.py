import pytest

from project.accounts.roles import COMMAND_LINE
from project.administration import clusters
from project.clusters import access, reachability, status
from project.common.errors import Problem
from project.kube.client import KubeClient
from project.kube.errors import Unreachable
from tests.project.clusters.support import SwallowingProxy, kubeconfig, release_in
from tests.releases_app.releases.support import Release


@pytest.fixture
def proxy(other):
    with SwallowingProxy(other.api.server) as running:
        yield running


def test_a_silent_cluster_is_stale_and_holds_up_no_other(
    server, cluster, other, namespace, new_namespace, register, proxy, tmp_path
):
    api, edge = server.api, register(kubeconfig(other, proxy.url))
    here = Release(cluster, api, namespace, tmp_path).install()
    there = release_in(edge, other, api, new_namespace(), tmp_path).install()
    api.wait_for(there.path, health="healthy", stale=False)
    stranded = f"/operations/{there.fail(values={'refuse': 'now'})['id']}"

    with proxy.swallowing():
        assert api.wait_for(edge, status="unreachable")["stale_since"]
        (row,) = api.get("/releases", namespace=there.namespace)["items"]
        assert (row["status"], row["health"], row["stale"]) == ("deployed", "healthy", True)
        assert "Cannot reach the cluster" in api.get(f"{there.path}/values", 503)["detail"]
        there.preview(status=503)
        api.http.post(f"{stranded}/retry").raise_for_status()
        assert "Cannot reach the cluster" in api.wait_for(stranded, state="waiting")["error"]
        assert api.http.delete(edge).status_code == 409
        here.apply(values={"greeting": "meanwhile"})
        api.wait_for(here.path, revision=2, stale=False)
        api.http.post(f"{stranded}/cancel").raise_for_status()
        there.upgrade_with_cli(greeting="unseen")

    api.wait_for(there.path, revision=2, stale=False)


@pytest.fixture
def marked(db, other, proxy):
    clusters.register(COMMAND_LINE, "edge", kubeconfig(other, proxy.url))
    status.lost("edge", Problem("It was out."))


def test_a_cluster_that_is_back_is_used_before_it_is_marked_so(marked, proxy, monkeypatch):
    monkeypatch.setattr(reachability, "PATIENCE_SECONDS", 30)
    proxy.go_down()
    with pytest.raises(Unreachable):
        access.require_reachable("edge")

    proxy.come_back()

    access.require_reachable("edge")


def test_only_the_first_caller_waits_for_a_silent_cluster(marked, proxy, monkeypatch):
    asked, real = [], KubeClient.version
    monkeypatch.setattr(KubeClient, "version", lambda client, timeout: asked.append(timeout) or real(client, timeout))
    monkeypatch.setattr(reachability, "REMEMBERED_SECONDS", 600)
    with proxy.swallowing():
        for call in (access.require_reachable, access.client) * 5:
            with pytest.raises(Unreachable) as refusal:
                call("edge")
            assert refusal.value.transient
    assert asked == [reachability.PATIENCE_SECONDS]


def test_a_cluster_that_refuses_is_reachable(marked, other):
    clusters.change(COMMAND_LINE, "edge", kubeconfig=kubeconfig(other, access.get("edge").server, token="expired"))
    assert access.get("edge").status == "unreachable"
    access.require_reachable("edge")
