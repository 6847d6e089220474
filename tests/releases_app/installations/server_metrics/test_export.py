"""`/metrics/clickhouse`, from stored readings."""

import gzip
from datetime import timedelta

import pytest
from django.utils import timezone

from project.accounts.roles import COMMAND_LINE
from project.administration import api_tokens
from project.clusters.models import Cluster
from project.runtime.models import Instance
from project.storage import keys
from releases_app.installations.clickhouse.figures import FETCH_TYPES, Figures
from releases_app.installations.models import HostPoint
from releases_app.installations.server_metrics import store, targets
from tests.releases_app.installations.server_metrics.support import host, samples


def read(name, namespace="data", ago=0, series=(("metric_Query", 1),), **labels):
    found = Figures(errors=dict.fromkeys(FETCH_TYPES, ""))
    for each in series:
        found.add(*each)
    host(name, namespace)
    labels = {"chi": "logs", "namespace": namespace, "hostname": name, **labels}
    store.save({(namespace, "logs", name): store.pack(labels, timezone.now() - timedelta(seconds=ago), found)}, {})


def leads(seconds):
    Instance.objects.all().delete()
    Instance.objects.create(controller_until=timezone.now() + timedelta(seconds=seconds))


def test_each_name_comes_once_with_its_type_and_without_total(scrape):
    series = [("event_Query", 7), ("metric_SystemErrors_TOO_MANY_PARTS", 2), ("metric_jemalloc.mapped", 1.5)]
    for name in "ab":
        read(name, series=series)
    lines = [line for line in scrape().text.splitlines() if "fetch_errors" not in line]
    assert lines == [
        line
        for name, kind, value in [
            ("event_Query", "counter", 7),
            ("metric_SystemErrors_TOO_MANY_PARTS", "counter", 2),
            ("metric_jemalloc_mapped", "gauge", 1.5),
        ]
        for line in (
            f"# TYPE chi_clickhouse_{name} {kind}",
            *(f'chi_clickhouse_{name}{{chi="logs",hostname="{each}",namespace="data"}} {value}' for each in "ab"),
        )
    ]
    packed = scrape(**{"Accept-Encoding": "gzip"})
    assert (packed["Content-Encoding"], gzip.decompress(packed.content)) == ("gzip", scrape().content)


def test_odd_names_stay_text_and_a_series_own_label_wins_over_the_installations(scrape):
    odd = 'a"b\\c\nd} 1 é'
    read("a", series=[("table_mutations", 3, "shop", odd), ("metric_Query", 1)], database="theirs")
    found = samples(scrape().text)
    assert found["table_mutations", "a", "shop", odd] == 3
    assert found["metric_Query", "a", "theirs"] == 1


@pytest.mark.parametrize(
    ("given", "spelt"),
    [("18446744073709551615",) * 2, ("-3", "-3.0"), ("-nan", "NaN"), ("inf",) * 2, ("many", None), (None, None)],
)
def test_a_value_is_one_that_prometheus_reads_or_is_left_out(given, spelt):
    (found := Figures()).add("metric_Own", given)
    assert found.series == ([("metric_Own", spelt)] if spelt else [])


def test_labels_and_annotations_become_labels_without_secrets_or_documents():
    described = {
        "app.kubernetes.io/name": "logs",
        "3d": "yes",
        "backup/password": "correct-Horse-77",
        "kubectl.kubernetes.io/last-applied-configuration": "{}",
        "kapp.k14s.io/original": "x" * 300,
    }
    found = targets.labels_from(described, keys.new_masker())
    assert found.pop("backup_password").startswith("<secret:")
    assert found == {"app_kubernetes_io_name": "logs", "_3d": "yes"}


def test_an_old_reading_is_served_as_a_failure_and_never_as_figures(scrape):
    leads(60)
    read("fresh")
    read("old", ago=600)
    found = samples(scrape().text)
    assert {key: value for key, value in found.items() if key[1] == "old"} == {
        ("metric_fetch_errors", "old", each): 1 for each in FETCH_TYPES
    }
    assert (found["metric_Query", "fresh"], found["metric_fetch_errors", "fresh", "system.metrics"]) == (1, 0)


@pytest.mark.parametrize(("lease", "ages", "cause"), [(-1, (0, 600), "no controller"), (60, (600,), "not reading")])
def test_when_quarterdeck_is_not_reading_the_scrape_fails_and_no_server_is_blamed(scrape, lease, ages, cause):
    leads(lease)
    for age in ages:
        read(f"host-{age}", ago=age)
    assert (scrape().status_code, cause in scrape().json()["detail"]) == (503, True)
    store.await_new_readings()
    assert "host-600" not in scrape().text and scrape().status_code == 200


def test_it_takes_a_login_and_a_limited_token_gets_its_own_namespaces(scrape, client, settings):
    read("ours", "mine")
    read("theirs", "other")

    def seen(*limits):
        token = api_tokens.create(COMMAND_LINE, f"scraper-{len(limits)}", "viewer", limits)
        text = client.get("/metrics/clickhouse", headers={"Authorization": f"Bearer {token}"}).text
        return {key[1] for key in samples(text)}

    assert client.get("/metrics/clickhouse").status_code == 401
    assert seen() == {"ours", "theirs"}
    assert seen("default/mine") == {"ours"}
    Cluster.objects.create(name="staging")
    assert seen("staging/mine", "staging/other") == set()
    settings.PUBLIC_METRICS = True
    assert client.get("/metrics/clickhouse").text == scrape().text != ""
    assert "chi_clickhouse" not in client.get("/metrics").text
    settings.CONTROLLERS = []
    assert scrape().text == ""


def test_a_hundred_hosts_take_no_more_queries_than_one_and_old_points_go(scrape, django_assert_max_num_queries):
    HostPoint.objects.create(host=host("early"), at=timezone.now() - timedelta(hours=7))
    found = Figures([("metric_Query", "1")], {"system.metrics": ""})
    names = [host(f"host-{number}").name for number in range(100)]
    readings = {("data", "logs", name): store.pack({"hostname": name}, timezone.now(), found) for name in names}
    with django_assert_max_num_queries(6):
        store.save(readings, {})
    with django_assert_max_num_queries(6):
        assert len(samples(scrape().text)) == 200
    assert HostPoint.objects.count() == 100
