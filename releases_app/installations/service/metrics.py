"""The installations' series: the Altinity operator's under its names, and Quarterdeck's own gauges."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric, SummaryMetricFamily, UnknownMetricFamily

from releases_app.installations.models import Host, Installation
from releases_app.installations.service import queries

_PREFIX = "clickhouse_operator_"
_LABELS = ["namespace", "chi"]
_HOST_LABELS = [*_LABELS, "stateful_set"]
_COUNTERS = {
    "chi_reconciles_started": "Rollouts that began.",
    "chi_reconciles_completed": "Rollouts that succeeded.",
    "chi_reconciles_aborted": "Rollouts that failed or were cancelled.",
    "host_reconciles_started": "Hosts that a rollout began on.",
    "host_reconciles_completed": "Hosts that a rollout finished.",
    "host_reconciles_restarts": "Hosts that a rollout restarted.",
    "host_reconciles_errors": "Hosts that a rollout failed on.",
    "pod_add_events": "Pods seen to appear.",
    "pod_update_events": "Changes seen in pods.",
    "pod_delete_events": "Pods seen to go.",
}
_TIMINGS = {
    "chi_reconciles_timings": "Seconds that rollouts took.",
    "host_reconciles_timings": "Seconds that rollouts spent on a host.",
}


def collect() -> Iterator[Metric]:
    if queries.is_on():
        installations = list(queries.search())
        yield from _of_the_operator(installations)
        yield from _of_installations(installations)
        yield from _of_hosts()


def _of_the_operator(installations: list[Installation]) -> Iterator[Metric]:
    present = GaugeMetricFamily(f"{_PREFIX}chi", "1 for each installation.", labels=_LABELS)
    # Untyped, since the library would add `_total` to a counter's name, and existing alerts use it without.
    counters = {name: UnknownMetricFamily(_PREFIX + name, text, labels=_LABELS) for name, text in _COUNTERS.items()}
    timings = {name: SummaryMetricFamily(_PREFIX + name, text, labels=_LABELS) for name, text in _TIMINGS.items()}
    for each in installations:
        labels = [each.namespace, each.name]
        present.add_metric(labels, 1)
        for name, counter in counters.items():
            counter.add_metric(labels, each.counters.get(name, 0))
        for name, timing in timings.items():
            timing.add_metric(labels, each.counters.get(f"{name}_count", 0), each.counters.get(f"{name}_sum", 0))
    yield from (present, *counters.values(), *timings.values())


def _gauge(name: str, description: str, labels: list[str]) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"quarterdeck_installation_{name}", description, labels=labels)


def _of_installations(installations: list[Installation]) -> Iterator[Metric]:
    state = _gauge("state", "1 for each installation's current state.", [*_LABELS, "state"])
    health = _gauge("health", "1 for each running installation's health.", [*_LABELS, "health"])
    total = _gauge("hosts", "Its hosts.", _LABELS)
    completed = _gauge("hosts_completed", "Hosts that the manifest asks nothing more of.", _LABELS)
    for each in installations:
        labels = [each.namespace, each.name]
        state.add_metric([*labels, each.state], 1)
        total.add_metric(labels, each.hosts_total)
        completed.add_metric(labels, each.hosts_completed)
        if each.health:
            health.add_metric([*labels, each.health], 1)
    yield from (state, health, total, completed)


def _of_hosts() -> Iterator[Metric]:
    health = _gauge("host_health", "1 for each running host's health.", [*_HOST_LABELS, "health"])
    traffic = _gauge("host_in_traffic", "Whether the Services send clients to the host.", _HOST_LABELS)
    lag = _gauge("host_lag_seconds", "The host's replication delay, where it is known.", _HOST_LABELS)
    columns = ("installation__namespace", "installation__name", "stateful_set", "health", "in_traffic", "lag")
    for *labels, its_health, in_traffic, its_lag in Host.objects.values_list(*columns):
        traffic.add_metric(labels, in_traffic)
        if its_health:
            health.add_metric([*labels, its_health], 1)
        if its_lag is not None:
            lag.add_metric(labels, its_lag)
    yield from (health, traffic, lag)
