"""The reader against servers that hang, refuse or answer nonsense, and which hosts it is given."""

import json
import socket
import threading
from contextlib import ExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote_plus

import pytest

from project.storage import keys
from releases_app.installations.clickhouse import connection
from releases_app.installations.clickhouse.figures import FETCH_TYPES
from releases_app.installations.models import Host, HostMetrics
from releases_app.installations.observed import ledger
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import KINDS
from releases_app.installations.server_metrics import reader, targets
from tests.releases_app.installations.clickhouse.support import PASSWORD
from tests.releases_app.installations.server_metrics.support import host, samples, target
from tests.support.waiting import eventually

PLACE = ("data", "logs")
BASIC = [{"series": "queries", "amount": "0"}, {"series": "metric_Query", "amount": "1"}]


class Faulty(BaseHTTPRequestHandler):
    """Answers the queries that hold a key of `server.faults` with its value."""

    def do_GET(self):
        query = unquote_plus(self.path)
        fault = next((answer for text, answer in self.server.faults.items() if text in query), None)
        self.server.asked += 1
        self.send_response(500 if isinstance(fault, str) else 200)
        self.end_headers()
        rows = fault or (BASIC if "system.metrics" in query else [])
        self.wfile.write((fault if isinstance(fault, str) else json.dumps({"data": rows})).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Faulty) as server:
        server.faults, server.asked = {}, 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def reading(scrape, settings, monkeypatch):
    """A reader, whose loop `until` turns by hand."""
    settings.HOST_CHECK_INTERVAL = 0.05
    monkeypatch.setattr(reader, "START_GAP_SECONDS", 0)
    monkeypatch.setattr(reader, "briefly_connected", ExitStack)  # the test's transaction needs its connection
    own = reader.Reader()

    def until(condition):
        def turn():
            own.start_due()
            own.store_ended()
            return condition(found := samples(scrape().text)) and [found]

        return eventually(turn)[0]

    own.until = until
    return own


def failed(found, name):
    return {key[2] for key, value in found.items() if key[:2] == ("metric_fetch_errors", name) and value}


def test_ninety_nine_hosts_that_hang_hold_up_neither_the_last_nor_a_scrape_and_fail_in_the_end(
    reading, server, monkeypatch
):
    monkeypatch.setattr(connection.Connection.rows, "__defaults__", (None, 3600))
    with socket.create_server(("127.0.0.1", 0), backlog=200) as mute:
        hanging = {host(f"hangs-{n}").name: target(f"hangs-{n}", mute.getsockname()[1]) for n in range(99)}
        reading.follow(PLACE, {**hanging, host("well").name: target("well", server.server_port)})
        found = reading.until(lambda found: Host.objects.get(name="well").points.count() > 2)
        assert {key[1] for key in found} == {"well"} and not failed(found, "well")
    found = reading.until(lambda found: all(failed(found, name) == set(FETCH_TYPES) for name in hanging))
    assert found["metric_Query", "well"] == 1


def test_a_host_that_goes_silent_loses_its_figures_at_the_deadline(reading, server, monkeypatch):
    reading.follow(PLACE, {host("a").name: target("a", server.server_port)})
    reading.until(lambda found: ("metric_Query", "a") in found)
    monkeypatch.setattr(connection.Connection.rows, "__defaults__", (None, 0.1))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        reading.follow(PLACE, {"a": target("a", mute.getsockname()[1])})
        found = reading.until(lambda found: "timed out" in HostMetrics.objects.get().errors["system.metrics"])
    assert found == {("metric_fetch_errors", "a", each): 1 for each in FETCH_TYPES}


@pytest.mark.parametrize(
    ("faults", "fetch_types", "cause"),
    [
        ({"system.parts": "Code: 497. DB::Exception: Not enough privileges."}, {"table sizes", "system parts"}, "497"),
        ({"system.metrics": "Code: 241. DB::Exception: Memory limit exceeded"}, {"system.metrics"}, "Memory limit"),
        ({"system.replicas": f"Code: 999. DB::Exception: No {PASSWORD} here"}, {"system.replicas"}, "No <secret:"),
        ({"system.metrics": [{"other": "columns"}]}, set(FETCH_TYPES), "could not make sense"),
    ],
)
def test_a_query_that_fails_takes_only_its_own_series_until_it_works_again(reading, server, faults, fetch_types, cause):
    server.faults = faults
    reading.follow(PLACE, {host("a").name: target("a", server.server_port)})
    found = reading.until(bool)
    assert failed(found, "a") == fetch_types
    assert (("metric_Query", "a") in found) == ("system.metrics" not in fetch_types)
    assert cause in HostMetrics.objects.get().errors[min(fetch_types)]
    server.faults = {}
    reading.until(lambda found: not failed(found, "a"))


