"""Brings the shared configuration to the servers, and tells when they have loaded it."""

import time

from project.common.errors import Unavailable
from project.common.trees import at, digest
from releases_app.installations.clickhouse.server import Server
from releases_app.installations.observed import membership, servers
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import CONFIG_MAP, is_ready, name_of
from releases_app.installations.operations.writer import Writer
from releases_app.installations.plan.goal import Goal

# A kubelet refreshes a pod's files about once a minute, but at once when the pod changes.
NUDGE = "quarterdeck.io/refresh"
NUDGE_SECONDS = 2


def write(goal: Goal, writer: Writer) -> str:
    """Returns the marker of what was written."""
    shared = goal.config_now(writer.seen)
    for config_map in goal.config_maps(shared):
        if not writer.put(config_map):
            raise Unavailable(f"The ConfigMap {name_of(config_map)} is being deleted.")
    return shared.marker


def is_written(goal: Goal, seen: Live) -> bool:
    config_maps = goal.config_maps(goal.config_now(seen))
    return all(at(seen.get(CONFIG_MAP, name_of(each)), "data") == each.get("data") for each in config_maps)


def spread(goal: Goal, writer: Writer, loaded: dict[str, str]) -> dict[str, str]:
    """Why each running server has not loaded it yet. `loaded` keeps what is known from one call to the next."""
    marker, seen = write(goal, writer), writer.seen
    running = [name for name in goal.hosts if servers.has_sql() and is_ready(seen.pod(name))]
    # A server also has to drop its DNS cache again once a restarted host is back.
    state = digest(marker, running)
    unknown = [name for name in running if loaded.get(name) != state]
    all_resolve = all(name in running for name in goal.hosts if membership.is_member(seen, name))

    def reload(server: Server) -> str:
        server.refresh(all_resolve=all_resolve)
        return "" if server.vitals().marker == marker else "Its files have not been refreshed yet."

    def load(name: str) -> str:
        if reason := servers.ask(seen, name, reload):
            nudge(writer, name)
        return reason

    reasons = dict(zip(unknown, servers.side_by_side(load, unknown), strict=True))
    loaded.update({name: state for name, reason in reasons.items() if not reason})
    return {name: reason for name, reason in reasons.items() if reason}


def nudge(writer: Writer, stateful_set: str) -> None:
    moment = str(int(time.time()) // NUDGE_SECONDS)
    if (pod := writer.seen.pod(stateful_set)) and pod["metadata"].get("annotations", {}).get(NUDGE) != moment:
        writer.mark(pod, {"annotations": {NUDGE: moment}})
