"""Reaching a cluster by its name.

The kubeconfig's context is remembered at first use. Otherwise a `kubectl config use-context` in another terminal would
send the next Helm run to another cluster than the one on the screen.
"""

import json
import os
import time

from django.conf import settings

from project.clusters.models import DEFAULT, Cluster
from project.common.errors import NotFound
from project.kube import credentials
from project.kube.client import KubeClient

# Clients are rebuilt this often, so that renewed credentials are picked up.
CLIENT_LIFETIME_SECONDS = 60

_clients: dict[tuple[str | None, str], tuple[float, KubeClient]] = {}
os.register_at_fork(after_in_child=_clients.clear)


def get(name: str) -> Cluster:
    if name != DEFAULT:
        raise NotFound(f"There is no cluster named {name!r}.")
    return Cluster.objects.get_or_create(name=name)[0]


def context(name: str) -> str:
    """The kubeconfig context; empty for the pod's own service account."""
    cluster = get(name)
    if not cluster.context and (current := credentials.current_context(settings.KUBECONFIG)):
        Cluster.objects.filter(name=name, context="").update(context=current)
        cluster.refresh_from_db()
    return cluster.context


def client(name: str, *, fresh: bool = False) -> KubeClient:
    key = (settings.KUBECONFIG, context(name))
    cached = _clients.get(key)
    if fresh or not cached or time.monotonic() - cached[0] > CLIENT_LIFETIME_SECONDS:
        cached = _clients[key] = (time.monotonic(), KubeClient(*key, read_only=settings.OBSERVE))
    return cached[1]


def child_environment(name: str) -> dict[str, str]:
    """What points Helm, and kubectl in a hook, at this cluster."""
    pinned = context(name)
    if not pinned:
        return {}
    files = credentials.location(settings.KUBECONFIG)
    if credentials.current_context(settings.KUBECONFIG) != pinned:
        # Of several kubeconfig files, the first to name a context wins.
        choice = settings.DATA_DIR / f"context-{name}.kubeconfig"
        draft = choice.with_suffix(f".{os.getpid()}-{time.monotonic_ns()}")
        draft.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": pinned}))
        files = f"{draft.replace(choice)}{os.pathsep}{files}"
    return {"KUBECONFIG": files, "HELM_KUBECONTEXT": pinned}
