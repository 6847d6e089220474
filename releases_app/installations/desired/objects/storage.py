"""A host's claims, and where its data lies."""

import copy
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath

from project.common.trees import Tree, mapping_at, mappings_at
from releases_app.installations.desired.manifest.model import ClaimTemplate, Host, Installation, main_container
from releases_app.installations.desired.manifest.shape import MAX_HOSTS
from releases_app.installations.desired.objects import labels, pods

_KIND = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
_GONE_WITH_THE_POD = {"emptyDir", "ephemeral", "csi", "configMap", "secret", "projected", "downwardAPI", "image"}


def claims(installation: Installation, host: Host) -> list[Tree]:
    """They have no owner, so that deleting the installation's resource cannot take a retained one along."""
    return [_claim(installation, host, claim) for claim in _mounts(installation, host)[0]]


def claim_template(installation: Installation, host: Host, claim: ClaimTemplate, live: Tree) -> Tree:
    """An entry of `volumeClaimTemplates`. A live one keeps its labels, which Kubernetes would refuse to change."""
    marks = labels.marks(installation, host.macros, own=labels.of_host(installation, host))
    for each in mappings_at(live, "spec", "volumeClaimTemplates"):
        if (found := mapping_at(each, "metadata")).get("name") == claim.name:
            marks = {name: dict(found[name]) for name in ("labels", "annotations") if found.get(name)}
    return {**_KIND, "metadata": {"name": claim.name, **marks}, "spec": _spec(claim)}


def data_folder(installation: Installation, host: Host) -> PurePosixPath:
    moved = installation.settings.get("path", host.settings.get("path"))
    return PurePosixPath(moved if isinstance(moved, str) else pods.DATA_FOLDER)


def data_claim(installation: Installation, host: Host) -> str:
    return str(mapping_at(_mounts(installation, host)[1], "persistentVolumeClaim").get("claimName", ""))


def is_durable(installation: Installation, host: Host) -> bool:
    sources = {name for name, source in _mounts(installation, host)[1].items() if isinstance(source, dict)}
    return bool(sources - _GONE_WITH_THE_POD)


def warnings(installation: Installation) -> Iterator[str]:
    if exposed := [host.stateful_set for host in installation.hosts if not is_durable(installation, host)]:
        which = ", ".join(exposed[:3]) + (f" and {len(exposed) - 3} more" if exposed[3:] else "")
        yield (
            f"spec.defaults.templates.dataVolumeClaimTemplate: there is no durable storage for {which}. "
            "Such a host loses its data whenever its pod is replaced."
        )
    for host in installation.hosts:
        listed = {volume.get("name") for volume in mappings_at(host.pod_template, "spec", "volumes")}
        for name in sorted((installation.claim_templates.keys() & listed) - set(pods.placeholders(installation, host))):
            yield (
                f"spec.templates.podTemplates[{host.pod_template['name']}].spec.volumes[{name}]: this volume is used, "
                "and the claim template of the same name makes no claim. Remove the volume to use the template."
            )


def _claim(installation: Installation, host: Host, claim: ClaimTemplate) -> Tree:
    own = labels.of_host(installation, host) | labels.keyed(reclaimPolicy="Retain" if claim.is_retained else "Delete")
    name = pods.claim_name(claim, host)
    metadata = labels.metadata(installation, name, host.macros, own, template=claim.metadata, is_owned=False)
    return {**_KIND, "metadata": metadata, "spec": _spec(claim)}


def _spec(claim: ClaimTemplate) -> Tree:
    return copy.deepcopy(claim.spec) | {"volumeMode": "Filesystem"}


@lru_cache(maxsize=2 * MAX_HOSTS)  # a plan asks a dozen times for each host
def _mounts(installation: Installation, host: Host) -> tuple[list[ClaimTemplate], Tree]:
    """The claim templates that it mounts, and the volume, if any, whose mount is nearest above the data folder."""
    pod, mounted = pods.build(installation, host, {})
    folder = data_folder(installation, host)
    mounts = {
        PurePosixPath(mount.get("mountPath", "")): mount.get("name")
        for mount in main_container(pod["spec"])["volumeMounts"]
    }
    name = next((mounts[each] for each in (folder, *folder.parents) if each in mounts), None)
    for claim in mounted:
        if claim.name == name:
            return mounted, {"persistentVolumeClaim": {"claimName": pods.claim_name(claim, host)}}
    return mounted, next((volume for volume in pod["spec"]["volumes"] if name and volume.get("name") == name), {})
