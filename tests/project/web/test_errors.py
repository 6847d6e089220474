import re

import pytest
from django.core.management import call_command

from project.clusters import status as cluster_status
from project.common.errors import Unavailable

UPGRADE = "/api/v1/clusters/default/releases/shop/web/upgrade"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/api/v1/modules/nothing", "", 404, "no module named 'nothing'"),
        ("GET", "/api/v1/nothing", "", 404, "nothing at /api/v1/nothing"),
        ("POST", "/api/v2/nothing", "", 404, "nothing at /api/v2/nothing"),
        ("GET", "/api/v1/clusters/other/releases", "", 404, "no cluster named 'other'"),
        ("GET", f"/api/v1/operations/{10**30}", "", 404, "no operation"),
        ("DELETE", "/api/v1/modules", "", 405, "takes GET"),
        ("GET", "/api/v1/modules?limit=0", "", 422, "limit"),
        ("GET", f"/api/v1/modules?offset={10**30}", "", 422, "offset"),
        ("GET", "/api/v1/operations?q=%00", "", 400, "NUL"),
        ("GET", "/api/v1/clusters/default/releases?status=bogus", "", 422, "`status` must be one of deployed"),
        ("POST", f"{UPGRADE}?dry-run=true", "{}", 422, "`dry-run`: this route takes `dry_run`."),
        ("POST", f"{UPGRADE}?dry_run=true&dry_run=false", "{}", 422, "exactly one value"),
        ("POST", f"{UPGRADE}?dry_run=", "{}", 422, "dry_run"),
        ("POST", f"{UPGRADE}?name=other", "{}", 422, "`name`"),
        ("POST", f"{UPGRADE}?dry_run=true", "{}", 503, "No cluster is configured"),
        ("POST", "/api/v1/operations/1/pause?dry_run=true", "", 422, "`dry_run`: this route takes none"),
        ("POST", UPGRADE, "{", 400, "line 1 column 2"),
        ("POST", UPGRADE, '{"value": {}}', 422, "value: Extra inputs"),
        ("POST", UPGRADE, '{"values": {"a": NaN}}', 422, "cannot represent"),
        pytest.param("POST", UPGRADE, "[" * 100_000, 413, "nested too deeply", id="nesting"),
        ("POST", UPGRADE, "{}", 503, "No cluster is configured"),
    ],
)
def test_errors_are_problem_documents(with_token, method, path, body, status, cause):
    response = with_token("operator").generic(method, path, body, "application/json")
    assert (response.status_code, response["Content-Type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    assert cause in response.json()["detail"]


@pytest.mark.parametrize("path", ["/", "/modules", "/releases?page=x", "/operations?page=99", "/status", "/password"])
def test_pages_work_with_nothing_in_them(logged_in, path):
    response = logged_in("viewer").get(path)
    assert response.status_code == 200
    assert "default-src 'none'" in response["Content-Security-Policy"]


@pytest.mark.parametrize("path", ["/modules/<b>", "/releases/default/<b>/x", "/<b>"])
def test_a_missing_page_says_so_and_keeps_its_address_as_text(logged_in, path):
    response = logged_in("viewer").get(path)
    assert response.status_code == 404
    assert "&lt;b&gt;" in response.text


def test_the_openapi_document_describes_every_route_and_its_errors(with_token):
    paths = with_token("viewer").get("/api/v1/openapi.json").json()["paths"]
    responses = paths["/api/v1/clusters/{cluster}/releases/{namespace}/{name}/upgrade"]["post"]["responses"]
    assert set(responses) == {"200", "202", "default"}
    assert "/api/v1/operations/{id}/approve" in paths


def test_every_changing_route_refuses_an_unknown_parameter(with_token):
    client = with_token("admin")
    routes = [
        (method, re.sub(r"\{\w+\}", "1", path))
        for path, methods in client.get("/api/v1/openapi.json").json()["paths"].items()
        for method in methods.keys() - {"get"}
    ]

    answers = {client.generic(method, f"{path}?x=1", "{}", "application/json").status_code for method, path in routes}

    assert answers == {422}


def test_releases_are_unavailable_until_the_cluster_was_listed_once(with_token, logged_in, caplog):
    client, releases = with_token("viewer"), "/api/v1/clusters/default/releases"
    cluster_status.lost("default", Unavailable("The credentials were refused."))

    for path in (releases, f"{releases}/shop/web"):
        answer = client.get(path).json()
        assert (answer["status"], "credentials were refused" in answer["detail"]) == (503, True)
    logged = [record.message for record in caplog.records if record.name == "django.request"]
    assert (
        logged[0] == f"GET {releases} answered 503: The releases have not been read yet. The credentials were refused."
    )
    assert len(logged) == 2
    page = logged_in("viewer").get("/releases")
    assert (page.status_code, "credentials were refused" in page.text) == (200, True)

    cluster_status.reached("default", "https://127.0.0.1", "v1")
    cluster_status.lost("default", Unavailable("Gone again."))
    assert client.get(releases).json() == {"items": [], "count": 0}
    assert client.get(f"{releases}/shop/web").status_code == 404


def test_the_migrations_match_the_models(db, capsys):
    call_command("makemigrations", "--dry-run")
    assert capsys.readouterr().out == "No changes detected\n"
