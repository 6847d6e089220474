"""Kubernetes Events, so that `kubectl describe` and `kubectl events` tell what Quarterdeck did."""

import logging

from project.common.errors import Problem
from project.common.masking import boundary
from project.kube.client import KubeClient, Object, resource_path
from project.kube.status_fields import timestamp

log = logging.getLogger(__name__)

MAX_MESSAGE = 1000


def emit(client: KubeClient, about: Object, reason: str, message: str, *, warning: bool = False) -> None:
    """`about` is an object reference. An Event only informs, so failing to write one fails nothing."""
    now = timestamp()
    event = {
        "metadata": {"generateName": f"{about['name'][:200]}-"},
        "involvedObject": about,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": boundary.hide(message)[:MAX_MESSAGE],
        "source": {"component": "quarterdeck"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        client.create(resource_path("v1", "events", about["namespace"]), event)
    except Problem as problem:
        log.warning("The event %s about %s was not written. %s", reason, about["name"], problem)
