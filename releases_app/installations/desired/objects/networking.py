"""The Services of an installation, its clusters, shards and hosts."""

import copy
from collections.abc import Mapping

from project.common.trees import Tree
from releases_app.installations.desired.manifest.model import Host, Installation, ServiceTemplate
from releases_app.installations.desired.objects import labels, pods

_HEADLESS = {"type": "ClusterIP", "clusterIP": "None"}
_CLIENT_PORTS = {"http": 8123, "tcp": 9000}


def host_service(installation: Installation, host: Host) -> Tree:
    ports = [_port(name, host.ports[name], host.ports[name]) for name in pods.PORT_ORDER if name in host.ports]
    default = {**_HEADLESS, "publishNotReadyAddresses": True, "ports": ports}
    return _service(installation, host.service, "host", host.macros, labels.of_host(installation, host), default)


def services(installation: Installation) -> list[Tree]:
    """Those that clients use, which reach only pods labelled `ready`."""
    default = {**_HEADLESS, "ports": [_port(name, number, name) for name, number in _CLIENT_PORTS.items()]}

    def service(template: ServiceTemplate, level: str, macros: Mapping[str, str], **narrower: str) -> Tree:
        scope = labels.selector(installation.namespace, installation.name, **narrower)
        return _service(installation, template, level, macros, scope, default)

    result = [
        service(each, "chi", installation.macros) for each in installation.services if not installation.is_stopped
    ]
    for cluster in installation.clusters:
        if cluster.service:
            result.append(service(cluster.service, "cluster", cluster.macros, cluster=cluster.name))
        for shard in cluster.shards:
            if shard.service:
                result.append(service(shard.service, "shard", shard.macros, cluster=cluster.name, shard=shard.name))
    return result


def _service(
    installation: Installation,
    template: ServiceTemplate,
    level: str,
    macros: Mapping[str, str],
    scope: labels.Labels,
    default: Tree,
) -> Tree:
    spec = copy.deepcopy(template.spec or default)
    spec["selector"] = spec.get("selector", {}) | scope | ({} if level == "host" else labels.keyed(ready="yes"))
    own = scope | labels.keyed(Service=level)
    metadata = labels.metadata(installation, template.service, macros, own, template=template.metadata)
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def _port(name: str, number: int, target: int | str) -> Tree:
    return {"name": name, "protocol": "TCP", "port": number, "targetPort": target}
