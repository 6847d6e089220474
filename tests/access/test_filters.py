import pytest

from tests.access.routes import ADMIN, every_route
from tests.access.test_routes import Visitor, with_savepoints  # noqa: F401


def test_no_api_route_ignores_a_parameter(mirror):
    visitor = Visitor(ADMIN)
    reading = [route for route in every_route() if route.is_api and route.methods == ("GET",)]
    answers = {route.name: visitor.get(f"{route.path()}?snice=1s") for route in reading}

    assert len(answers) > 50
    assert [name for name, each in answers.items() if each.status_code != 422 or "snice" not in each.text] == []


@pytest.mark.parametrize(
    "query",
    [
        "operations?since=1s",
        "operations?state=failed&state=queued",
        "operations?state=done",
        "operations?kind=release.upgarde",
        "dogus?state=runing",
        "installations?state=complete",
        "releases?status=ok",
    ],
)
def test_a_bad_filter_is_refused(mirror, query):
    assert Visitor(ADMIN).get(f"/api/v1/{query}").status_code == 422


def test_an_empty_filter_is_none(mirror):
    assert Visitor(ADMIN).get("/api/v1/dogus?state=&q=&limit=5").json()["count"] == 2
