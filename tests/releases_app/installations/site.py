"""One installation as its owner sees it: through kubectl's API, and Quarterdeck's."""

import copy
import json
import threading
from contextlib import contextmanager

from project.common.trees import merge
from project.kube.client import APPLY_PATCH
from project.kube.status_fields import is_going
from releases_app.installations import crd
from releases_app.installations.observed.live import path_of
from releases_app.installations.observed.objects import is_ready, label_of, name_of
from tests.support.waiting import eventually

PREFIX = "clickhouse.altinity.com/"
HOLD = "sandbox.quarterdeck.io/start-seconds"


def manifest(shards=1, replicas=2, image="server:1", size="1Gi", cluster="main", holds=False, **spec):
    """With `holds`, simulated pods stay unready until `Site.release`."""
    pod = {"name": "pod", "spec": {"containers": [{"name": "clickhouse", "image": image}]}}
    if holds:
        pod["metadata"] = {"annotations": {HOLD: "3600"}}
    claim = {"name": "data", "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}}
    layout = {"shardsCount": shards, "replicasCount": replicas}
    base = {
        "defaults": {"templates": {"podTemplate": "pod", "dataVolumeClaimTemplate": "data"}},
        "configuration": {"clusters": [{"name": cluster, "layout": layout}]},
        "templates": {"podTemplates": [pod], "volumeClaimTemplates": [claim]},
    }
    head = {"apiVersion": "clickhouse.altinity.com/v1", "kind": "ClickHouseInstallation", "metadata": {"name": "db"}}
    return {**head, "spec": merge(base, spec)}


class Site:
    def __init__(self, server, cluster, namespace):
        self.server, self.cluster, self.namespace = server, cluster, namespace
        self.path = f"/installations/{namespace}/db"
        eventually(lambda: crd.is_served(cluster.api))

    @property
    def api(self):
        return self.server.api

    def body(self, document):
        return {"manifest": document, "namespace": self.namespace}

    def preview(self, document, status=200):
        return self.api.preview("/installations", self.body(document), status)

    def submit(self, document, status=202, **more):
        return self.api.post("/installations", {**self.body(document), **more}, status)

    def roll_out(self, document, timeout=90):
        return self.api.succeeded(self.submit(document), timeout)

    def kubectl_apply(self, document):
        path = crd.path(self.namespace, document["metadata"]["name"], document["kind"])
        query = {"fieldManager": "kubectl", "force": "true"}
        response = self.cluster.api.open("PATCH", path, query=query, body=document, content_type=APPLY_PATCH)
        return json.loads(response.data)

    def resource(self):
        return self.cluster.api.find(crd.path(self.namespace, "db"))

    def reaches(self, word, timeout=90):
        """The status, once it has this word for the latest generation."""

        def reached():
            resource = self.resource()
            status = resource.get("status", {})
            assert (status.get("status"), status.get("observedGeneration")) == (
                word,
                resource["metadata"]["generation"],
            )
            return status

        return eventually(reached, timeout)

    def shows(self, timeout=60, **fields):
        return self.api.wait_for(self.path, timeout, **fields)

    def host_shows(self, name, timeout=60, **fields):
        def matching():
            hosts = {each["name"]: each for each in self.api.get(self.path)["hosts"]}
            assert name in hosts and fields.items() <= hosts[name].items(), hosts.get(name)
            return hosts[name]

        return eventually(matching, timeout)

    def operations(self):
        """Newest first."""
        return self.api.get("/operations", target=f"installation:{self.namespace}/db")["items"]

    def settles(self):
        eventually(lambda: all(each["finished_at"] for each in self.operations()))

    def awaiting_approval(self):
        return eventually(lambda: next((each for each in self.operations() if each["needs_approval"]), None))

    def steer(self, operation, action):
        named = {"wait": operation["wait_id"]} if action in ("approve", "skip") else {}
        response = self.api.http.post(f"/operations/{operation['id']}/{action}", params=named)
        assert response.is_success, response.text
        return response.json()

    def at(self, kind, name=""):
        return path_of(kind, self.namespace, name)

    def get(self, kind, name):
        return self.cluster.api.find(self.at(kind, name))

    def uids(self, kind):
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in self.cluster.api.items(self.at(kind))}

    def pod(self, host):
        return self.get("Pod", pod_name(host))

    def is_in_traffic(self, host):
        return is_ready(pod := self.pod(host)) and pod["metadata"]["labels"][f"{PREFIX}ready"] == "yes"

    def held(self):
        """The hosts whose simulated pods wait for `release`."""
        pods = self.cluster.api.items(self.at("Pod"))
        waiting = (each for each in pods if each["metadata"].get("annotations", {}).get(HOLD) == "3600")
        return sorted(host_name(each) for each in waiting if not is_going(each))

    def release(self, *hosts):
        for host in hosts:
            self.cluster.api.patch(self.at("Pod", pod_name(host)), {"metadata": {"annotations": {HOLD: "0.01"}}})

    def is_holding(self, *hosts):
        def holding():
            assert self.held() == list(hosts)
            return True

        eventually(holding)

    def lose_volume(self, host):
        self.cluster.api.delete(self.at("PersistentVolumeClaim", f"data-{pod_name(host)}"))
        self.cluster.api.delete(self.at("Pod", pod_name(host)))

    def reasons(self):
        return [each["reason"] for each in self.cluster.api.items(f"/api/v1/namespaces/{self.namespace}/events")]

    @contextmanager
    def watching_pods(self):
        """Yields a list that gets the state of all pods after every change of one, as the API server ordered them."""
        api, states = self.cluster.api, []
        listing = api.get(self.at("Pod"))
        pods = {
            host_name(each): each for each in listing["items"] if f"{PREFIX}chi" in each["metadata"].get("labels", {})
        }
        states.append(dict(pods))
        query = {
            "watch": "true",
            "resourceVersion": listing["metadata"]["resourceVersion"],
            "labelSelector": f"{PREFIX}chi",
        }
        response = api.open("GET", self.at("Pod"), query=query, read_timeout=600)

        def follow():
            for event in map(json.loads, response):
                if event["type"] == "BOOKMARK":
                    continue
                pods[host_name(event["object"])] = event["object"]
                if event["type"] == "DELETED":
                    del pods[host_name(event["object"])]
                states.append(copy.copy(pods))
                if event["object"]["metadata"].get("annotations", {}).get("seen") == "all":
                    return

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        yield states
        last = name_of(api.items(self.at("Pod"), {"labelSelector": f"{PREFIX}chi"})[0])
        api.patch(self.at("Pod", last), {"metadata": {"annotations": {"seen": "all"}}})
        thread.join(60)
        api.patch(self.at("Pod", last), {"metadata": {"annotations": {"seen": None}}})
        response.close()
        assert not thread.is_alive()


def pod_name(host):
    return f"chi-db-main-{host}-0"


def host_name(pod):
    return pod["metadata"]["name"].removeprefix("chi-db-main-").removesuffix("-0")


def actions(plan):
    return {each["name"]: each["action"] for each in plan["hosts"]}


def serving(pods):
    return {host for host, pod in pods.items() if is_ready(pod) and label_of(pod, "ready") == "yes"}


def always_served(states, shards):
    return all({host.partition("-")[0] for host in serving(pods)} >= set(map(str, range(shards))) for pods in states)


def restarts(states):
    """Hosts in the order in which they got a new pod."""
    known, order = {pod["metadata"]["uid"] for pod in states[0].values()}, []
    for pods in states:
        for host, pod in pods.items():
            if pod["metadata"]["uid"] not in known:
                known.add(pod["metadata"]["uid"])
                order.append(host)
    return order
