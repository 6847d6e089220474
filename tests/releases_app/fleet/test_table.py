import re

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from project.accounts.models import User
from project.clusters.models import Cluster
from project.operations.models import Operation
from releases_app.releases.models import Release
from releases_app.stacks.models import Member, Stack


def release(cluster, key, version="1.0.0", **more):
    namespace, name = key.split("/")
    fields = {"revision": 1, "status": "deployed", "chart": name, "updated_at": timezone.now(), **more}
    return Release(cluster_id=cluster, namespace=namespace, name=name, chart_version=version, **fields)


@pytest.fixture
def fleet(db):
    now = timezone.now()
    Cluster.objects.create(name="default", listed_at=now, labels={"env": "staging"})
    Cluster.objects.create(name="eu", listed_at=now, labels={"env": "prod", "region": "eu"})
    Cluster.objects.create(name="us", listed_at=now, labels={"env": "prod"}, error="It is away.")
    Release.objects.bulk_create(
        [
            release("default", "shop/web", "1.1.0"),
            release("eu", "shop/web", health="healthy"),
            release("us", "shop/web"),
            release("default", "data/db", chart="postgres"),
            release("eu", "data/db", chart="postgres"),
            release("eu", "data/web", health="unhealthy"),
        ]
    )


def cells(client, query=""):
    """By row: its clusters, with `!` after an odd one and `?` after a stale one."""
    return {
        f"{row['namespace']}/{row['name']}": " ".join(
            cell["cluster"] + "!" * bool(cell["oddities"]) + "?" * cell["stale"] for cell in row["cells"]
        )
        for row in client.get(f"/api/v1/fleet?{query}").json()["items"]
    }


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", {"data/db": "default eu", "data/web": "eu!", "shop/web": "default! eu us?"}),
        ("odd=true", {"data/web": "eu!", "shop/web": "default! eu us?"}),
        ("odd=true&limit=1&offset=1", {"shop/web": "default! eu us?"}),
        ("odd=true&labels=env=prod", {"data/web": "eu!"}),
        ("labels=env=prod, region=eu&namespace=shop", {"shop/web": "eu"}),
        ("labels=name=us", {"shop/web": "us?"}),
        ("labels=env=test", {}),
        ("q=POSTGRES", {"data/db": "default eu"}),
    ],
)
def test_filters(fleet, logged_in, query, expected):
    client = logged_in("viewer")
    assert cells(client, query) == expected
    if "limit" not in query:
        assert re.findall(r'<tr id="row-(.*?)"', client.get(f"/fleet?{query}").text) == list(expected)


@pytest.mark.parametrize("query", ["labels=prod", "odd=perhaps"])
def test_a_bad_filter_is_refused(fleet, logged_in, query):
    assert {logged_in("viewer").get(f"{path}?{query}").status_code for path in ("/fleet", "/api/v1/fleet")} == {422}


def declare(releases, fingerprint="new"):
    stack, _ = Stack.objects.get_or_create(name="all", defaults={"applied_at": timezone.now()})
    places = releases.values("cluster_id", "namespace", "name")
    Member.objects.bulk_create(Member(stack=stack, fingerprint=fingerprint, **place) for place in places)


def test_a_cell_says_whether_it_is_in_sync(fleet, logged_in):
    Release.objects.filter(name="db").update(stack="all", declared="new")
    Release.objects.filter(name="db", cluster="eu").update(declared="old")
    declare(Release.objects.filter(name="db"))

    db, web = (client := logged_in("viewer")).get("/api/v1/fleet?namespace=data").json()["items"]
    assert [(cell["stack"], cell["sync"], cell["oddities"]) for cell in db["cells"]] == [
        ("all", "in sync", []),
        ("all", "out of sync", ["It is out of sync with its stack."]),
    ]
    assert (web["cells"][0]["stack"], web["cells"][0]["sync"]) == ("", "")
    assert re.findall(r">([a-z ]+ sync)<", client.get("/fleet").text) == ["in sync", "out of sync"]


