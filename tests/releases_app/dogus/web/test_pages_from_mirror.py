"""What pages and the API make of the mirrors, with no cluster."""

import pytest
from django.utils import timezone

from project.clusters.models import Cluster
from releases_app.dependencies.layout import MAX_NODES
from releases_app.dogus.models import Dogu
from releases_app.releases.models import Release, Revision


def test_while_the_controller_is_off_old_rows_are_hidden_and_pages_say_how_to_turn_it_on(logged_in, settings):
    Dogu.objects.create(namespace="ces", name="ldap", state="failed", reason="It went wrong.")
    client = logged_in("operator")
    settings.CONTROLLERS = ["dogus"]
    assert all(text in client.get("/").text for text in ('href="/dogus"', "It went wrong."))
    settings.CONTROLLERS = []
    assert not any(text in client.get("/").text for text in ('href="/dogus"', "It went wrong."))
    assert client.get("/api/v1/dogus").json() == {"items": [], "count": 0}
    for path in ("/dogus", "/dogus/install", "/dogus/ces/ldap", "/dogus/ces/ldap/delete", "/api/v1/dogus/ces/ldap"):
        assert "QUARTERDECK_CONTROLLERS=dogus" in client.get(path).text


def test_a_viewer_is_offered_no_change(logged_in, settings):
    settings.CONTROLLERS = ["dogus"]
    Dogu.objects.create(
        namespace="ces", name="ldap", state="failed", reason="x", installed_version="1", available_versions=["2"]
    )
    for path in ("/dogus", "/dogus/ces/ldap"):
        assert "/ldap/upgrade" in logged_in("operator").get(path).text
        assert "/dogus/ces/ldap/" not in logged_in("viewer").get(path).text
    for path in ("install", "ces/ldap/upgrade", "ces/ldap/delete", "ces/ldap/retry"):
        assert logged_in("viewer").get(f"/dogus/{path}").status_code == 403


def test_a_graph_that_is_too_large_to_draw_is_listed(logged_in, settings):
    settings.CONTROLLERS = ["dogus"]
    needs = [{"name": "<db>", "constraint": "", "optional": False}]
    Dogu.objects.bulk_create(
        Dogu(namespace="ces", name=f"d{n}", installed_version="1", needs=needs) for n in range(MAX_NODES)
    )
    page = logged_in("viewer").get("/dependencies").text
    assert "more than a picture can show" in page
    assert page.count("needs &lt;db&gt;, which is not installed") == MAX_NODES


@pytest.fixture
def releases(db):
    shared = {"cluster": Cluster.objects.get_or_create(name="default")[0], "revision": 1, "status": "deployed"}
    shared |= {"chart_version": "1.0.0", "updated_at": timezone.now()}
    for namespace, name in [("shop", "web"), ("data", "db"), ("shop", "unrelated")]:
        Release.objects.create(namespace=namespace, name=name, **shared)
    declaration = "dependencies: [{name: db, namespace: data, version: ^2}]"
    Revision.objects.create(namespace="shop", name="web", declaration=declaration, **shared)


def test_releases_that_declare_a_dependency_or_are_one_are_in_the_graph(releases, logged_in, with_token):
    api = with_token("viewer")
    db, web = api.get("/api/v1/dependencies", {"cluster": "default"}).json()["items"]
    assert (db["kind"], db["namespace"], db["name"], db["state"]) == ("release", "data", "db", "healthy")
    assert [(need["namespace"], need["name"], need["state"]) for need in web["needs"]] == [("data", "db", "violated")]
    assert api.get("/api/v1/dependencies", {"kind": "dogu"}).json()["count"] == 0
    assert api.get("/api/v1/dependencies", {"cluster": "other"}).status_code == 404
    assert 'href="/releases/default/data/db"' in logged_in("viewer").get("/dependencies").text


def test_what_cannot_be_read_now_is_not_called_healthy_in_the_graph(releases, with_token, settings):
    settings.CONTROLLERS = ["dogus"]
    Dogu.objects.create(namespace="ces", name="ldap", installed_version="1", health="healthy")
    api = with_token("viewer")

    def states(**cluster):
        Cluster.objects.update(**cluster)
        return {node["name"]: node["state"] for node in api.get("/api/v1/dependencies").json()["items"]}

    assert states(unread={"data": "Refused."}) == {"ldap": "healthy", "db": "unknown", "web": "healthy"}
    assert states(error="It is away.") == dict.fromkeys(("ldap", "db", "web"), "unknown")


@pytest.mark.parametrize(
    "tab", ["values", "changes", "manifest", "computed-values", "objects", "hooks", "compare", "drift"]
)
def test_a_tab_of_a_release_whose_cluster_is_away_says_so_inside_the_page(releases, logged_in, settings, tmp_path, tab):
    settings.KUBECONFIG = str(tmp_path / "absent")

    page = logged_in("viewer").get(f"/releases/default/shop/web/{tab}")

    assert page.status_code == 200
    assert "there is no kubeconfig" in page.text and 'href="/releases/default/shop/web/guard"' in page.text
