import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from project.storage import keys
from releases_app.installations.models import Installation
from releases_app.installations.server_metrics.targets import Target
from tests.releases_app.installations.clickhouse.support import PASSWORD, client, pod_at

RULES = Path(__file__).with_name("alerts.yaml")
PREFIX = "chi_clickhouse_"


def host(name, namespace="data"):
    """Of the installation `logs`."""
    installation = Installation.objects.get_or_create(namespace=namespace, name="logs")[0]
    return installation.hosts.create(stateful_set=name, name=name, health="healthy")


def target(name, port, password=PASSWORD):
    pod = pod_at(name, port)
    pod["status"]["phase"] = "Running"
    labels = {"chi": "logs", "namespace": "data", "hostname": name}
    return Target(labels, client(), pod, password, True, keys.new_masker().learn_secrets([PASSWORD]))


def samples(text):
    """As `{(name, hostname, *other labels' values): value}`. The library would add `_total` to a counter's name."""
    families = text_string_to_metric_families(re.sub(r"(?m)^# TYPE .*\n", "", text))
    found = [sample for family in families for sample in family.samples]
    keyed = {
        (
            each.name.removeprefix(PREFIX),
            each.labels["hostname"],
            *(value for label, value in sorted(each.labels.items()) if label not in ("chi", "namespace", "hostname")),
        ): each.value
        for each in found
    }
    assert len(keyed) == len(found)
    return keyed


def raised(ask):
    return {(each["labels"]["alertname"], each["annotations"].get("where", "")) for each in ask("alerts")["alerts"]}


def comes_to_raise(ask, expected):
    assert raised(ask) == expected
    return True
