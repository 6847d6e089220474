"""What a host's page draws, and the same in the API."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from releases_app.installations.clickhouse.figures import FETCH_TYPES, Figures
from releases_app.installations.server_metrics import plots, store
from tests.releases_app.installations.server_metrics.support import host

PAGE = "/installations/data/logs/hosts/a"
WELL = dict.fromkeys(FETCH_TYPES, "")


@pytest.fixture
def shown(db, settings, logged_in):
    """The API's answer and the page's card."""
    settings.CONTROLLERS, settings.CLICKHOUSE_SQL, client = ["installations"], "direct", logged_in("viewer")

    def show(**query):
        card = re.search(r'id="metrics">.*?</section>', client.get(PAGE, query).text, re.DOTALL)[0]
        return client.get(f"/api/v1{PAGE}/metrics", query).json(), card

    show.host, show.client = host("a"), client
    return show


def read(ago, errors=WELL, **point):
    began = timezone.now() - timedelta(seconds=ago)
    store.save({("data", "logs", "a"): store.pack({}, began, Figures([], errors, point))}, {})


def plot(card, figure):
    return re.search(rf'id="plot-{figure}".*?</figure>', card, re.DOTALL)[0]


def test_lines_break_where_a_reading_failed_or_none_was_made(shown):
    for ago, parts in [(5000, 900), (1815, 1), (1800, 2), (60, 3), (45, None), (30, 8), (15, 4)]:
        read(ago, parts=parts, lag=0) if parts else read(ago, Figures.failed("No answer.").errors)
    answer, card = shown()
    assert (answer["state"], answer["errors"]) == ("current", [])
    assert [point["parts"] for point in answer["points"]] == [1, 2, None, 3, None, 8, 4]
    runs = re.search(r'class="line" d="([^"]+)"', parts := plot(card, "parts"))[1].split("M")[1:]
    assert [re.findall(r",([\d.]+)", run) for run in runs] == [["87.5", "75.0"], ["62.5"], ["0.0", "50.0"]]
    assert round(float(re.search(r"L([\d.]+)", runs[0])[1]), -1) == plots.WIDTH / 2
    assert "<b>4</b>" in parts and "peak 8" in parts and "<b>0 s</b>" in plot(card, "lag")
    assert "The server does not report it" in plot(card, "free_bytes")
    assert " style=" not in card
    assert "peak 900" in shown(span="6h")[1]
    assert len(shown(span="15m")[0]["points"]) == 4


def test_a_figure_that_is_not_current_is_drawn_but_not_given_as_the_present_one(shown):
    read(600, parts=7)
    answer, card = shown()
    assert answer["state"] == "stale" and answer["reason"] in card
    assert "not known now" in plot(card, "parts") and "<b>" not in plot(card, "parts")

    read(0, {**WELL, "table sizes": "<No> rights.", "system parts": "<No> rights."}, lag=3)
    answer, card = shown()
    assert answer["errors"] == [{"fetch_types": ["system parts", "table sizes"], "message": "<No> rights."}]
    assert answer["state"] == "failing" and "&lt;No&gt; rights." in card
    assert "not known now" in plot(card, "parts") and "<b>3 s</b>" in plot(card, "lag")


@pytest.mark.parametrize(
    ("setting", "health", "reason"),
    [
        ({"CLICKHOUSE_SQL": "off"}, "healthy", "sends no SQL"),
        ({}, "", "is not running"),
        ({"OBSERVE": True}, "healthy", "only observes"),
        ({}, "progressing", "first reading"),
    ],
)
def test_a_host_without_readings_says_why(shown, settings, setting, health, reason):
    for name, value in setting.items():
        setattr(settings, name, value)
    shown.host.health = health
    shown.host.save()
    answer, card = shown()
    assert (answer["state"], answer["points"]) == ("unread", [])
    assert reason in answer["reason"] and reason in card and "<figure" not in card


def test_an_unknown_span_is_refused_with_the_known_ones(shown):
    for path in (PAGE, f"/api/v1{PAGE}/metrics"):
        answer = shown.client.get(path, {"span": "1y"})
        assert answer.status_code == 422 and "15m, 1h, 6h" in answer.text


@pytest.mark.parametrize(
    ("peak", "unit", "top"),
    [
        (0, "count", "1"),
        (7, "count", "8"),
        (1234, "seconds", "2,000 s"),
        (0, "bytes", "1 B"),
        (37 << 29, "bytes", "20 GiB"),
    ],
)
def test_the_scale_ends_on_a_round_number(peak, unit, top):
    assert plots.spelt(plots._top(peak, unit), unit) == top
