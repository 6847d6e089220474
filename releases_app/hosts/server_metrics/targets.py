"""Which hosts of an installation have metrics, and under which labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from django.conf import settings

from project.common.masking import Masker
from project.common.trees import Tree, at, mapping_at
from project.kube.client import KubeClient
from project.storage.transactions import storable
from releases_app.hosts.manifest.model import LAST_APPLIED
from releases_app.hosts.rollout import membership, scene, servers
from releases_app.hosts.rollout.scene import STATEFUL_SET
from releases_app.hosts.situation import Situation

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


def of(now: Situation, masker: Masker) -> dict[str, Target]:
    """By StatefulSet. A host that is not meant to be up, or not yet, must not raise the alert for one that is down."""
    seen, aim = now.seen, now.in_force or now.asked
    if not servers.has_sql() or (settings.OBSERVE and not seen.ledger.password):
        return {}
    wanted = aim.hosts if aim else {}
    is_meant_to_run = not (scene.is_going(now.resource) or (aim and aim.installation.is_stopped))
    domain = next((host.fqdn.partition(".")[2] for host in wanted.values()), f"{seen.namespace}.svc.cluster.local")
    if aim:
        described = {**aim.installation.labels, **aim.installation.annotations}
    else:
        described = mapping_at(now.resource, "metadata", "labels") | mapping_at(now.resource, "metadata", "annotations")
    shared = {**labels_from(described, masker), "chi": seen.name, "namespace": seen.namespace}
    masker.learn_secrets([seen.ledger.password])
    found, login = {}, (seen.ledger.password, servers.is_direct())
    for name in wanted.keys() | seen.objects[STATEFUL_SET].keys():
        pod, live = seen.pod(name), seen.get(STATEFUL_SET, name)
        is_expected = is_meant_to_run and (name in wanted or not aim) and membership.record_of(seen, name).has_joined
        if is_expected or scene.is_ready(pod):
            hostname = wanted[name].fqdn if name in wanted else f"{at(live, 'spec', 'serviceName')}.{domain}"
            found[name] = Target({**shared, "hostname": hostname}, seen.client, pod, *login, masker)
    return found


def labels_from(described: Mapping[str, str], masker: Masker) -> dict[str, str]:
    """An installation's labels and annotations, as Prometheus can spell them and as a viewer may see them."""
    short = {key: text for key, text in described.items() if key != LAST_APPLIED and len(text) <= MAX_LABEL_LENGTH}
    return {_NOT_IN_A_LABEL.sub("_", key): storable(text) for key, text in sorted(masker.values(short).items())}
