"""What Kubernetes has reported about objects. Nothing here is masked."""

import re
from collections.abc import Sequence
from datetime import datetime

from project.common.trees import Tree, at
from project.kube.client import KubeClient, resource_path
from releases_app.helm import live

MAX_EVENTS = 100


def events_of(client: KubeClient, objects: Sequence[Tree]) -> list[Tree]:
    """Newest first. An object without a uid, such as one that is gone, gets the events of any by that name."""
    found = (event for events in live.in_parallel(lambda obj: _read(client, obj), objects) for event in events)
    return sorted(map(_summary, found), key=lambda event: event["last_seen"], reverse=True)[:MAX_EVENTS]


def _read(client: KubeClient, obj: Tree) -> list[Tree]:
    metadata = obj["metadata"]
    fields = {"uid": metadata["uid"]} if "uid" in metadata else {"kind": obj["kind"], "name": metadata["name"]}
    selector = ",".join(f"involvedObject.{field}={_escaped(value)}" for field, value in fields.items())
    # Those about an object that has no namespace are kept in `default`.
    path = resource_path("v1", "events", metadata.get("namespace") or "default")
    return client.items(path, {"fieldSelector": selector})


def _escaped(value: str) -> str:
    return re.sub(r"[\\,=]", r"\\\g<0>", value)


def _summary(event: Tree) -> Tree:
    """The older and the newer events API fill in different fields."""
    seen = at(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return {
        "kind": at(event, "involvedObject", "kind") or "",
        "name": at(event, "involvedObject", "name") or "",
        "type": event.get("type") or "Normal",
        "reason": event.get("reason") or "",
        "message": event.get("message") or "",
        "count": at(event, "series", "count") or event.get("count") or 1,
        "last_seen": datetime.fromisoformat(seen or event["metadata"]["creationTimestamp"]),
    }
