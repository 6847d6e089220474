"""The chart's ServiceMonitor. The tests of real ClickHouse servers have Prometheus scrape by it."""

import re

import pytest
import yaml

from tests.deploy.monitoring import SERVICE, VALUES, render, service_monitor
from tests.support.server import REPOSITORY

pytestmark = pytest.mark.slow


def set_by(endpoint):
    return {each["targetLabel"]: each["replacement"] for each in endpoint["relabelings"] if "targetLabel" in each}


def test_each_route_is_one_target_of_its_own_at_a_name_that_quarterdeck_answers_to():
    endpoints = service_monitor()
    assert {name: set_by(each) for name, each in endpoints.items()} == {
        "metrics": {"__address__": SERVICE, "endpoint": "metrics"},
        "hooks": {"__address__": SERVICE, "endpoint": "hooks"},
        "clickhouse": {"__address__": SERVICE, "endpoint": "clickhouse", "app": "clickhouse-operator"},
    }
    assert [name for name, each in endpoints.items() if not each["honorLabels"]] == ["clickhouse"]
    assert all(each["authorization"]["credentials"]["name"] == "scraper" for each in endpoints.values())
    allowed = re.search(r'QUARTERDECK_ALLOWED_HOSTS\s+value: "(.*)"', render(VALUES).stdout)[1]
    assert SERVICE.partition(":")[0] in allowed.split(",")


def test_it_needs_a_token_unless_metrics_are_public_and_scrapes_clickhouse_only_with_its_controller():
    values = {"serviceMonitor": {"enabled": True}}
    assert "serviceMonitor.tokenSecret" in render(values).stderr
    endpoints = service_monitor({**values, "publicMetrics": True})
    assert {name: "authorization" in each for name, each in endpoints.items()} == {"metrics": False, "hooks": False}


def test_the_values_in_the_manual_work():
    block = re.search(
        r"```yaml\n(serviceMonitor:.*?)```", (REPOSITORY / "docs/guides/monitoring.md").read_text(), re.DOTALL
    )
    assert "clickhouse" in service_monitor({**VALUES, **yaml.safe_load(block[1])})
