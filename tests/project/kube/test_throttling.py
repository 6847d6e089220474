"""A server that asks us to wait, or has forgotten a listing's version."""

from types import SimpleNamespace

import pytest

from project.kube import connection
from project.kube import watch as watch_module
from project.kube.client import KubeClient
from project.kube.errors import ApiError
from tests.project.kube.test_watch import observer, watch  # noqa: F401
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("method", "status", "retry_after", "pauses"),
    [
        ("GET", 429, "7", [7, 7, 7, 7]),  # a fifth would end after the request's 30 s
        ("POST", 429, "7", [7, 7, 7, 7]),
        ("GET", 503, "20", [20]),
        ("POST", 503, "1", []),  # it may have been carried out
        ("GET", 429, "3600", []),
        ("GET", 429, "soon", []),
    ],
)
def test_a_request_waits_as_long_as_it_is_told_within_its_timeout(
    site, monkeypatch, method, status, retry_after, pauses
):
    slept = []
    monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: 1 + sum(slept)))
    site.open().front.interfere = lambda path: (status, {"Retry-After": retry_after})
    with pytest.raises(ApiError, match=str(status)) as refusal:
        KubeClient(site.write()).open(method, "/api/v1/namespaces")
    assert (slept, len(site.front.seen), refusal.value.transient) == (pauses, len(pauses) + 1, True)


def test_a_throttled_watch_resumes_at_its_version(site, observer, watch):  # noqa: F811
    front = site.open().front
    front.interfere = lambda path: "watch=true" in path and (429, {"Retry-After": 0})
    watch(observer, site.write())
    observer.create("a")
    eventually(lambda: len(front.paths) > 2 * connection.MAX_REPEATS + 3)
    front.interfere = lambda path: None

    observer.sees("a")

    assert (observer.events, observer.listings, observer.problems) == ([("ADDED", "a")], 1, [])


def test_a_watch_that_stays_throttled_says_that_it_is_stale(site, observer, watch, monkeypatch):  # noqa: F811
    monkeypatch.setattr(watch_module, "THROTTLED_SECONDS", 0.1)
    site.open().front.interfere = lambda path: "watch=true" in path and (429, {})
    watch(observer, site.write())
    assert "429" in eventually(lambda: observer.problems)[0]


def test_a_listing_whose_pages_always_expire_is_fetched_whole(site, observer, watch):  # noqa: F811
    site.open().front.interfere = lambda path: "continue=" in path and (410, {})
    observer.create("a", "b", "c")
    watch(observer, site.write())
    observer.create("d")

    observer.sees("a", "b", "c", "d")

    assert (observer.events, observer.listings, observer.problems) == ([("ADDED", "d")], 1, [])
    assert sum("continue=" in path for path in site.front.paths) == 1


def test_items_are_fetched_whole_and_once_each_if_a_page_expires(site, observer, monkeypatch):  # noqa: F811
    monkeypatch.setitem(KubeClient.pages.__kwdefaults__, "size", 2)
    site.open().front.interfere = lambda path: "continue=" in path and (410, {})
    observer.create("a", "b", "c")
    items = KubeClient(site.write()).items(observer.path, {"labelSelector": "watched"})
    assert ([each["metadata"]["name"] for each in items], len(site.front.paths)) == (["a", "b", "c"], 3)
