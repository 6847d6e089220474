"""The chart's ServiceMonitor, and a stand-in for what the Prometheus operator makes of it."""

import json
import subprocess
from urllib.parse import urlsplit

import yaml

from tests.deploy.support import CHART
from tests.support.cluster import helm_binary

VALUES = {"controllers": ["installations"], "serviceMonitor": {"enabled": True, "tokenSecret": "scraper"}}
SERVICE = "quarterdeck.ops.svc:80"


def render(values):
    command = [helm_binary(), "template", "quarterdeck", CHART, "--namespace", "ops", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False, timeout=120)


def service_monitor(values=VALUES):
    """Its endpoints, by the last word of their path."""
    rendered = render(values)
    assert rendered.returncode == 0, rendered.stderr
    (monitor,) = (each for each in yaml.safe_load_all(rendered.stdout) if each and each["kind"] == "ServiceMonitor")
    return {each["path"].rpartition("/")[2]: each for each in monitor["spec"]["endpoints"]}


def job_of(endpoint, urls, token):
    """A target for each pod, with the labels that the operator gives it. The first also stands for the Service."""
    addresses = [urlsplit(url).netloc for url in urls]
    shared = {"namespace": "ops", "service": "quarterdeck", "container": "quarterdeck", "endpoint": endpoint["port"]}
    relabelings = json.dumps(endpoint["relabelings"]).replace("targetLabel", "target_label")
    return {
        "job_name": "quarterdeck",
        "metrics_path": endpoint["path"],
        "honor_labels": endpoint["honorLabels"],
        "authorization": {"credentials": token},
        "static_configs": [
            {"targets": [address], "labels": {**shared, "pod": f"web-{number}"}}
            for number, address in enumerate(addresses)
        ],
        "relabel_configs": json.loads(relabelings.replace(SERVICE, addresses[0])),
    }