def test_a_refused_login_counts_only_once_the_server_has_had_time_to_hear_of_it(reading, server, monkeypatch):
    refusal = {"SELECT": "Code: 516. DB::Exception: clickhouse_operator: Authentication failed"}
    server.faults = refusal
    reading.follow(PLACE, {host("a").name: (first := target("a", server.server_port))})
    assert reading.until(lambda _: HostMetrics.objects.exists()) == {}
    server.faults = {}
    reading.until(lambda found: ("metric_Query", "a") in found)
    server.faults = refusal
    reading.until(lambda found: failed(found, "a") == set(FETCH_TYPES))

    monkeypatch.setattr(reader, "LOGIN_SECONDS", 0)
    reading.follow(PLACE, {"a": first, host("b").name: target("b", server.server_port, password="")})
    reading.until(lambda found: failed(found, "b") == set(FETCH_TYPES))


def test_a_pod_that_is_gone_or_long_unseen_is_not_asked(reading, server, monkeypatch):
    running = target("a", server.server_port)
    reading.follow(PLACE, {host("a").name: replace(running, pod=None)})
    assert failed(reading.until(bool), "a") == set(FETCH_TYPES)
    monkeypatch.setattr(reader, "TRUST_SECONDS", -1)
    reading.follow(PLACE, {"a": running})
    reading.until(lambda _: HostMetrics.objects.get().errors["system.metrics"] == reader.UNSEEN)
    assert server.asked == 0


def test_a_host_that_is_stopped_or_forgotten_loses_its_series_and_is_left_alone(reading, server):
    both = {host(name).name: target(name, server.server_port) for name in "ab"}
    reading.follow(PLACE, both)
    reading.until(lambda found: {key[1] for key in found} == {"a", "b"})
    reading.follow(PLACE, {"a": both["a"]})
    reading.until(lambda found: {key[1] for key in found} == {"a"})
    assert Host.objects.get(name="b").points.exists()
    Host.objects.all().delete()
    reading.until(lambda _: reading.start_due() == float("inf"))


def situation(*, record, pod, is_wanted=True, is_stopped=False, is_valid=True, password="secret"):
    """One host `h`, beside `other`, which the manifest wants and nothing has made yet."""
    conditions = [{"type": "Ready", "status": str(pod == "ready")}]
    listed = {kind: [] for kind in KINDS} | {
        "StatefulSet": [{"metadata": {"name": "h"}, "spec": {"serviceName": "h-service"}}],
        "Pod": [{"metadata": {"name": "h-0"}, "status": {"conditions": conditions}}] * bool(pod),
    }
    resource = {"metadata": {"labels": {"team": "blue", "chi": "another"}}}
    seen = Live.of(None, *PLACE, resource, listed)
    seen.ledger.sealed[ledger.PASSWORD] = ledger.sealed(password)
    seen.ledger.notes[f"{ledger.PREFIX}{ledger.HOST}h"] = json.dumps(record)
    hosts = {name: SimpleNamespace(fqdn=f"{name}-service.data.svc.corp") for name in ["other", *["h"] * is_wanted]}
    installation = SimpleNamespace(is_stopped=is_stopped, labels=resource["metadata"]["labels"], annotations={})
    aim = SimpleNamespace(hosts=hosts, installation=installation) if is_valid else None
    return seen, aim


JOINED, NEW = {"has_joined": True}, {}


@pytest.mark.parametrize(
    ("case", "domain"),
    [
        ({"record": JOINED, "pod": "ready"}, "corp"),
        ({"record": JOINED, "pod": None}, "corp"),
        ({"record": None, "pod": "unready"}, "corp"),  # another operator's
        ({"record": NEW, "pod": "unready"}, None),
        ({"record": NEW, "pod": "ready"}, "corp"),
        ({"record": JOINED, "pod": None, "is_stopped": True}, None),
        ({"record": JOINED, "pod": "ready", "is_wanted": False}, "corp"),
        ({"record": JOINED, "pod": "unready", "is_wanted": False}, None),
        ({"record": None, "pod": None, "is_valid": False}, "cluster.local"),
    ],
)
def test_a_host_has_metrics_while_it_is_meant_to_be_up_or_is(settings, case, domain):
    settings.CLICKHOUSE_SQL = "direct"
    found = {name: each.labels for name, each in targets.of(*situation(**case), keys.new_masker()).items()}
    labels = {"chi": "logs", "namespace": "data", "team": "blue", "hostname": f"h-service.data.svc.{domain}"}
    assert found == ({"h": labels} if domain else {})


@pytest.mark.parametrize(("sql", "password", "count"), [("off", "secret", 0), ("direct", "", 0), ("direct", "s", 1)])
def test_an_observer_reads_only_hosts_on_which_it_has_a_login(settings, sql, password, count):
    settings.CLICKHOUSE_SQL, settings.OBSERVE = sql, True
    assert len(targets.of(*situation(record=JOINED, pod="ready", password=password), keys.new_masker())) == count
