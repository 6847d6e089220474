"""Real ClickHouse servers and one ZooKeeper, in the pods of `real_cluster`."""

import pytest

from project.sandbox import package_images
from tests.support.waiting import eventually

IMAGE = package_images.CLICKHOUSE
NAMESPACE = "zookeeper"


class Refused(AssertionError):
    """The server, or the way to it, answered with an error. To `eventually` that means not yet."""


class ClickHouse:
    def __init__(self, cluster):
        self.cluster = cluster
        self.zookeeper = {"nodes": [{"host": f"zookeeper.{NAMESPACE}.svc.cluster.local", "port": 2181}]}

    def sql(self, namespace, pod, text, user="default", password=""):
        """The answer without its last line break. The server sees the node's address as the client's."""
        path = f"/api/v1/namespaces/{namespace}/pods/{pod}:8123/proxy/"
        headers = {"X-ClickHouse-User": user, "X-ClickHouse-Key": password}
        # The API server now and then cuts off a quick answer to a request with a body.
        query, body = ({"query": text}, b"") if len(text) < 2000 else ({}, text.encode())
        response = self.cluster.api.through_proxy(path, {**query, "wait_end_of_query": 1}, headers, body, 60)
        answer = response.data.decode()
        if response.status != 200:
            raise Refused(f"{pod} answered {response.status}: {answer}")
        return answer.removesuffix("\n")


def is_ready(cluster, namespace, pod):
    found = cluster.api.find(f"/api/v1/namespaces/{namespace}/pods/{pod}") or {}
    return any(each["ready"] for each in found.get("status", {}).get("containerStatuses", []))


@pytest.fixture(scope="session")
def clickhouse(real_cluster):
    if missing := package_images.missing():
        pytest.skip(missing)
    api, home = real_cluster.api, f"/api/v1/namespaces/{NAMESPACE}"
    api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    zookeeper_archive, clickhouse_archive = package_images.archives()
    real_cluster.sandbox.load_archive(zookeeper_archive)
    eventually(lambda: api.find(f"{home}/serviceaccounts/default"))
    metadata = {"name": "zookeeper", "labels": {"app": "zookeeper"}}
    probe = {"tcpSocket": {"port": 2181}, "periodSeconds": 1}
    container = {"name": "zookeeper", "image": package_images.ZOOKEEPER, "readinessProbe": probe}
    api.create(f"{home}/pods", {"metadata": metadata, "spec": {"containers": [container]}})
    service = {"selector": metadata["labels"], "ports": [{"port": 2181}]}
    api.create(f"{home}/services", {"metadata": metadata, "spec": service})
    real_cluster.sandbox.load_archive(clickhouse_archive)
    eventually(lambda: is_ready(real_cluster, NAMESPACE, "zookeeper"))
    # Its port is open a little before it serves.
    status = ("sh", "-c", "echo srvr | timeout 5 nc 127.0.0.1 2181")
    eventually(lambda: "Mode" in real_cluster.kubectl("exec", "--namespace", NAMESPACE, "zookeeper", "--", *status))
    return ClickHouse(real_cluster)
