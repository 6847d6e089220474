"""Brings the shared configuration to the servers, and tells when they have loaded it."""

import time

from project.common.errors import Unavailable
from project.common.trees import at, digest
from releases_app.hosts.clickhouse.server import SqlFailed
from releases_app.hosts.rollout import membership, scene, servers
from releases_app.hosts.rollout.scene import CONFIG_MAP, Scene
from releases_app.hosts.rollout.wanted import Wanted
from releases_app.hosts.rollout.writing import Writer

# A kubelet refreshes a pod's files about once a minute, but at once when the pod changes.
NUDGE = "quarterdeck.io/refresh"
NUDGE_SECONDS = 2


def write(wanted: Wanted, writer: Writer) -> str:
    """Returns the marker of what was written."""
    shared = wanted.config_now(writer.seen)
    for config_map in wanted.config_maps(shared):
        if not writer.put(config_map):
            raise Unavailable(f"The ConfigMap {scene.name_of(config_map)} is being deleted.")
    return shared.marker


def is_written(wanted: Wanted, seen: Scene) -> bool:
    config_maps = wanted.config_maps(wanted.config_now(seen))
    return all(at(seen.get(CONFIG_MAP, scene.name_of(each)), "data") == each.get("data") for each in config_maps)


def spread(wanted: Wanted, writer: Writer, loaded: dict[str, str]) -> dict[str, str]:
    """Why each running server has not loaded it yet. `loaded` keeps what is known from one call to the next."""
    marker, seen = write(wanted, writer), writer.seen
    running = [name for name in wanted.hosts if servers.has_sql() and scene.is_ready(seen.pod(name))]
    # A server also has to drop its DNS cache again once a restarted host is back.
    state = digest(marker, running)
    unknown = [name for name in running if loaded.get(name) != state]
    all_resolve = all(name in running for name in wanted.hosts if membership.is_member(seen, name))

    def load(name: str) -> str:
        if reason := _reload(seen, name, marker, all_resolve):
            nudge(writer, name)
        return reason

    reasons = dict(zip(unknown, servers.side_by_side(load, unknown), strict=True))
    loaded.update({name: state for name, reason in reasons.items() if not reason})
    return {name: reason for name, reason in reasons.items() if reason}


def nudge(writer: Writer, stateful_set: str) -> None:
    moment = str(int(time.time()) // NUDGE_SECONDS)
    if (pod := writer.seen.pod(stateful_set)) and pod["metadata"].get("annotations", {}).get(NUDGE) != moment:
        writer.mark(pod, {"annotations": {NUDGE: moment}})


def _reload(seen: Scene, stateful_set: str, marker: str, all_resolve: bool) -> str:
    if not (server := servers.of(seen, stateful_set)):
        return ""
    try:
        server.refresh(all_resolve=all_resolve)
        return "" if server.vitals().marker == marker else "Its files have not been refreshed yet."
    except SqlFailed as failure:
        return str(failure)
