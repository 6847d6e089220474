"""What has to hold before a host may go down. Each returns what is missing, or nothing."""

from collections.abc import Sequence

from releases_app.installations.clickhouse.server import Server
from releases_app.installations.observed import membership, servers
from releases_app.installations.observed.live import Live


def serving(seen: Live, hosts: Sequence[str]) -> list[str]:
    return [name for name in hosts if seen.is_serving(name) and membership.may_serve(seen, name)]


def sibling_serves(seen: Live, siblings: Sequence[str], max_lag: int) -> str:
    reasons = []
    for name in serving(seen, siblings):
        if not (behind := caught_up(seen, name, max_lag)):
            return ""
        reasons.append(f"{name}: {behind}")
    return f"No other replica of its shard serves. {' '.join(reasons[:3])}".strip()


def may_restart(seen: Live, host: str, siblings: Sequence[str], max_lag: int) -> str:
    """A host that is no better off than its siblings may go, or a wrong ZooKeeper address could never be put right."""
    missing = sibling_serves(seen, siblings, max_lag)
    return "" if missing and serving(seen, siblings) and caught_up(seen, host, max_lag) else missing


def caught_up(seen: Live, host: str, max_lag: int) -> str:
    return servers.ask(seen, host, lambda server: server.is_caught_up(max_lag))


def idle(seen: Live, host: str) -> str:
    return servers.ask(
        seen, host, lambda server: f"Queries that still run: {n}." if (n := server.running_queries()) else ""
    )


def handed_over(seen: Live, host: str) -> str:
    """For a host whose disk is about to go."""
    return servers.ask(seen, host, Server.has_handed_over)
