"""The CustomResourceDefinitions in a module's `crds` folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modules_app.folders import files
from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree

API_VERSION = "apiextensions.k8s.io/v1"
MAX_BYTES = 16 << 20

_SHAPES = {str: "text", dict: "a mapping", list: "a list", bool: "true or false"}


def read(module_folder: Path, skipped_prefixes: Sequence[str]) -> list[Tree]:
    """In the order of the files. Of two with one name the later counts, as it would once both were applied."""
    skipped = tuple(filter(None, skipped_prefixes))
    definitions = {}
    try:
        for path in files.walk(module_folder / "crds"):
            if path.suffix != ".yaml" or path.name.startswith(skipped):
                continue
            source = str(path.relative_to(module_folder.parent))
            with path.open("rb") as file:
                documents = yaml.load_all(file.read(MAX_BYTES + 1), source, MAX_BYTES)
            for number, document in enumerate(documents, 1):
                if document != {}:
                    _validate(document, f"{source}, document {number}")
                    definitions[document["metadata"]["name"]] = document
    except OSError as error:
        raise Invalid(f"{error.filename or module_folder / 'crds'} cannot be read: {error.strerror}.") from None
    return list(definitions.values())


def _validate(document: Any, where: str) -> None:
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
    for key in field.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if value is not None and not isinstance(value, shape):
        raise Invalid(f"{start}{field}` must be {_SHAPES[shape]}.")
    if required and not value:
        raise Invalid(f"{start}{field}` is required.")
    return value
