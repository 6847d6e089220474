"""The Kubernetes operations that hooks write to `KUBERNETES_PATCH_PATH`."""

from typing import Any

from modules_app.values.patches import MAX_OPERATIONS, json_stream
from project.common import yaml
from project.common.errors import Invalid, TooLarge
from project.common.trees import Tree, at

MAX_BYTES = 16 << 20

CREATES = ("Create", "CreateIfNotExists", "CreateOrUpdate")
DELETES = ("Delete", "DeleteInBackground", "DeleteNonCascading")
PATCHES = ("MergePatch", "JSONPatch", "JQPatch")

_JSON_PATCH_FIELDS = {"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from", "remove": ""}


def parse(data: bytes, source: str) -> list[Tree]:
    """Each result has `operation`, `apiVersion`, `kind`, `namespace` and `name`, and every field that it uses."""
    documents = _documents(data, source)
    if len(documents) > MAX_OPERATIONS:
        raise TooLarge(f"{source} has more than {MAX_OPERATIONS:,} operations.")
    return [_operation(document, f"{source}, operation {number}") for number, document in enumerate(documents, 1)]


def describe(operation: Tree) -> str:
    target = "/".join(filter(None, (operation["namespace"], operation["name"] or "(generated name)")))
    part = f" ({operation['subresource']})" if operation.get("subresource") else ""
    return f"{operation['operation']} {operation['kind']} {target}{part}"


def survives_failure(operation: Tree) -> bool:
    return operation.get("subresource") == "status" and bool(operation.get("ignoreHookError"))


def _documents(data: bytes, source: str) -> list[Any]:
    if len(data) > MAX_BYTES:
        raise TooLarge(f"{source} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        return [document for document in json_stream(data, source) if document is not None]
    except Invalid as not_json:
        try:
            return yaml.load_all(data, source, MAX_BYTES)
        except Invalid:
            if data.lstrip().startswith(b"{") and b"\n---" not in data:  # it was meant to be JSON
                raise not_json from None
            raise


def _operation(document: Any, where: str) -> Tree:
    if not isinstance(document, dict):
        raise Invalid(f"{where}: it must be a mapping with an `operation`.")
    verb = document.get("operation")
    if verb not in CREATES + DELETES + PATCHES:
        raise Invalid(f"{where}: `operation` must be one of {', '.join(CREATES + DELETES + PATCHES)}.")
    if verb in CREATES:
        return {"operation": verb, **_creation(document, where)}
    target = {
        "operation": verb,
        "apiVersion": _text(document, "apiVersion", where),
        "kind": _text(document, "kind", where, required=True),
        "namespace": _name(document, "namespace", where),
        "name": _name(document, "name", where, required=True),
    }
    return {**target, **_patch(document, where)} if verb in PATCHES else target


def _creation(document: Tree, where: str) -> Tree:
    body = _structure(document, "object", where)
    if not isinstance(body, dict):
        raise Invalid(f"{where}: `object` must be a mapping, or the JSON or YAML text of one.")
    parsed = {"object": body}
    is_generated = document["operation"] == "Create" and _text(parsed, "object.metadata.generateName", where)
    return {
        "apiVersion": _text(parsed, "object.apiVersion", where, required=True),
        "kind": _text(parsed, "object.kind", where, required=True),
        "namespace": _name(parsed, "object.metadata.namespace", where),
        "name": _name(parsed, "object.metadata.name", where, required=not is_generated),
        "object": body,
    }


def _patch(document: Tree, where: str) -> Tree:
    patch: Tree = {"subresource": _text(document, "subresource", where).removeprefix("/")}
    _name(patch, "subresource", where)
    document = {"ignoreMissingObject": document.get("ignoreMissingObjects"), **document}  # module-sdk's spelling
    for field in ("ignoreMissingObject", "ignoreHookError"):
        if not isinstance(document.get(field), bool | None):
            raise Invalid(f"{where}: `{field}` must be true or false.")
        patch[field] = bool(document.get(field))
    if document["operation"] == "JQPatch":
        return {**patch, "jqFilter": _text(document, "jqFilter", where, required=True)}
    if document["operation"] == "JSONPatch":
        return {**patch, "jsonPatch": _json_patch(_structure(document, "jsonPatch", where), where)}
    if not isinstance(merged := _structure(document, "mergePatch", where), dict):
        raise Invalid(f"{where}: `mergePatch` must be a mapping, or the JSON or YAML text of one.")
    return {**patch, "mergePatch": merged}


def _json_patch(steps: Any, where: str) -> list[Tree]:
    if not isinstance(steps, list):
        raise Invalid(f"{where}: `jsonPatch` must be a list, or the JSON or YAML text of one.")
    for index, step in enumerate(steps):
        if not isinstance(step, dict) or str(step.get("op")) not in _JSON_PATCH_FIELDS:
            raise Invalid(f"{where}: `jsonPatch[{index}].op` must be one of {', '.join(_JSON_PATCH_FIELDS)}.")
        needed = _JSON_PATCH_FIELDS[step["op"]]
        if needed == "value" and needed not in step:
            raise Invalid(f"{where}: `jsonPatch[{index}].value` is required.")
        for field in ("path", "from") if needed == "from" else ("path",):
            if not isinstance(step.get(field), str) or step[field][:1] not in ("", "/"):
                raise Invalid(f"{where}: `jsonPatch[{index}].{field}` must be a JSON pointer such as /spec/replicas.")
    return steps


def _structure(document: Tree, field: str, where: str) -> Any:
    if not isinstance(value := document.get(field), str):
        return value
    documents = _documents(value.encode(), f"{where}: `{field}`")
    if len(documents) > 1:
        raise Invalid(f"{where}: `{field}` must hold one document, not {len(documents)}.")
    return documents[0] if documents else None


def _text(tree: Tree, field: str, where: str, *, required: bool = False) -> str:
    value = at(tree, *field.split("."))
    if not isinstance(value, str | None):
        raise Invalid(f"{where}: `{field}` must be text.")
    if required and not value:
        raise Invalid(f"{where}: `{field}` is required.")
    return value or ""


def _name(tree: Tree, field: str, where: str, *, required: bool = False) -> str:
    name = _text(tree, field, where, required=required)
    if name in (".", "..") or "/" in name:
        raise Invalid(f"{where}: `{field}` may not be `.` or `..`, or contain `/`.")
    return name
