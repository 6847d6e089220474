"""What keeps a hundred clusters from costing each other anything."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from project.accounts.roles import COMMAND_LINE
from project.administration.clusters import register as register_cluster
from project.clusters import access, contact, listings, terms
from project.clusters.models import Cluster
from project.clusters.terms import Term
from project.kube.client import KubeClient
from project.kube.errors import Unreachable
from project.kube.watch import Event
from project.live import notices
from releases_app.releases.controller import config_map_releases
from releases_app.releases.controller.workloads import WorkloadMirror
from releases_app.releases.models import Release, Workload
from releases_app.releases.service import queries
from tests.project.clusters.test_health import daemon_set

KUBECONFIG = """
current-context: edge
contexts: [{name: edge, context: {cluster: edge, user: edge}}]
clusters: [{name: edge, cluster: {server: "https://edge.invalid", insecure-skip-tls-verify: true}}]
users: [{name: edge, user: {token: never-sent}}]
"""


@pytest.fixture
def term(transactional_db):
    return Term(register_cluster(COMMAND_LINE, "edge", KUBECONFIG))


def uses_of_the_database(term, monkeypatch, errors):
    """How many each try takes, while the cluster fails in these ways."""
    uses, remaining, real = [], list(errors), terms.briefly_connected

    def version(_):
        if not remaining:
            raise terms.Ended
        uses.append(0)
        raise Unreachable(remaining.pop(0))

    def counted():
        uses[-1:] = [each + 1 for each in uses[-1:]]
        return real()

    monkeypatch.setattr(KubeClient, "version", version)
    monkeypatch.setattr(terms, "briefly_connected", counted)
    monkeypatch.setattr(contact, "FIRST_PAUSE_SECONDS", 0)
    with suppress(terms.Ended):
        contact.keep(term, probe=None, watch_for=None)
    return uses


def test_a_dead_cluster_needs_the_database_only_to_say_something_new(term, monkeypatch):
    assert uses_of_the_database(term, monkeypatch, ["Refused."] * 3 + ["Silent."] * 2) == [1, 0, 0, 1, 0]
    assert access.get("edge").error == "Silent."


@pytest.mark.parametrize(("reuse_seconds", "is_reused"), [(0, False), (600, True)])
def test_connecting_again_takes_no_query_and_soon_after_no_new_client(term, monkeypatch, reuse_seconds, is_reused):
    monkeypatch.setattr(terms, "REUSE_SECONDS", reuse_seconds)
    first = term.connect()
    with CaptureQueriesContext(connection) as captured, term.part() as part:
        assert (part.connect() is first) == is_reused
    assert len(captured) == 0


def test_only_a_few_listings_hold_pages_at_once(monkeypatch):
    monkeypatch.setattr(listings, "AT_ONCE", 2)
    monkeypatch.setattr(listings, "PATIENCE_SECONDS", 600)
    both, under_way, seen = threading.Barrier(2, timeout=30), set(), []

    def read(number):
        for _ in listings.in_turn(iter([1])):
            under_way.add(number)
            both.wait()
            seen.append(len(under_way))
            both.wait()
            under_way.remove(number)

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(read, range(10)))
    assert seen == [2] * 10


def test_a_listing_that_hangs_or_fails_gives_up_its_turn(monkeypatch):
    monkeypatch.setattr(listings, "AT_ONCE", 1)
    monkeypatch.setattr(listings, "PATIENCE_SECONDS", 0.01)
    hanging, answered = threading.Event(), threading.Event()

    def silent():
        yield "first"
        hanging.set()
        assert answered.wait(30)

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(list, listings.in_turn(silent()))
        assert hanging.wait(30)
        with pytest.raises(ZeroDivisionError):
            [1 / page for page in listings.in_turn(iter([0, 1]))]
        assert list(listings.in_turn(iter(["page"]))) == ["page"]
        answered.set()
    assert slow.result() == ["first"]


def test_a_change_waits_for_no_listing(term, monkeypatch):
    monkeypatch.setattr(listings, "AT_ONCE", 0)
    with listings.storing:
        WorkloadMirror(term, "DaemonSet", "").changed([Event("ADDED", daemon_set(2))])
    assert Workload.objects.get().health == "healthy"


def test_looking_for_the_notices_of_removed_clusters_takes_two_queries(db, django_assert_num_queries):
    for name in ("one", "two", "three"):
        Cluster.objects.create(name=name)
        notices.replace(f"config-map-releases/{name}/", [notices.Condition("Some releases are not shown", "")])
    with django_assert_num_queries(2):
        config_map_releases.forget_removed_clusters()


def test_counting_the_troubled_releases_is_one_pass_over_them(db):
    fields = {"namespace": "team", "revision": 1, "updated_at": timezone.now(), "status": "deployed"}
    Release.objects.create(cluster=access.get("default"), name="held", gate="failed", **fields)
    with CaptureQueriesContext(connection) as captured:
        assert queries.troubled().count() == 1
    assert [query["sql"].count('FROM "releases_release"') for query in captured] == [0, 1]
