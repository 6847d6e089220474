"""What pages and the API make of the mirror."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from project.accounts.models import User
from project.clusters import access
from project.clusters.models import Cluster
from project.kube.client import KubeClient
from project.operations.models import Operation
from releases_app.releases.models import Release
from releases_app.releases.service import queries


@pytest.fixture
def viewer(db, client):
    client.force_login(User.objects.create(username="viewer", role="viewer"))
    for name, error in (("default", ""), ("edge", "No route to it.")):
        Cluster.objects.create(name=name, error=error, listed_at=timezone.now())
    return client


def add(name, cluster="default", minutes_old=0, **fields):
    updated_at = timezone.now() - timedelta(minutes=minutes_old)
    fields = {"status": "deployed", "chart": name, "namespace": "team", "revision": 1, **fields}
    return Release.objects.create(cluster=access.get(cluster), name=name, updated_at=updated_at, **fields)


def names(viewer, **query):
    return [row["name"] for row in viewer.get("/api/v1/releases", query).json()["items"]]


@pytest.mark.parametrize("path", ["/releases", "/api/v1/releases", "/api/v1/clusters/edge/releases", "/", "/metrics"])
def test_a_page_costs_the_same_whatever_its_rows_and_asks_no_cluster(viewer, monkeypatch, path):
    def cost(numbers):
        for number in numbers:
            Cluster.objects.create(name=f"spare-{number}", error="Out.")
            add(f"locked-{number}", "edge", 10, status="pending-upgrade")
            add(f"ill-{number}", f"spare-{number}", 20, health="unhealthy", flux="flux/ill")
        with CaptureQueriesContext(connection) as captured:
            assert viewer.get(path).status_code == 200
        return len(captured)

    monkeypatch.setattr(KubeClient, "__init__", lambda *_, **__: pytest.fail("A cluster was asked."))
    viewer.get(path)  # the first makes rows that later ones only read
    assert cost(range(1)) == cost(range(1, 25))


def test_stuck_means_locked_for_long_and_not_by_us(viewer):
    add("abandoned", minutes_old=6, status="uninstalling")
    add("recent", minutes_old=4, status="pending-upgrade")
    add("old", minutes_old=60)
    ours, queued = (add(name, minutes_old=6, status="pending-upgrade") for name in ("ours", "queued"))
    Operation.objects.create(state="running", lanes={"module:a": True, ours.ref.key: True}, holds_lanes=True)
    Operation.objects.create(lanes={queued.ref.key: True})

    assert names(viewer, status="stuck") == [row.name for row in queries.troubled()] == ["abandoned", "queued"]
    shown = [queries.get("default", "team", name).shown_status for name in ("abandoned", "ours")]
    assert shown == ["stuck", "pending-upgrade"]


def test_sorting_and_filters(viewer):
    add("a", minutes_old=2, health="healthy")
    add("b", "edge", minutes_old=3, health="unhealthy")
    add("c", minutes_old=1)
    add("d", minutes_old=4, health="progressing")

    assert names(viewer, sort="health") == ["b", "d", "a", "c"]
    assert names(viewer, sort="-updated") == ["c", "a", "b", "d"]
    assert names(viewer, sort="-name", cluster="default") == ["d", "c", "a"]
    assert {viewer.get("/releases", {"sort": sort}).status_code for sort in queries.SORTS} == {200}
    refused = [{"sort": "workloads"}, {"sort": "--name"}, {"health": "fine"}, {"cluster": "gone"}]
    assert [viewer.get("/api/v1/releases", query).status_code for query in refused] == [422, 422, 422, 404]


def test_the_overview_and_metrics_cover_every_cluster(viewer):
    add("ill", "edge", health="unhealthy", health_reason="Deployment web: 0 of 1 ready.")
    add("locked", minutes_old=6, status="pending-install")
    add("fine", health="healthy")

    assert [(each.status, each.title) for each in viewer.get("/").context["troubles"]] == [
        ("unreachable", "edge"),
        ("unhealthy", "team/ill in edge"),
        ("stuck", "team/locked in default"),
    ]
    assert {
        'quarterdeck_cluster_up{cluster="edge"} 0.0',
        'quarterdeck_release_health{cluster="edge",health="unhealthy"} 1.0',
        'quarterdeck_releases_stuck{cluster="default"} 1.0',
    } <= set(viewer.get("/metrics").text.splitlines())


def test_a_row_links_to_its_release_and_cuts_only_a_long_version(viewer):
    rows = [add("shop.v1", "edge", app_version="1" * 24), add("till", app_version="2" * 25)]
    page = viewer.get("/releases").text
    for row, version in zip(rows, ["1" * 24, "2" * 23 + "…"], strict=True):
        assert f'<a href="{row.get_absolute_url()}">{row.name}</a>' in page
        assert f"app {version}</span>" in page
