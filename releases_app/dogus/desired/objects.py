"""What runs a dogu. Names and selectors are those of k8s-dogu-operator, so that its dogus can be taken over."""

from dataclasses import dataclass, field
from fractions import Fraction

from project.common import quantities
from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at, merge
from releases_app.dogus.desired import pod, routes
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.ecosystem import RECORD_PREFIX, Ecosystem

NAME_LABEL, VERSION_LABEL = "dogu.name", "dogu.version"
CHANGE = "quarterdeck.io/change"  # tells the new pod from the old one, even if both have the same version
PLATFORM_PULL_SECRET = "ces-container-registries"
DEFAULT_VOLUME_SIZE = "2Gi"


@dataclass(frozen=True)
class ImageFacts:
    """What running the image takes, beyond what the descriptor says."""

    ports: tuple[tuple[int, str], ...] = ()  # such as (389, "TCP")
    pull_secrets: tuple[str, ...] = (PLATFORM_PULL_SECRET,)
    limits: Tree = field(default_factory=dict)  # the container's `resources`
    note: str = ""  # why the ports are not the image's own
    web_routes: str = ""  # as the Service's annotation has them


def desired(
    resource: Tree,
    descriptor: Descriptor,
    image: ImageFacts,
    claim: Tree | None = None,
    platform: Ecosystem | None = None,
) -> list[Tree]:
    """In the order to apply them. `claim` is the PersistentVolumeClaim that is there, which never shrinks."""
    descriptor.require_supported()
    return [
        *([_claim(resource, claim)] if pod.keeps_data(descriptor) else []),
        *([_service(resource, descriptor, image)] if image.ports else []),
        _deployment(resource, descriptor, image, platform or Ecosystem()),
    ]


def marked(deployment: Tree, version: str, change: str) -> Tree:
    """As it is applied. `doguctl` reads `current` in the mounted record. A pod must find its own version there."""
    deployment = merge(deployment, {"spec": {"template": {"metadata": {"annotations": {CHANGE: change}}}}})
    for volume in mappings_at(deployment, "spec", "template", "spec", "volumes"):
        if at(volume, "configMap", "name") == RECORD_PREFIX + deployment["metadata"]["name"]:
            items = {version: version, f"{version}.name": "current"}
            volume["configMap"]["items"] = [{"key": key, "path": path} for key, path in items.items()]
    return deployment


def labels(resource: Tree) -> dict[str, str]:
    return {"app": "ces", NAME_LABEL: resource["metadata"]["name"]}


def owners(resource: Tree) -> list[Tree]:
    """The `ownerReferences` of what goes with the Dogu. One that is only planned has no uid yet."""
    identity = {key: resource["metadata"].get(key) for key in ("name", "uid")}
    reference = {"apiVersion": resource["apiVersion"], "kind": "Dogu", **identity, "controller": True}
    return [{**reference, "blockOwnerDeletion": True}] if identity["uid"] else []


def volume_size(resource: Tree, claim: Tree | None = None) -> str:
    """What the resource asks for, or what the claim has if that is more."""
    asked = DEFAULT_VOLUME_SIZE
    for key in ("dataVolumeSize", "minDataVolumeSize"):  # Go clients write an unset one as "0"
        text = str(at(resource, "spec", "resources", key) or "").strip()
        if text and size_in_bytes(text, f"spec.resources.{key}"):
            asked = text
    present = str(at(claim, "spec", "resources", "requests", "storage") or 0)
    return max(present, asked, key=size_in_bytes)


def size_in_bytes(quantity: str, what: str = "The size") -> Fraction:
    if (size := quantities.parse(quantity)) is None or size < 0:
        raise Invalid(f"{what} must be a quantity such as 2Gi or 500M, not {quantity[:80]!r}.")
    return size


def made_for(resource: Tree, api_version: str, kind: str, spec: Tree, *, is_owned: bool = True) -> Tree:
    metadata = {key: resource["metadata"][key] for key in ("name", "namespace")}
    metadata["labels"] = labels(resource)
    if is_owned and owners(resource):
        metadata["ownerReferences"] = owners(resource)
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _claim(resource: Tree, live: Tree | None) -> Tree:
    """It has no owner, so that the data outlives the Dogu. All but its size is fixed once it exists."""
    fixed = mapping_at(live, "spec") or mapping_at(resource, "spec", "resources")
    spec = {
        "accessModes": fixed.get("accessModes") or ["ReadWriteOnce"],
        "resources": {"requests": {"storage": volume_size(resource, live)}},
        **({"storageClassName": name} if (name := fixed.get("storageClassName")) is not None else {}),
    }
    return made_for(resource, "v1", "PersistentVolumeClaim", spec, is_owned=False)


def _service(resource: Tree, descriptor: Descriptor, image: ImageFacts) -> Tree:
    ports: dict[str, Tree] = {}
    for port, protocol in sorted(set(image.ports), key=lambda each: (each[0], each[1] != "TCP", each[1])):
        name = f"{port}-{protocol.lower()}" if str(port) in ports else str(port)
        ports[name] = {"name": name, "port": port, "protocol": protocol, "targetPort": port}
    selector = {NAME_LABEL: resource["metadata"]["name"]}
    spec = {"type": "ClusterIP", "selector": selector, "ports": [*ports.values()]}
    annotations = {routes.WEB: image.web_routes or None, routes.PORTS: routes.exposed_ports(descriptor) or None}
    return merge(made_for(resource, "v1", "Service", spec), {"metadata": {"annotations": annotations}})


def _deployment(resource: Tree, descriptor: Descriptor, image: ImageFacts, platform: Ecosystem) -> Tree:
    zone = {"annotations": {pod.TIME_ZONE: platform.time_zone}} if platform.time_zone else {}
    spec = {
        "replicas": 0 if at(resource, "spec", "stopped") else 1,
        "selector": {"matchLabels": {NAME_LABEL: resource["metadata"]["name"]}},
        "strategy": {"type": "Recreate"},
        "progressDeadlineSeconds": pod.STARTUP_SECONDS,
        "template": {
            "metadata": {"labels": {**labels(resource), VERSION_LABEL: descriptor.version}, **zone},
            "spec": pod.spec(resource, descriptor, image.pull_secrets, image.limits, platform),
        },
    }
    return made_for(resource, "apps/v1", "Deployment", spec)