def test_a_release_that_a_stack_declares_and_a_cluster_lacks_is_missing(fleet, logged_in):
    def missing(client, query=""):
        rows = client.get(f"/api/v1/fleet?{query}").json()["items"]
        return [(row["name"], row["odd"], *cell.values()) for row in rows for cell in row["missing"]]

    declare(gone := Release.objects.filter(name="db", cluster="eu"))
    declare(nowhere := Release.objects.filter(namespace="shop"))
    gone.delete()
    nowhere.delete()
    client = logged_in("viewer")
    db, *web = [
        (name, True, at, "all", "out of sync") for name, at in (("db", "eu"), ("web", "default"), ("web", "eu"))
    ]
    assert missing(client) == missing(client, "odd=true") == [db, *web]  # of `us` nothing is known
    assert missing(client, "q=SHOP") == missing(client, "namespace=shop") == web
    page = client.get("/fleet").text
    assert page.count("Its stack declares it, and it is not installed.") == 3
    assert 'href="#cell-eu/data/db"' in page and 'id="cell-eu/data/db"' in page

    (clerk := Client()).force_login(User.objects.create(username="ada", role="viewer", scopes=["eu/data"]))
    assert missing(clerk) == [db] and "shop/web" not in cells(clerk)
    Operation.objects.create(kind="stack.rollout", target="stack:all", state="running", started_at=timezone.now())
    assert missing(clerk) == [("db", False, "eu", "all", "pending")]


def test_a_cluster_that_is_away_is_not_said_to_lack_a_release(fleet, logged_in):
    page = logged_in("viewer").get("/fleet?namespace=data").text
    assert (page.count("not known"), page.count("Not installed")) == (2, 1)


def test_what_is_out_of_reach_is_neither_shown_nor_counted(fleet):
    (client := Client()).force_login(
        User.objects.create(username="ada", role="viewer", scopes=["default/shop", "eu/data"])
    )
    assert cells(client) == {"data/db": "eu", "data/web": "eu!", "shop/web": "default"}
    assert [each["name"] for each in client.get("/api/v1/fleet").json()["clusters"]] == ["default", "eu"]
    for path in ("/compare", "/api/v1/compare"):
        there, absent = (client.get(f"{path}?a=default/shop/web&b=eu/{each}/web") for each in ("shop", "nowhere"))
        assert (there.status_code, absent.status_code) == (404, 404)
        assert "within reach" in there.text and "within reach" in absent.text
    assert "eu/shop/web" not in client.get("/compare?a=default/shop/web").text


def test_ticked_cells_lead_to_their_comparison(fleet, logged_in):
    client = logged_in("viewer")
    assert (
        client.get("/compare?pick=eu/shop/web&pick=us/shop/web")["Location"] == "/compare?a=eu/shop/web&b=us/shop/web"
    )
    offered = re.findall(r'<option value="(.*?)"', client.get("/compare?pick=eu/shop/web", follow=True).text)
    assert {"eu/data/web", "default/shop/web", "us/shop/web"} == {each for each in offered if "/" in each}
    assert "You picked 3 releases" in client.get("/compare?pick=a/b/c&pick=d/e/f&pick=g/h/i").text
    assert "`b` must name a release" in client.get("/api/v1/compare?a=eu/shop/web&b=shop/web").json()["detail"]


def test_a_large_fleet_takes_as_many_queries_as_a_small_one(fleet, logged_in):
    client = logged_in("operator")

    def queries(path):
        client.get(path.partition("?")[0] + "?q=nothing")  # what only a first request asks
        with CaptureQueriesContext(connection) as asked:
            assert client.get(path).status_code == 200
        return len(asked)

    paths = ("/fleet", "/fleet?odd=true", "/api/v1/fleet?limit=10")
    declare(Release.objects.all())
    few = list(map(queries, paths))
    clusters = Cluster.objects.bulk_create(Cluster(name=f"c{n}", listed_at=timezone.now()) for n in range(40))
    Release.objects.bulk_create(release(each.name, f"apps/r{n}") for each in clusters for n in range(40))
    declare(Release.objects.filter(namespace="apps"))
    assert list(map(queries, paths)) == few
    assert "of 43</span>" in client.get("/fleet").text
