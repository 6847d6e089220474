"""From what a person typed or pasted to resources that the API server accepts."""

import json
from collections.abc import Iterator
from typing import Any

from project.common import yaml
from project.common.errors import Invalid, TooLarge
from project.common.trees import Tree, mapping_at, require_portable
from releases_app.installations.desired.manifest import names, shape
from releases_app.installations.desired.manifest.checking import (
    Check,
    Ignored,
    ListOf,
    Place,
    Record,
    flag,
    plain,
    quoted,
    require,
)
from releases_app.installations.desired.manifest.layers import MAX_TEMPLATES
from releases_app.installations.desired.manifest.model import API_VERSION, KIND, LAST_APPLIED, TEMPLATE_KIND

_SOURCE = "The manifest"
_KINDS = {kind.lower(): kind for kind in (KIND, TEMPLATE_KIND)}
_LISTS = ("list", *(f"{kind}list" for kind in _KINDS))
_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA = {
    *("name", "namespace", "labels", "annotations"),
    # The rest comes with `kubectl get`, and is the server's to fill in.
    *("uid", "resourceVersion", "generation", "generateName", "selfLink", "managedFields", "ownerReferences"),
    *("finalizers", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
}


def read(manifest: str | Tree, namespace: str = "") -> list[Tree]:
    """Templates and at most one installation, in the order given. `namespace` is for those that name none."""
    documents = [document for loaded in _loaded(manifest) for document in _unlisted(loaded)]
    if not documents:
        raise Invalid(f"{_SOURCE} is empty. It needs a {KIND} or a {TEMPLATE_KIND}.")
    if len(documents) > MAX_TEMPLATES + 1:
        raise TooLarge(f"{_SOURCE} may hold one installation and at most {MAX_TEMPLATES} templates.")
    fallback = names.dns_label(namespace, Place() / "namespace") or "default"
    resources = []
    for number, document in enumerate(documents, 1):
        try:
            resources.append(_resource(document, fallback))
        except Invalid as problem:
            raise (Invalid(f"Document {number}: {problem}") if len(documents) > 1 else problem) from None
    _require_no_rivals(resources)
    return resources


def _loaded(manifest: str | Tree) -> list[Any]:
    if isinstance(manifest, str):
        return yaml.load_all(manifest, _SOURCE)
    require_portable(manifest, _SOURCE)
    if len(json.dumps(manifest, ensure_ascii=False).encode()) > yaml.MAX_BYTES:
        raise TooLarge(f"{_SOURCE} is larger than the limit of {yaml.MAX_BYTES >> 20} MiB.")
    return [manifest]


def _unlisted(document: Any) -> Iterator[Any]:
    if isinstance(document, dict) and str(document.get("kind")).strip().lower() in _LISTS:
        document = document.get("items") or []
    yield from filter(None, document if isinstance(document, list) else [document])


def _resource(document: Any, namespace: str) -> Tree:
    root = Place()
    if not isinstance(document, dict):
        raise Invalid(f"{_SOURCE} must be a mapping with apiVersion, kind, metadata and spec.")
    given = str(document.get("kind") or "").strip()
    if given.lower() not in _KINDS:
        instead = f", not {quoted(given)}; apply other kinds with kubectl" if given else ""
        raise (root / "kind").refusal(f"must be {KIND} or {TEMPLATE_KIND}{instead}")
    if str(document.get("apiVersion") or API_VERSION).strip().lower() != API_VERSION:
        raise (root / "apiVersion").refusal(f"must be {API_VERSION}")
    for key in document:
        # The API server would drop it, so no later warning could tell that a whole block went missing.
        if key not in _TOP_LEVEL:
            hint = "it belongs under spec" if key in shape.SPEC.fields else "check its spelling and indentation"
            raise (root / str(key)).refusal(f"a resource has only apiVersion, kind, metadata and spec; {hint}")
    for key in mapping_at(document, "metadata"):
        if key not in _METADATA:
            raise (root / "metadata" / str(key)).refusal("Kubernetes has no such field; check spelling and indentation")
    metadata = shape.OBJECT_METADATA(document.get("metadata") or {}, root / "metadata")
    require(metadata, "name")
    metadata.pop("uid", None)
    metadata.get("annotations", {}).pop(LAST_APPLIED, None)
    spec = {} if document.get("spec") is None else document["spec"]
    if not isinstance(spec, dict):
        raise (root / "spec").wrong_type("a mapping", spec)
    return {
        "apiVersion": API_VERSION,
        "kind": _KINDS[given.lower()],
        "metadata": {"name": metadata["name"], "namespace": namespace, **plain(metadata)},
        "spec": _acceptable(plain(spec), shape.SPEC),
    }


def _acceptable(value: Any, check: Check | None) -> Any:
    """Altinity's CRD is strictly typed. Its flags are text, so it refuses the `yes` that YAML reads as a boolean."""
    if isinstance(check, Ignored):
        return _acceptable(value, check.check)
    if isinstance(check, Record) and isinstance(value, dict):
        return {key: _acceptable(item, check.fields.get(key)) for key, item in value.items() if item is not None}
    if isinstance(check, ListOf) and isinstance(value, list):
        blank: Any = {} if isinstance(check.item, Record) else None
        return [_acceptable(blank if item is None else item, check.item) for item in value]
    return _respelt(value, check) if check and isinstance(value, str | int) else value


def _respelt(value: str | int, check: Check) -> Any:
    try:
        checked = check(value, Place())
    except Invalid:
        return value  # refused later, with its path
    if check is flag:
        is_usual = isinstance(value, str) and value in (value.strip().lower(), value.strip().capitalize())
        return value if is_usual else str(value).strip().lower()
    return checked if isinstance(checked, str | int) else value


def _require_no_rivals(resources: list[Tree]) -> None:
    keys = [(each["kind"], f"{each['metadata']['namespace']}/{each['metadata']['name']}") for each in resources]
    if len(installations := [name for kind, name in keys if kind == KIND]) > 1:
        raise Invalid(
            f"{_SOURCE} holds {len(installations)} installations. Apply one at a time: each has its own plan."
        )
    for kind, name in keys:
        if keys.count((kind, name)) > 1:
            raise Invalid(f"{_SOURCE} holds the template {name} twice.")
