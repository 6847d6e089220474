"""What has to hold before a host may go down. Each returns what is missing, or nothing."""

from collections.abc import Sequence

from releases_app.hosts.clickhouse.server import SqlFailed
from releases_app.hosts.rollout import membership, servers
from releases_app.hosts.rollout.scene import Scene


def serving(seen: Scene, hosts: Sequence[str]) -> list[str]:
    return [name for name in hosts if seen.is_serving(name) and membership.may_serve(seen, name)]


def sibling_serves(seen: Scene, siblings: Sequence[str], max_lag: int) -> str:
    reasons = []
    for name in serving(seen, siblings):
        if not (behind := caught_up(seen, name, max_lag)):
            return ""
        reasons.append(f"{name}: {behind}")
    return f"No other replica of its shard serves. {' '.join(reasons[:3])}".strip()


def may_restart(seen: Scene, host: str, siblings: Sequence[str], max_lag: int) -> str:
    """A host that is no better off than its siblings may go, or a wrong ZooKeeper address could never be put right."""
    missing = sibling_serves(seen, siblings, max_lag)
    return "" if missing and serving(seen, siblings) and caught_up(seen, host, max_lag) else missing


def caught_up(seen: Scene, host: str, max_lag: int) -> str:
    try:
        return server.is_caught_up(max_lag) if (server := servers.of(seen, host)) else ""
    except SqlFailed as failure:
        return str(failure)


def idle(seen: Scene, host: str) -> str:
    try:
        running = server.running_queries() if (server := servers.of(seen, host)) else 0
    except SqlFailed as failure:
        return str(failure)
    return f"Queries that still run: {running}." if running else ""


def handed_over(seen: Scene, host: str) -> str:
    """For a host whose disk is about to go."""
    try:
        return server.has_handed_over() if (server := servers.of(seen, host)) else ""
    except SqlFailed as failure:
        return str(failure)
