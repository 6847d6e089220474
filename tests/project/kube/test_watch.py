import threading
from contextlib import ExitStack

import pytest

from project.kube.client import KubeClient
from project.kube.watch import Watch
from project.sandbox.cluster import Sandbox
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


class Observer:
    """Makes ConfigMaps directly, and keeps what a watch says about them."""

    def __init__(self, cluster, namespace):
        self.cluster, self.path = cluster, f"/api/v1/namespaces/{namespace}/configmaps"
        self.names, self.listings, self.events, self.problems = None, 0, [], []
        self.may_go_on = threading.Event()
        self.may_go_on.set()

    def create(self, *names):
        for name in names:
            self.cluster.api.create(self.path, {"metadata": {"name": name, "labels": {"watched": "yes"}}})

    def delete(self, name):
        self.cluster.api.delete(f"{self.path}/{name}")

    def sees(self, *names):
        eventually(lambda: self.names == set(names))

    def listed(self, pages):
        self.names = {item["metadata"]["name"] for page in pages for item in page}
        self.listings += 1
        self.may_go_on.wait()

    def changed(self, events):
        for event in events:
            name = event.object["metadata"]["name"]
            self.events.append((event.type, name))
            (self.names.discard if event.type == "DELETED" else self.names.add)(name)

    def failed(self, problem):
        self.problems.append(str(problem))


@pytest.fixture
def watch():
    def stop(running, thread):
        running.stop()
        thread.join(30)
        assert not thread.is_alive()

    with ExitStack() as stack:

        def start(observer, kubeconfig=None):
            location = str(kubeconfig or observer.cluster.kubeconfig)
            running = Watch(lambda: KubeClient(location), observer.path, {"labelSelector": "watched"}, observer, 2)
            thread = threading.Thread(target=running.run, daemon=True)
            thread.start()
            stack.callback(stop, running, thread)
            eventually(lambda: observer.listings)

        yield start


@pytest.fixture
def observer(cluster, namespace):
    return Observer(cluster, namespace)


@pytest.fixture
def proxy(cluster, tmp_path):
    with Proxy(cluster.api.server) as proxy:
        proxy.kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", cluster, server=proxy.url)
        yield proxy


def test_a_listing_of_several_pages_is_followed_by_each_change_in_order(observer, watch):
    observer.create("a", "b", "c")
    watch(observer)
    observer.create("d")
    observer.cluster.api.patch(f"{observer.path}/d", {"data": {"large": "é" * 300_000}})
    observer.delete("a")
    observer.sees("b", "c", "d")
    assert observer.events == [("ADDED", "d"), ("MODIFIED", "d"), ("DELETED", "a")]


def test_a_dropped_connection_is_resumed_with_no_event_lost_or_repeated(observer, proxy, watch):
    watch(observer, proxy.kubeconfig)
    observer.create("a")
    observer.sees("a")
    proxy.drop_connections()
    observer.create("b")
    observer.sees("a", "b")
    assert (observer.events, observer.listings, observer.problems) == ([("ADDED", "a"), ("ADDED", "b")], 1, [])


def test_an_outage_is_reported_and_what_happened_during_it_is_noticed(observer, proxy, watch):
    observer.create("a")
    watch(observer, proxy.kubeconfig)
    proxy.go_down()
    assert f"Cannot reach the cluster at {proxy.url}" in eventually(lambda: observer.problems)[0]
    observer.delete("a")
    observer.create("b")
    proxy.come_back()
    observer.sees("b")


def test_a_listener_that_raises_gets_a_new_listing(observer, watch):
    observer.changed = lambda events: 1 / 0
    watch(observer)
    observer.create("a")
    observer.sees("a")
    assert "ZeroDivisionError" in observer.problems[0]


def test_watches_outlive_an_api_server_restart_and_the_expiry_of_their_version(tmp_path, watch):
    with Sandbox(tmp_path / "sandbox", "simulated") as sandbox:
        live, behind = (Observer(Cluster(sandbox), "default") for _ in range(2))
        live.create("a", "b")
        behind.may_go_on.clear()
        watch(live)
        watch(behind)
        live.delete("a")
        sandbox.restart_api_server()  # the new one answers 410 for versions from before its start
        behind.may_go_on.set()
        behind.sees("b")
        assert (behind.listings, behind.events, behind.problems) == (2, [], [])
        live.create("c")
        live.sees("b", "c")
        behind.sees("b", "c")
