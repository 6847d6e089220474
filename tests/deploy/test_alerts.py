"""deploy/alerts.yaml in a real Prometheus, on what /metrics serves for a sound and for a troubled installation."""

from datetime import timedelta

import pytest
import yaml
from django.utils import timezone

from modules_app.models import Hook, Module, Phase
from project.clusters.models import Cluster
from project.operations.models import Operation
from project.runtime.models import Instance
from releases_app.installations.models import Installation
from releases_app.releases.models import Release
from tests.support import prometheus
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

RULES = REPOSITORY / "deploy" / "alerts.yaml"
DOWN = "QuarterdeckDown"


def test_each_alert_is_raised_by_its_trouble_and_none_without(client, db, settings, tmp_path):
    settings.PUBLIC_METRICS, settings.CONTROLLERS = True, ["installations"]
    now = timezone.now()
    Instance.objects.create(controller_until=now + timedelta(hours=1))
    Cluster.objects.update_or_create(name="default", defaults={"listed_at": now})
    Module.objects.create(name="gateway", path="/modules/gateway", order=1)
    web = Module.objects.create(name="web", path="/modules/web", order=2, enabled=True, phase=Phase.READY)
    Hook.objects.create(owner=web.target, module=web, name="ready", arguments=["hook", "ready"], passed=True)
    Installation.objects.create(namespace="data", name="events", health="healthy")
    where = {"cluster_id": "default", "namespace": "shop", "name": "cart"}
    Release.objects.create(**where, revision=1, status="deployed", health="healthy", updated_at=now)
    Operation.objects.create(kind="upgrade", state="failed", finished_at=now - timedelta(hours=1))
    sound = client.get("/metrics").content

    Instance.objects.update(controller_until=None)
    Cluster.objects.update(error="Connection refused.")
    Module.objects.filter(name="gateway").update(script_error="The `enabled` script failed.")
    Hook.objects.update(passed=False)
    Installation.objects.update(health="degraded")
    Release.objects.update(status="pending-upgrade", health="unhealthy", updated_at=now - timedelta(days=1))
    Operation.objects.update(finished_at=now)
    Operation.objects.create(kind="upgrade", pool="helm")
    troubled = client.get("/metrics").content

    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    with prometheus.scraping_files(tmp_path, RULES, ["sound", "troubled"]) as ask:

        def raised(expected):
            alerts = ask("alerts")["alerts"]
            assert {(each["labels"].get("job"), each["labels"]["alertname"]) for each in alerts} == expected
            return alerts

        eventually(lambda: raised({(None, DOWN)}))
        for job, text in (("sound", sound), ("troubled", troubled)):
            prometheus.offer(tmp_path / job, text)
            eventually(lambda job=job: ask("query", query=f'up{{job="{job}"}} == 1')["result"])
        expected = {("troubled", rule["alert"]) for rule in group["rules"] if rule["alert"] != DOWN}
        summaries = [alert["annotations"]["summary"] for alert in eventually(lambda: raised(expected))]
    assert "The installation data/events has unhealthy hosts." in summaries
    assert not [summary for summary in summaries if "  " in summary or "<" in summary]  # a label that is not there
