"""What differs between a live object and what it becomes."""

import json
from typing import Any

from project.common.masking import Masker
from project.common.trees import Tree, at, digest, mapping_at, mappings_at, scalars
from releases_app.helm import manifests

# Of a larger object, such as a CRD, only the branches that differ are compared line by line.
WHOLE_UP_TO_BYTES = 100_000
ALLOCATED = "(allocated by the cluster)"

_ELLIPSIS, _SAME = "…", "unchanged"
_BOOKKEEPING = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "annotations")
_BOOKKEEPING_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
)


def comparable(obj: Tree) -> Tree:
    """Without its status and the server's bookkeeping."""
    metadata = {key: value for key, value in mapping_at(obj, "metadata").items() if key not in _BOOKKEEPING}
    annotations = mapping_at(obj, "metadata", "annotations")
    if kept := {key: value for key, value in annotations.items() if key not in _BOOKKEEPING_ANNOTATIONS}:
        metadata["annotations"] = kept
    return {**{key: value for key, value in obj.items() if key != "status"}, "metadata": metadata}


def diff(before: Tree | None, after: Tree | None, masker: Masker) -> str:
    """None stands for absent."""
    if max(len(json.dumps(side)) for side in (before, after)) > WHOLE_UP_TO_BYTES:
        if before and after:
            before, after = ({"kind": after.get("kind"), **side} for side in _differing(before, after))
        elif (whole := before or after or {}).get("kind") == "CustomResourceDefinition":
            before, after = (side and _without_schemas(whole) for side in (before, after))
    return manifests.diff(*(side and masker.object(side) for side in (before, after)))


def overwritten(before: Tree, after: Tree) -> str:
    """A fingerprint of which values change and of what they are now. What they become may be random."""
    was, becomes = dict(scalars(before)), dict(scalars(after))
    changed = (path for path in was.keys() | becomes.keys() if was.get(path, ()) != becomes.get(path, ()))
    return digest(sorted((path, json.dumps(was.get(path))) for path in changed))


def without_allocations(service: Tree, manifest: Tree, live: Tree) -> Tree:
    """A dry run makes up the address and the ports that a Service would get."""
    spec = dict(mapping_at(service, "spec"))
    known = {leaf for side in (manifest, live) for _, leaf in scalars(side.get("spec"))}
    for field in ("clusterIP", "healthCheckNodePort"):
        if spec.get(field) and spec[field] not in known:
            spec[field] = ALLOCATED
    if spec.get("clusterIP") == ALLOCATED:
        spec["clusterIPs"] = [ALLOCATED]
    if ports := mappings_at(spec, "ports"):
        is_new = [bool(port.get("nodePort")) and port["nodePort"] not in known for port in ports]
        spec["ports"] = [
            port | {"nodePort": ALLOCATED} if new else port for port, new in zip(ports, is_new, strict=True)
        ]
    return {**service, "spec": spec}


def _differing(before: Any, after: Any) -> tuple[Any, Any]:
    """An item of a list keeps its `name`, which tells where in the list it is."""
    if isinstance(before, dict) and isinstance(after, dict):
        sides: tuple[Tree, Tree] = {}, {}
        for key in {**before, **after}:
            if key not in before or key not in after:
                sides[key in after][key] = (after if key in after else before)[key]
            elif before[key] != after[key] or (key == "name" and isinstance(after[key], str)):
                sides[0][key], sides[1][key] = _differing(before[key], after[key])
            else:
                sides[0][_ELLIPSIS] = sides[1][_ELLIPSIS] = _SAME
        return sides
    if not (isinstance(before, list) and isinstance(after, list)):
        return before, after
    names = [{str(at(item, "name")): item for item in side if at(item, "name")} for side in (before, after)]
    if [len(side) for side in names] != [len(before), len(after)] or names[0] == names[1]:
        return before, after
    was, becomes = _differing(*names)
    return [each for each in was.values() if each != _SAME], [each for each in becomes.values() if each != _SAME]


def _without_schemas(crd: Tree) -> Tree:
    versions = [{**version, "schema": "(too long to show)"} for version in mappings_at(crd, "spec", "versions")]
    return {**crd, "spec": {**mapping_at(crd, "spec"), "versions": versions}}
