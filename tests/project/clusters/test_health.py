from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from project.clusters import access
from project.clusters.terms import Term
from project.kube import health
from project.kube.watch import Event
from releases_app.releases.controller.workloads import WorkloadMirror
from releases_app.releases.models import Release as Row
from tests.releases_app.releases.support import SHOP, Release
from tests.support.waiting import eventually

STORE = """
    apiVersion: apps/v1
    kind: "StatefulSet"
    metadata: {name: store}
    spec:
      replicas: {{ .Values.stores | default 0 }}
      selector: {matchLabels: {app: store}}
      template:
        metadata: {labels: {app: store}, annotations: {sandbox.quarterdeck.io/start-seconds: "600"}}
        spec: {containers: [{name: store, image: store}]}
"""


def test_health_is_the_worst_of_the_workloads_even_of_a_deleted_one(server, cluster, namespace, tmp_path):
    api, shop = server.api, Release(cluster, server.api, namespace, tmp_path)
    shop.install({"replicas": 1}, {**SHOP, "templates/store.yaml": STORE})
    Release(cluster, api, namespace, tmp_path, "bare").write_record(1, "deployed")
    api.wait_for(shop.path, health="healthy", health_reason="")

    shop.upgrade_with_cli(replicas=1, stores=1)
    api.wait_for(shop.path, revision=2, health="progressing", health_reason="StatefulSet store: 0 of 1 ready.")

    cluster.api.delete(f"/apis/apps/v1/namespaces/{namespace}/deployments/web")
    assert "Deployment web is missing" in api.wait_for(shop.path, health="unhealthy")["health_reason"]
    for wanted, name in (("unhealthy", "shop"), ("none", "bare")):
        assert [row["name"] for row in api.get("/releases", namespace=namespace, health=wanted)["items"]] == [name]

    shop.helm("uninstall", "--keep-history")
    api.wait_for(shop.path, status="uninstalled", health="")


def test_an_abandoned_lock_turns_stuck(server, cluster, namespace, tmp_path):
    shop = Release(cluster, server.api, namespace, tmp_path)
    shop.write_record(1, "pending-install")

    server.api.wait_for(shop.path, status="pending-install", stuck=True)

    assert server.api.get("/releases", namespace=namespace, status="stuck")["count"] == 1
    eventually(lambda: 'stuck{cluster="default"} 0' not in server.api.http.get(f"{server.url}metrics").text)


def daemon_set(ready, version="1"):
    owner = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "team"}
    metadata = {"namespace": "team", "name": "agent", "annotations": owner, "resourceVersion": version}
    counts = {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": ready}
    created = {"creationTimestamp": timezone.now().isoformat()}
    return {"metadata": {**metadata, **created}, "status": {"observedGeneration": 1, **counts}}


@pytest.fixture
def mirror(transactional_db):
    cluster = access.get("default")
    Row.objects.create(cluster=cluster, namespace="team", name="shop", revision=1, updated_at=timezone.now())
    return WorkloadMirror(Term(cluster), "DaemonSet", "")


def test_an_event_that_leaves_health_as_it_is_costs_no_query(mirror):
    mirror.listed(iter([[daemon_set(2)]]))
    with CaptureQueriesContext(connection) as queries:
        mirror.changed([Event("MODIFIED", daemon_set(2, version="2"))])
    assert (len(queries), Row.objects.get().health) == (0, "healthy")


def test_a_first_start_that_never_ends_turns_unhealthy_without_an_event(mirror, monkeypatch):
    mirror.listed(iter([[daemon_set(0)]]))
    assert Row.objects.get().health == "progressing"
    monkeypatch.setattr(health, "FIRST_START", timedelta(0))

    mirror.judge_again()

    assert Row.objects.get().health == "unhealthy"
