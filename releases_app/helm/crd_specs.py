"""What a CustomResourceDefinition should become, and whether the live one is that already."""

import copy
from collections.abc import Mapping
from typing import Any

from project.common.errors import Invalid
from project.common.trees import Tree, at, copied

API_VERSION, KIND = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
UPDATE_CRDS, CREATE_CRDS, SKIP_CRDS = "update", "create", "skip"  # what is done with a chart's crds/

_SHAPES = {str: "text", dict: "a mapping", list: "a list", bool: "true or false"}
# The server drops every other keyword of a schema, such as `x-doc-examples`.
_SCHEMA_MAPS = {"properties", "patternProperties", "definitions"}
_SUBSCHEMAS = {"items", "additionalItems", "additionalProperties", "not", "allOf", "anyOf", "oneOf"}
_KEPT_IF_ZERO = {"default", "example", "minimum", "maximum", "multipleOf"} | {
    bound + unit for bound in ("min", "max") for unit in ("Length", "Items", "Properties")
}
_KEPT_IF_SET = {"id", "$schema", "type", "format", "title", "description", "externalDocs", "pattern", "required"}
_KEPT_IF_SET |= {"nullable", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"}
_VERSION_FIELDS = ("name", "served", "storage", "deprecated", "deprecationWarning", "selectableFields")
_COLUMN_FIELDS = ("name", "type", "format", "description", "priority", "jsonPath")


def wanted(definition: Tree, labels: Mapping[str, str], live: Tree | None) -> Tree:
    """The definition, with what others have added to the live one."""
    theirs, ours = live["metadata"] if live else {}, definition["metadata"]
    metadata = {
        **theirs,
        "name": ours["name"],
        "labels": {**theirs.get("labels", {}), **(ours.get("labels") or {}), **labels},
        "annotations": {**theirs.get("annotations", {}), **(ours.get("annotations") or {})},
    }
    spec = copy.deepcopy(definition["spec"])
    if live:
        # Hooks and certificate injectors set these.
        conversion = live["spec"].get("conversion")
        spec["conversion"] = spec.get("conversion") or conversion
        if (webhook := _client_config(spec["conversion"])) and not webhook.get("caBundle"):
            webhook["caBundle"] = _client_config(conversion).get("caBundle")
        spec["versions"] += [{**version, "served": False, "storage": False} for version in dropped(definition, live)]
    return {"apiVersion": definition["apiVersion"], "kind": definition["kind"], "metadata": metadata, "spec": spec}


def dropped(definition: Tree, live: Tree) -> list[Tree]:
    """Versions that the file no longer has, but in which objects may be stored. The server refuses to lose them."""
    named = {version["name"] for version in definition["spec"]["versions"]}
    stored = set(live.get("status", {}).get("storedVersions") or ()) - named
    return [version for version in live["spec"]["versions"] if version["name"] in stored]


def matches(body: Tree, live: Tree) -> bool:
    return _canonical(body) == _canonical(live)


def _client_config(conversion: Tree | None) -> Tree:
    return ((conversion or {}).get("webhook") or {}).get("clientConfig") or {}


def _canonical(definition: Tree) -> Tree:
    """As the server would store it: with its defaults, and without what it drops."""
    spec, metadata = definition["spec"], definition["metadata"]
    kind = spec["names"]["kind"]
    conversion = {"strategy": "None", **_pruned(spec.get("conversion") or {})}
    if isinstance(service := _client_config(conversion).get("service"), dict):
        service.setdefault("port", 443)
    return {
        "labels": metadata.get("labels") or {},
        "annotations": metadata.get("annotations") or {},
        "names": {"singular": kind.lower(), "listKind": f"{kind}List", **_pruned(spec["names"])},
        "scope": spec["scope"],
        "preserveUnknownFields": bool(spec.get("preserveUnknownFields")),
        "conversion": conversion,
        "versions": [_version(version) for version in spec["versions"]],
    }


def _version(version: Tree) -> Tree:
    columns = version.get("additionalPrinterColumns") or []
    subresources = version.get("subresources") or {}
    return {
        **_only(version, _VERSION_FIELDS),
        "columns": [_only(column, _COLUMN_FIELDS) for column in columns] if isinstance(columns, list) else columns,
        "subresources": {name: _pruned(value) for name, value in subresources.items() if value is not None},
        "schema": _schema(version.get("schema", {}).get("openAPIV3Schema")),
    }


def _schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in _SCHEMA_MAPS and value and isinstance(value, dict):
            kept[key] = {name: _schema(item or {}) for name, item in value.items()}
        elif key in _SUBSCHEMAS and value not in (None, []):
            kept[key] = _schema(value)
        elif (key in _KEPT_IF_ZERO and value is not None) or (key == "enum" and value):
            kept[key] = value
        elif value and (key in _KEPT_IF_SET or key.startswith("x-kubernetes-")):
            kept[key] = _pruned(value)
    return kept


def _only(value: Any, fields: tuple[str, ...]) -> Any:
    return _pruned({field: value.get(field) for field in fields}) if isinstance(value, dict) else value


def _pruned(value: Any) -> Any:
    return copied(value, keeps=bool)


def validate(document: Any, where: str) -> None:
    """What it takes to compare and send it. The server judges the rest."""
    if not isinstance(document, dict) or document.get("kind") != "CustomResourceDefinition":
        raise Invalid(f"{where}: `kind` must be CustomResourceDefinition. Other objects belong in templates.")
    if document.get("apiVersion") != API_VERSION:
        raise Invalid(f"{where}: `apiVersion` must be {API_VERSION}.")
    fields = ("metadata.name", "spec.group", "spec.names.plural", "spec.names.kind")
    name, group, plural, _ = (_field(document, field, str, f"{where}: `") for field in fields)
    if name != f"{plural}.{group}":
        raise Invalid(f"{where}: `metadata.name` must be {plural}.{group}, after the plural and the group.")
    if document["spec"].get("scope") not in ("Namespaced", "Cluster"):
        raise Invalid(f"{where}: `spec.scope` must be Namespaced or Cluster.")
    for field in ("metadata.labels", "metadata.annotations"):
        for key, value in (_field(document, field, dict, f"{where}: `", required=False) or {}).items():
            if not isinstance(value, str):
                raise Invalid(f"{where}: `{field}.{key}` must be text.")
    for field in ("spec.conversion", "spec.conversion.webhook", "spec.conversion.webhook.clientConfig"):
        _field(document, field, dict, f"{where}: `", required=False)
    versions = _field(document, "spec.versions", list, f"{where}: `")
    for index, version in enumerate(versions):
        start = f"{where}: `spec.versions[{index}]."
        _field(version, "name", str, start)
        _field(version, "schema.openAPIV3Schema", dict, start)
        for field, shape in (("served", bool), ("storage", bool), ("subresources", dict)):
            _field(version, field, shape, start, required=False)
    if sum(bool(version.get("storage")) for version in versions) != 1:
        raise Invalid(f"{where}: exactly one of `spec.versions` must have `storage: true`.")


def _field(value: Any, field: str, shape: type, start: str, *, required: bool = True) -> Any:
    value = at(value, *field.split("."))
    if value is not None and not isinstance(value, shape):
        raise Invalid(f"{start}{field}` must be {_SHAPES[shape]}.")
    if required and not value:
        raise Invalid(f"{start}{field}` is required.")
    return value
