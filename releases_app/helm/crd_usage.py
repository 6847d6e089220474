"""What existing resources lose when their CustomResourceDefinition changes."""

from collections.abc import Iterator, Sequence
from typing import Any

from project.common.trees import Tree, at, mapping_at, mappings_at

_ALWAYS_KEPT = ("apiVersion", "kind", "metadata")


def served(crd: Tree) -> dict[str, Tree]:
    """The schema of each version that is served, the storage version first."""
    versions = sorted(mappings_at(crd, "spec", "versions"), key=lambda version: not version.get("storage"))
    return {each["name"]: mapping_at(each, "schema", "openAPIV3Schema") for each in versions if each.get("served")}


def may_lose(before: Tree, after: Tree) -> bool:
    """False spares listing the resources."""
    was, becomes = served(before), served(after)
    stored = next(iter(becomes.values()), {})
    return any(name not in becomes or _narrows(was[name], becomes[name]) or _narrows(was[name], stored) for name in was)


def lost_versions(before: Tree, after: Tree, resources: Sequence[Tree]) -> list[str]:
    """Those that are no longer served, and that resources are stored in or were written through."""
    written = {
        str(entry.get("apiVersion")).rpartition("/")[2]
        for resource in resources
        for entry in mappings_at(resource, "metadata", "managedFields")
    }
    used = written | set(at(before, "status", "storedVersions") or ()) if resources else set()
    return sorted(used & served(before).keys() - served(after).keys())


def lost_fields(after: Tree, version: str, resource: Tree) -> set[str]:
    """Of a resource as it was read in this version. The server prunes what a schema does not name."""
    schemas = served(after)
    is_converted = at(after, "spec", "conversion", "strategy") == "Webhook"
    # Without a webhook, every version is the stored one under another name.
    names = {version, *([] if is_converted else list(schemas)[:1])} & schemas.keys()
    return {path for name in names for path in unknown_fields(after, name, resource)}


def unknown_fields(crd: Tree, version: str, resource: Tree) -> set[str]:
    return set(_pruned(resource, served(crd)[version], "", is_resource=True))


def _pruned(value: Any, schema: Tree, path: str, *, is_resource: bool = False) -> Iterator[str]:
    keeps_unknown = schema.get("x-kubernetes-preserve-unknown-fields")
    if isinstance(value, list):
        items = mapping_at(schema, "items") | ({"x-kubernetes-preserve-unknown-fields": True} if keeps_unknown else {})
        for item in value:
            yield from _pruned(item, items, f"{path}[]")
    elif isinstance(value, dict):
        properties, others = mapping_at(schema, "properties"), schema.get("additionalProperties")
        for key, item in value.items():
            if key in _ALWAYS_KEPT and (is_resource or schema.get("x-kubernetes-embedded-resource")):
                continue
            if key in properties:
                yield from _pruned(item, mapping_at(properties, key), f"{path}.{key}")
            elif others:
                yield from _pruned(item, others if isinstance(others, dict) else {}, f"{path}.*")
            elif not keeps_unknown:
                yield f"{path}.{key}"


def _narrows(before: Any, after: Any) -> bool:
    if not isinstance(before, dict) or not isinstance(after, dict):
        return bool(before) and before != after
    marks = ("x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource")
    was, becomes = mapping_at(before, "properties"), mapping_at(after, "properties")
    is_open = before.get(marks[0]) or before.get("additionalProperties")
    return (
        any(before.get(mark) and not after.get(mark) for mark in marks)
        or bool(is_open and becomes.keys() - was.keys())
        or any(key not in becomes or _narrows(was[key], becomes[key]) for key in was)
        or any(_narrows(before.get(key), after.get(key)) for key in ("items", "additionalProperties"))
    )
