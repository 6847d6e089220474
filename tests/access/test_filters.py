import re

import pytest
from django.urls import reverse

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


@pytest.mark.parametrize("name", ["modules", "hooks", "hook-queues", "clusters", "repositories"])
def test_a_page_takes_the_statuses_that_it_offers_and_no_others(mirror, name):
    visitor, path = Visitor(ADMIN), reverse(name)
    offered = re.findall(r"<option ?>([\w ]+)</option>", visitor.get(path).text)

    assert {visitor.get(f"{path}?status={each}").status_code for each in offered} == {200}
    refused = visitor.get(f"{path}?status=raedy")
    assert (refused.status_code, offered[0] in refused.text) == (422, True)


def test_an_empty_filter_is_none(mirror):
    assert Visitor(ADMIN).get("/api/v1/dogus?state=&q=&limit=5").json()["count"] == 2


def test_a_page_takes_the_filters_that_it_offers_and_no_others(mirror):
    visitor, offering = Visitor(ADMIN), {}
    for route in (each for each in every_route() if not each.is_api and not each.parameters):
        if form := re.search(r'<form [^>]*role="search".*?</form>', visitor.get(route.pattern).text, re.DOTALL):
            offering[route.pattern] = "&".join(f"{name}=" for name in re.findall(r' name="(\w+)"', form[0]))

    answers = {
        path: [visitor.get(f"{path}?{query}").status_code for query in (f"{offered}&page=1", "snice=1s")]
        for path, offered in offering.items()
    }
    assert len(answers) > 12
    assert answers == {path: [200, 422] for path in offering}
