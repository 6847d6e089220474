"""The files that every installation gets. Their names sort before the generated ones, so a manifest overrides them."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from releases_app.installations.desired.config.xml_files import Files, branch, document, leaf, leaves
from releases_app.installations.desired.manifest.model import Host, Installation

Version = tuple[int, int]

OPERATOR = "clickhouse_operator"
CURRENT: Version = (9999, 0)
CLUSTER_SECRETS_SINCE: Version = (20, 10)
SECRETS_SINCE: Version = (23, 5)

# Ours, and those that the Altinity operator has shipped.
FIXED_NAME = re.compile(
    r"0\d-(clickhouse-(0\d-)?(listen|logger|(query|part|trace|text|metric|asynchronous_metric)_?log"
    r"|operator-(profile|user)|default-profile|user)|database-ordinary)\.xml"
)

_OLDEST_NUMBERED = 18
_LOGGER = {
    "level": "debug",
    "log": "/var/log/clickhouse-server/clickhouse-server.log",
    "errorlog": "/var/log/clickhouse-server/clickhouse-server.err.log",
    "size": "1000M",
    "count": 10,
    "console": 1,
}
# The Altinity operator's, to the letter: on another definition the server sets the table aside and begins a new one.
_LOG_ENGINE = "Engine = MergeTree PARTITION BY event_date ORDER BY event_time TTL event_date + interval 30 day"
_DEFAULT_PROFILE = {
    "connect_timeout_with_failover_ms": 1000,
    "distributed_aggregation_memory_efficient": 1,
    "do_not_merge_across_partitions_select_final": 1,
    "load_balancing": "nearest_hostname",
    "log_queries": 1,
    "os_thread_priority": 2,
    "parallel_view_processing": 1,
    "prefer_localhost_replica": 0,
}
_OPERATOR_PROFILE = {
    "http_connection_timeout": 10,
    "log_queries": 0,
    "max_concurrent_queries_for_all_users": 0,
    "os_thread_priority": 0,
}
# A server does not start with a profile setting that it does not know.
_KNOWN_SINCE = {
    "do_not_merge_across_partitions_select_final": (21, 1),
    "max_concurrent_queries_for_all_users": (21, 1),
    "os_thread_priority": (20, 1),
}


def oldest_version(installation: Installation) -> Version:
    """All hosts read the shared files, so the oldest decides what they may hold."""
    return min(map(_version, installation.hosts), default=CURRENT)


def common() -> Files:
    listening = [leaf("listen_host", "::"), leaf("listen_host", "0.0.0.0"), leaf("listen_try", 1)]
    return {
        "01-clickhouse-01-listen.xml": document(*listening),
        "01-clickhouse-02-logger.xml": document(branch("logger", *leaves(_LOGGER))),
        "01-clickhouse-03-query_log.xml": document(_log("query_log"), Element("query_thread_log", remove="1")),
        "01-clickhouse-04-part_log.xml": document(_log("part_log")),
        "01-clickhouse-05-trace_log.xml": document(_log("trace_log")),
    }


def users(version: Version) -> Files:
    def profiles(name: str, settings: Mapping[str, object]) -> Element:
        known = {key: value for key, value in settings.items() if version >= _KNOWN_SINCE.get(key, (0, 0))}
        return branch("profiles", branch(name, *leaves(known)))

    unlimited = branch("quotas", branch(OPERATOR, branch("interval", leaf("duration", 3600))))
    return {
        "01-clickhouse-operator-profile.xml": document(profiles(OPERATOR, _OPERATOR_PROFILE), unlimited),
        "02-clickhouse-default-profile.xml": document(profiles("default", _DEFAULT_PROFILE)),
    }


def settings(version: Version) -> dict[str, str]:
    """A new replica's schema is copied from `SHOW CREATE`, which would otherwise hide a table's credentials."""
    return {"display_secrets_in_show_and_select": "1"} if version >= SECRETS_SINCE else {}


def _log(table: str) -> Element:
    values = {"database": "system", "table": table, "engine": _LOG_ENGINE, "flush_interval_milliseconds": 7500}
    element = branch(table, *leaves(values))
    element.set("replace", "1")
    return element


def _version(host: Host) -> Version:
    tag = host.image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.match(r"v?([0-9]{2})(?:\.([0-9]{1,2}))?(?:$|[.-])", tag)
    if not found or int(found[1]) < _OLDEST_NUMBERED:
        return CURRENT
    return int(found[1]), int(found[2] or 12)
