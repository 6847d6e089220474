import pytest
from django.test import Client
from django.utils import timezone

from modules_app.models import Hook, Module
from project.accounts.models import User
from project.clusters.models import Cluster
from project.operations.models import Operation
from releases_app.dogus.models import Dogu
from releases_app.installations.models import Installation
from releases_app.releases.models import Release


def release(name, namespace):
    cluster = Cluster.objects.get_or_create(name="default")[0]
    fields = {"revision": 1, "status": "deployed", "updated_at": timezone.now()}
    Release.objects.create(cluster=cluster, namespace=namespace, name=name, **fields)


def found(client, q, **more):
    answer = client.get("/api/v1/search", {"q": q, **more})
    assert answer.status_code == 200, answer.content
    return answer.json()["items"]


@pytest.fixture
def estate(db, settings):
    settings.CONTROLLERS = ["installations", "dogus"]
    module = Module.objects.create(name="till", order=1)
    Hook.objects.create(owner=module.target, module=module, name="001-till/hooks/count")
    for namespace in ("shop", "bank"):
        release("till", namespace)
        Dogu.objects.create(namespace=namespace, name="till")
        Installation.objects.create(namespace=namespace, name="till").hosts.create(stateful_set="chi-till-0-0")
        Operation.objects.create(title=f"Upgrade {namespace}/till", cluster="default", namespace=namespace)


def test_a_limited_person_finds_only_what_they_reach(estate, logged_in):
    limited = Client()
    limited.force_login(User.objects.create(username="clerk", role="operator", scopes=["default/shop"]))
    everything, reached = found(logged_in("viewer"), "till"), found(limited, "till")

    assert len(everything) == 12
    assert sorted(hit["kind"] for hit in reached) == ["dogu", "host", "installation", "operation", "release"]
    assert "bank" not in str(reached)
    number = Operation.objects.get(namespace="bank").id
    assert found(limited, f"#{number}") == []
    assert found(logged_in("viewer"), f"#{number}")[0]["title"] == "Upgrade bank/till"
    assert b"bank" not in limited.get("/search?q=till").content


@pytest.mark.parametrize(("role", "scopes"), [("admin", []), ("viewer", []), ("viewer", ["default/shop"])])
def test_every_page_that_is_offered_opens(estate, role, scopes):
    client = Client()
    client.force_login(User.objects.create(username="someone", role=role, scopes=scopes))
    offered = [hit["url"] for hit in found(client, "")]
    assert "/releases" in offered
    assert [url for url in offered if client.get(url).status_code != 200] == []


def test_a_whole_name_comes_first_and_results_and_queries_are_bounded(logged_in, django_assert_max_num_queries):
    for name in [*(f"a-web-{number}" for number in range(60)), "web-cache", "web"]:
        release(name, "shop")
    viewer = logged_in("viewer")
    with django_assert_max_num_queries(16):
        titles = [hit["title"] for hit in found(viewer, "\ufeff WEB\r\n")]
    assert (titles[:2], len(titles)) == (["web", "web-cache"], 5)
    assert len(found(viewer, "shop/web", kind="release")) == 50
    assert found(viewer, "%") == found(viewer, "9" * 30) == []
    for query in ({"q": "x" * 201}, {"q": "a " * 9}, {"kind": "pod"}):
        assert viewer.get("/api/v1/search", query).status_code == 422


@pytest.mark.parametrize(
    "path",
    [
        "modules",
        "hooks",
        "hooks/queues",
        "hooks/runs",
        "clusters",
        "repositories",
        "registries",
        "people",
        "tokens",
        "notifications",
    ],
)
def test_a_list_takes_its_filter_from_the_address(estate, logged_in, path):
    admin = logged_in("admin")
    assert b"Clear the filters" not in admin.get(f"/{path}").content
    filtered = admin.get(f"/{path}", {"q": "<nothing>"}).content
    assert b"Clear the filters" in filtered
    assert b'value="&lt;nothing&gt;"' in filtered
