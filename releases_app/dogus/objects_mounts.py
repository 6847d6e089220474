"""`spec.additionalMounts`: files from ConfigMaps and Secrets, which are copied into a dogu's volumes as it starts."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from project.common.errors import Invalid
from project.common.trees import Tree, at, mappings_at
from releases_app.dogus.descriptor import Descriptor
from releases_app.dogus.descriptor_fields import Volume

_SOURCES = {"ConfigMap": ("configMap", "name"), "Secret": ("secret", "secretName")}


@dataclass(frozen=True)
class Mount:
    source: Tree  # a volume of the pod
    volume: Volume
    folder: str


def asked(resource: Tree, descriptor: Descriptor) -> Iterator[Mount]:
    writable = {each.name: each for each in descriptor.volumes if not each.config_map}
    for index, each in enumerate(mappings_at(resource, "spec", "additionalMounts")):
        field = f"spec.additionalMounts[{index}]"
        kind, name, volume, folder = (str(each.get(key) or "") for key in ("sourceType", "name", "volume", "subfolder"))
        if kind not in _SOURCES or not name:
            raise Invalid(f"{field} needs a name, and the sourceType ConfigMap or Secret.")
        if volume not in writable:
            known = ", ".join(writable) or "none"
            raise Invalid(f"{field}.volume: {descriptor.name} has no volume {volume[:80]!r}. It has {known}.")
        if ".." in folder.split("/"):
            raise Invalid(f"{field}.subfolder must lie inside the volume, which {folder[:80]!r} does not.")
        form, key = _SOURCES[kind]
        path = posixpath.normpath(f"{writable[volume].path}/{folder}")
        yield Mount({"name": f"additional-mount-{index}", form: {key: name}}, writable[volume], path)


def is_pending(resource: Tree, descriptor: Descriptor, deployment: Tree) -> bool:
    """Whether the resource asks for a copy that the pod does not make. Cloudogu's init container counts too."""
    pod = at(deployment, "spec", "template", "spec")
    words = {
        str(word).removeprefix("-target=/dogumount")
        for container in mappings_at(pod, "initContainers")
        for word in container.get("args") or ()
    }
    sources = [_source(volume) for volume in mappings_at(pod, "volumes")]
    return any(
        _source(each.source) not in sources or each.folder.replace("$", "$$") not in words
        for each in asked(resource, descriptor)
    )


def _source(volume: Tree) -> list[str | None]:
    return [at(volume, *path) for path in _SOURCES.values()]
