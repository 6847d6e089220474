"""Which hosts of an installation have metrics, and under which labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from project.clusters import observing
from project.common.masking import Masker
from project.common.trees import Tree, at, mapping_at
from project.kube.client import KubeClient
from project.kube.status_fields import is_going
from project.storage.transactions import storable
from releases_app.installations.desired.manifest.model import LAST_APPLIED
from releases_app.installations.observed import membership, servers
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import STATEFUL_SET, is_ready
from releases_app.installations.plan.goal import Goal

# A label is repeated in each of a host's series, and some tools keep whole documents in annotations.
MAX_LABEL_LENGTH = 256
_NOT_IN_A_LABEL = re.compile(r"[^a-zA-Z0-9_]|^(?=[0-9])")


@dataclass(frozen=True)
class Target:
    labels: Mapping[str, str]
    client: KubeClient
    pod: Tree | None
    password: str
    is_direct: bool
    masker: Masker


def of(seen: Live, goal: Goal | None, masker: Masker) -> dict[str, Target]:
    """By StatefulSet. A host that is not meant to be up, or not yet, must not raise the alert for one that is down."""
    if not servers.has_sql() or (observing.is_on() and not seen.ledger.password):
        return {}
    hosts = goal.hosts if goal else {}
    is_meant_to_run = not (is_going(seen.resource) or (goal and goal.installation.is_stopped))
    domain = next((host.fqdn.partition(".")[2] for host in hosts.values()), f"{seen.namespace}.svc.cluster.local")
    if goal:
        described = {**goal.installation.labels, **goal.installation.annotations}
    else:
        described = mapping_at(seen.resource, "metadata", "labels") | mapping_at(
            seen.resource, "metadata", "annotations"
        )
    shared = {**labels_from(described, masker), "chi": seen.name, "namespace": seen.namespace}
    masker.learn_secrets([seen.ledger.password])
    found, login = {}, (seen.ledger.password, servers.is_direct())
    for name in hosts.keys() | seen.objects[STATEFUL_SET].keys():
        pod, live = seen.pod(name), seen.get(STATEFUL_SET, name)
        is_expected = is_meant_to_run and (name in hosts or not goal) and membership.record_of(seen, name).has_joined
        if is_expected or is_ready(pod):
            hostname = hosts[name].fqdn if name in hosts else f"{at(live, 'spec', 'serviceName')}.{domain}"
            found[name] = Target({**shared, "hostname": hostname}, seen.client, pod, *login, masker)
    return found


def labels_from(described: Mapping[str, str], masker: Masker) -> dict[str, str]:
    """An installation's labels and annotations, as Prometheus can spell them and as a viewer may see them."""
    short = {key: text for key, text in described.items() if key != LAST_APPLIED and len(text) <= MAX_LABEL_LENGTH}
    return {_NOT_IN_A_LABEL.sub("_", key): storable(text) for key, text in sorted(masker.values(short).items())}
