"""Which releases the background check takes, and how many. The check itself is only counted here."""

import time
from collections import Counter

import pytest
from django.utils import timezone

from project.clusters.models import Cluster
from project.kube.errors import Unreachable
from project.kube.watch import Event
from project.operations.models import Operation
from releases_app.helm.store import ReleaseRef
from releases_app.releases.controller import drift_rounds
from releases_app.releases.controller.drift_rounds import OBJECTS_PER_CHECK, Rounds
from releases_app.releases.models import Release


class Bench:
    def __init__(self):
        self.now, self.checked, self.objects = 0.0, [], 3
        self.rounds = Rounds(self._check, lambda: self.now)

    def run(self, minutes):
        end = self.now + 60 * minutes
        while self.now < end:
            self.now = min(end, self.now + self.rounds.work() + drift_rounds.SETTLE_SECONDS)
        return self.checked

    def _check(self, release):
        self.checked.append(release.name)
        if release.cluster == "silent":
            raise Unreachable("It does not answer.")
        return self.objects


@pytest.fixture
def bench(db, settings):
    settings.DRIFT_CHECKS_PER_MINUTE, settings.DRIFT_INTERVAL = 10, 300
    return Bench()


def add(*names, cluster="default", **fields):
    Cluster.objects.get_or_create(name=cluster)
    fields = {"namespace": "shop", "revision": 1, "status": "deployed", "updated_at": timezone.now(), **fields}
    Release.objects.bulk_create(Release(cluster_id=cluster, name=name, **fields) for name in names)


def many(count):
    return [f"web-{number}" for number in range(count)]


@pytest.mark.parametrize(("objects", "most"), [(3, 110), (OBJECTS_PER_CHECK * 5, 23)])
def test_the_rate_is_bounded_and_a_large_release_counts_as_several(bench, objects, most):
    add(*many(300))
    bench.objects = objects
    assert most * 0.7 < len(set(bench.run(10))) == len(bench.checked) <= most


def test_a_check_that_takes_much_cpu_counts_as_several(bench, monkeypatch):
    add(*many(300))
    monkeypatch.setattr(time, "thread_time", lambda: len(bench.checked) * 5 * drift_rounds.CPU_SECONDS_PER_CHECK)
    assert 16 < len(bench.run(10)) <= 23


def test_few_releases_are_each_checked_once_in_an_interval(bench):
    add("a", "b")
    assert Counter(bench.run(14)) == {"a": 3, "b": 3}


def test_a_suspect_goes_first_and_no_stream_of_them_stops_the_round(bench):
    add("edited", *many(40))
    bench.run(2).clear()
    bench.rounds.suspect(ReleaseRef("default", "shop", "edited"))
    bench.rounds.work()
    assert "edited" in bench.checked[:2]
    for _ in range(100):
        bench.rounds.suspect(ReleaseRef("default", "shop", "edited"))
        bench.run(0.05)
    assert 20 <= len(set(bench.checked)) < len(bench.checked) <= 60


def test_an_unwell_release_does_not_wait_for_a_long_round(bench):
    add(*many(500))
    add("unwell", health="unhealthy")
    assert bench.run(17).count("unwell") >= 3


def test_what_is_away_or_being_changed_is_left_out(bench):
    add("fine", "busy")
    add("pending", status="pending-upgrade")
    add("dead", cluster="dead")
    add("unread", cluster="partly")
    add(*many(5), cluster="silent")
    Cluster.objects.filter(name="dead").update(error="No route.")
    Cluster.objects.filter(name="partly").update(unread={"shop": "Forbidden."})
    Operation.objects.create(state="running", holds_lanes=True, lanes={"release:default/shop/busy": True})
    assert sorted(name.partition("-")[0] for name in bench.run(4)) == ["fine", "web"]


@pytest.mark.parametrize(
    ("kind", "observed", "is_suspect"), [("MODIFIED", 1, True), ("MODIFIED", 2, False), ("DELETED", 2, True)]
)
def test_only_an_edit_of_a_workload_makes_a_suspect(bench, monkeypatch, kind, observed, is_suspect):
    add("web")
    monkeypatch.setattr(drift_rounds, "_running", [bench.rounds])
    metadata = {"generation": 2, "annotations": ReleaseRef("default", "shop", "web").annotations}
    drift_rounds.notice("default", Event(kind, {"metadata": metadata, "status": {"observedGeneration": observed}}))
    assert bench.run(0.1) == ["web"] * is_suspect


def test_zero_turns_it_off(settings, monkeypatch):
    settings.DRIFT_CHECKS_PER_MINUTE = 0
    monkeypatch.setattr(drift_rounds, "_running", [])
    drift_rounds.keep_checking()
    assert drift_rounds._running == []
