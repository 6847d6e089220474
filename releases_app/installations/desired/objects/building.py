"""Every object of an installation, complete but for the `object-version` label."""

import base64
import secrets
from collections.abc import Mapping

from project.common.trees import Tree, at, mapping_at
from releases_app.installations.desired.config import cautions
from releases_app.installations.desired.manifest.macros import expand
from releases_app.installations.desired.manifest.model import Cluster, Host, Installation, SecretKey
from releases_app.installations.desired.objects import labels, placement, pods, storage, volume_check


def stateful_set(installation: Installation, host: Host, live: Tree | None = None) -> Tree:
    """`live` gives what the manifest does not decide, so that the running pod need not be replaced."""
    live = live or {}
    selector = labels.of_host(installation, host)
    pod, mounted_claims = pods.build(installation, host, mapping_at(live, "spec", "template"))
    lacks_partition = bool(live) and not at(live, "spec", "updateStrategy", "rollingUpdate")  # until its pod changes
    spec: Tree = {
        "replicas": 0 if installation.is_stopped else 1,
        "serviceName": host.service.service,
        "selector": {"matchLabels": selector},
        "podManagementPolicy": "OrderedReady",
        "updateStrategy": {"type": "RollingUpdate"} if lacks_partition else update_strategy(),
        "revisionHistoryLimit": 0,
        "template": pod,
    }
    if left_to_kubernetes := [claim for claim in mounted_claims if not claim.is_ours_to_create]:
        spec["volumeClaimTemplates"] = [
            storage.claim_template(installation, host, claim, live) for claim in left_to_kubernetes
        ]
    metadata = labels.metadata(installation, host.stateful_set, host.macros, pods.carried_labels(host, live) | selector)
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec}


def with_additions(installation: Installation, host: Host, built: Tree, running: Tree | None) -> Tree:
    """What the Altinity operator's pods lack. It is not worth a restart, so a `running` pod keeps only what it has."""
    pod, has = dict(built["spec"]["template"]), mapping_at(running, "metadata", "labels")
    indexes = {key: value for key, value in placement.index_labels(host).items() if not running or key in has}
    pod["metadata"] = pod["metadata"] | {"labels": indexes | pod["metadata"]["labels"]}
    if (not running or volume_check.is_in(running)) and (check := volume_check.container(installation, host, pod)):
        # Last, since another init container may restore the data.
        pod["spec"] = pod["spec"] | {"initContainers": [*pod["spec"].get("initContainers", []), check]}
    return built | {"spec": built["spec"] | {"template": pod}}


def update_strategy() -> Tree:
    """Without a partition, Kubernetes makes the next pod from the old template whenever its own status lags."""
    return {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}


def host_config_map(
    installation: Installation, host: Host, files: Mapping[str, str], owner: Tree | None = None
) -> Tree:
    """`owner` takes the installation's place, since Kubernetes deletes an object only once all its owners are gone."""
    own = labels.of_host(installation, host) | labels.keyed(ConfigMap="Host")
    metadata = labels.metadata(installation, host.config_map, host.macros, own)
    if owner:
        named = {field: owner["metadata"][field] for field in ("name", "uid")}
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": owner["kind"], **named, "controller": True}]
    return _config_map(metadata, files)


def shared_config_maps(installation: Installation, common: Mapping[str, str], users: Mapping[str, str]) -> list[Tree]:
    common_name, users_name = pods.shared_config_map_names(installation)
    return [
        _config_map(_shared_metadata(installation, common_name, "ChiCommon"), common),
        _config_map(_shared_metadata(installation, users_name, "ChiCommonUsers"), users),
    ]


def state_metadata(installation: Installation) -> Tree:
    return _shared_metadata(installation, f"chi-storage-{installation.name}", "ChiStorage")


def budgets(installation: Installation) -> list[Tree]:
    return [
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": _cluster_metadata(installation, cluster, expand("chi-{chi}-{cluster}", cluster.macros)),
            "spec": {
                "maxUnavailable": cluster.max_unavailable,
                "selector": {"matchLabels": _cluster_selector(installation, cluster)},
            },
        }
        for cluster in installation.clusters
        if cluster.max_unavailable is not None
    ]


def cluster_secrets(installation: Installation) -> list[Tree]:
    """With new random values on each call."""
    return [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": _cluster_metadata(installation, cluster, cluster.secret.name),
            "type": "Opaque",
            "data": {cluster.secret.key: base64.b64encode(secrets.token_hex(16).encode()).decode()},
        }
        for cluster in installation.clusters
        if cluster.has_auto_secret and isinstance(cluster.secret, SecretKey)
    ]


def warnings(installation: Installation) -> list[str]:
    """About objects and configuration; those about the manifest's fields are in `installation.warnings`."""
    return list(dict.fromkeys([*storage.warnings(installation), *cautions.about(installation)]))


def _config_map(metadata: Tree, files: Mapping[str, str]) -> Tree:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": dict(files)}


def _shared_metadata(installation: Installation, name: str, role: str) -> Tree:
    own = labels.selector(installation.namespace, installation.name, ConfigMap=role)
    return labels.metadata(installation, name, installation.macros, own)


def _cluster_selector(installation: Installation, cluster: Cluster) -> labels.Labels:
    return labels.selector(installation.namespace, installation.name, cluster=cluster.name)


def _cluster_metadata(installation: Installation, cluster: Cluster, name: str) -> Tree:
    return labels.metadata(installation, name, cluster.macros, _cluster_selector(installation, cluster))
