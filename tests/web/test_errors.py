import pytest
from django.core.management import call_command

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


def test_the_migrations_match_the_models(db, capsys):
    call_command("makemigrations", "--dry-run")
    assert capsys.readouterr().out == "No changes detected\n"
