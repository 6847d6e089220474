"""deploy/alerts.yaml in a real Prometheus, on what /metrics serves for a sound and for a troubled installation."""

import socket
import subprocess
import threading
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import yaml
from django.utils import timezone

from modules_app.models import Module
from project.clusters.models import Cluster
from project.operations.models import Operation
from project.processes import tools
from project.runtime.models import Instance
from releases_app.hosts.models import Installation
from releases_app.releases.models import Release
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

RULES = REPOSITORY / "deploy" / "alerts.yaml"
DOWN = "QuarterdeckDown"


@contextmanager
def prometheus(folder):
    """Scrapes the files `sound` and `troubled` in the folder, each as a job. Yields a client of its API."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as files:
        threading.Thread(target=files.serve_forever, args=[0.05], daemon=True).start()
        target = [{"targets": [f"127.0.0.1:{files.server_port}"]}]
        jobs = [{"job_name": job, "metrics_path": f"/{job}", "static_configs": target} for job in ("sound", "troubled")]
        every = {"scrape_interval": "1s", "evaluation_interval": "200ms"}
        config = {"global": every, "rule_files": [str(RULES)], "scrape_configs": jobs}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [tools.ensure("prometheus") / "prometheus", f"--web.listen-address={address}"]

        def ask(path, **query):
            assert process.poll() is None
            try:
                response = httpx.get(f"http://{address}/api/v1/{path}", params=query, trust_env=False, timeout=60)
            except httpx.TransportError as error:
                raise AssertionError from error
            assert response.status_code == 200
            return response.json()["data"]

        with subprocess.Popen(command, cwd=folder) as process:
            try:
                yield ask
            finally:
                process.kill()
                files.shutdown()


def test_each_alert_is_raised_by_its_trouble_and_none_without(client, db, settings, tmp_path):
    settings.PUBLIC_METRICS, settings.CONTROLLERS = True, ["installations"]
    now = timezone.now()
    Instance.objects.create(controller_until=now + timedelta(hours=1))
    Cluster.objects.update_or_create(name="default", defaults={"listed_at": now})
    Module.objects.create(name="gateway", path="/modules/gateway", order=1)
    Installation.objects.create(namespace="data", name="events", health="healthy")
    where = {"cluster_id": "default", "namespace": "shop", "name": "cart"}
    Release.objects.create(**where, revision=1, status="deployed", health="healthy", updated_at=now)
    Operation.objects.create(kind="upgrade", state="failed", finished_at=now - timedelta(hours=1))
    sound = client.get("/metrics").content

    Instance.objects.update(controller_until=None)
    Cluster.objects.update(error="Connection refused.")
    Module.objects.update(script_error="The `enabled` script failed.")
    Installation.objects.update(health="degraded")
    Release.objects.update(status="pending-upgrade", health="unhealthy", updated_at=now - timedelta(days=1))
    Operation.objects.update(finished_at=now)
    Operation.objects.create(kind="upgrade", pool="helm")
    troubled = client.get("/metrics").content

    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    with prometheus(tmp_path) as ask:

        def raised(expected):
            alerts = ask("alerts")["alerts"]
            assert {(each["labels"].get("job"), each["labels"]["alertname"]) for each in alerts} == expected
            return alerts

        eventually(lambda: raised({(None, DOWN)}))
        for job, text in (("sound", sound), ("troubled", troubled)):
            (tmp_path / "draft").write_bytes(text)
            (tmp_path / "draft").rename(tmp_path / job)
            eventually(lambda job=job: ask("query", query=f'up{{job="{job}"}} == 1')["result"])
        expected = {("troubled", rule["alert"]) for rule in group["rules"] if rule["alert"] != DOWN}
        summaries = [alert["annotations"]["summary"] for alert in eventually(lambda: raised(expected))]
    assert "The installation data/events has unhealthy hosts." in summaries
    assert not [summary for summary in summaries if "  " in summary or "<" in summary]  # a label that is not there
