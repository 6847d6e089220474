"""Finding and hiding the secrets in what a hook is given and what it writes."""

from collections.abc import Collection, Iterator
from typing import Any

from project.common.masking import Masker
from project.common.trees import Tree

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def _entries(context: list[Tree]) -> Iterator[tuple[str, Tree]]:
    for item in context:
        yield from ((item["binding"], entry) for entry in (item, *item.get("objects", ())))
        yield from ((name, entry) for name, entries in item.get("snapshots", {}).items() for entry in entries)


def _reviewed(item: Tree) -> list[Tree]:
    request = item.get("review", {}).get("request", {})
    found = [request.get("object"), request.get("oldObject"), *(request.get("objects") or ())]
    return [each for each in found if isinstance(each, dict)]


def learn_inputs(masker: Masker, inputs: Tree, secret_bindings: Collection[str]) -> Masker:
    masker.learn_values(inputs.get("values"), inputs.get("config_values"), inputs.get("settings"))
    for name, entry in _entries(inputs.get("context", [])):
        masker.learn_objects(_reviewed(entry))
        if name in secret_bindings:
            learn_entry(masker, entry)
    return masker


def learn_entry(masker: Masker, entry: Tree) -> None:
    """Of a binding that watches Secrets. Its filter may have picked any part, so all of the result counts."""
    metadata = entry.get("object", {}).get("metadata", {})
    picked = [text for text in _texts(entry.get("filterResult")) if text not in metadata.values()]
    masker.learn_secrets(picked)
    masker.learn_objects([entry.get("object", {}), {"kind": "Secret", "data": dict(enumerate(picked))}])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("name", "namespace")]
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def masked_object(masker: Masker, body: Tree) -> Tree:
    masked = masker.object(body)
    annotations = masked.get("metadata", {}).get("annotations") if isinstance(masked.get("metadata"), dict) else None
    if isinstance(annotations, dict) and _LAST_APPLIED in annotations:  # a copy of everything, as text
        annotations[_LAST_APPLIED] = masker.secret(annotations[_LAST_APPLIED])
    return masked


def masked_entry(masker: Masker, entry: Tree, *, is_secret: bool) -> Tree:
    masked = dict(entry)
    if "object" in entry:
        masked["object"] = masked_object(masker, entry["object"])
    if "filterResult" in entry:
        result = entry["filterResult"]
        masked["filterResult"] = masker.secret(result) if is_secret else masker.data(result)
    return masked


def masked_context(masker: Masker, context: list[Tree], secret_bindings: Collection[str]) -> list[Tree]:
    def entries(name: str, found: list[Tree]) -> list[Tree]:
        return [masked_entry(masker, entry, is_secret=name in secret_bindings) for entry in found]

    def item(plain: Tree) -> Tree:
        (masked,) = entries(plain["binding"], [plain])
        if "objects" in plain:
            masked["objects"] = entries(plain["binding"], plain["objects"])
        if "snapshots" in plain:
            masked["snapshots"] = {name: entries(name, found) for name, found in plain["snapshots"].items()}
        if "review" in plain:
            masked["review"] = _with_masked_objects(masker, plain["review"])
        return masked

    return [item(each) for each in context]


def _with_masked_objects(masker: Masker, value: Any) -> Any:
    if isinstance(value, list):
        return [_with_masked_objects(masker, item) for item in value]
    if not isinstance(value, dict):
        return value
    if "kind" in value and "metadata" in value:
        return masked_object(masker, value)
    return {key: _with_masked_objects(masker, item) for key, item in value.items()}


def _masked_patch(masker: Masker, operations: list[Tree]) -> list[Tree]:
    def path(operation: Tree) -> tuple[str, ...]:
        return tuple(key for key in operation["path"].split("/")[2:] if not (key.isdigit() or key == "-"))

    for each in operations:  # all at once, so that the Secrets are searched once
        masker.known.learn_values(each.get("value"), path(each))
    return [
        {**each, "value": masker.values(each["value"], path(each))} if "value" in each else each for each in operations
    ]


def _masked_operation(masker: Masker, operation: Tree) -> Tree:
    masked = dict(operation)
    if isinstance(operation.get("object"), dict):
        masker.learn_objects([operation["object"]])
        masked["object"] = masked_object(masker, operation["object"])
    is_secret = str(operation.get("kind")).lower().startswith("secret")
    for field in operation.keys() & {"mergePatch", "jsonPatch", "jqFilter"}:
        masked[field] = masker.secret(operation[field]) if is_secret else masker.data(operation[field])
    return masked


def masked_effects(masker: Masker, effects: Tree) -> Tree:
    """Also teaches the masker, so it comes before masking what the hook printed."""

    def masked(name: str, effect: Any) -> Any:
        if name in ("values_patch", "config_patch"):
            return _masked_patch(masker, effect)
        if name == "kubernetes":
            return [_masked_operation(masker, operation) for operation in effect]
        if name == "unreadable":  # it has no structure to go by
            return masker.secret(effect)
        if name == "response" and isinstance(effect, dict) and effect.get("patch"):
            effect = {**effect, "patch": masker.secret(effect["patch"])}
        return masker.data(_with_masked_objects(masker, effect))

    for name, effect in effects.items():  # a secret that one of them names may stand unnamed in another
        masked(name, effect)
    return {name: masked(name, effect) for name, effect in effects.items()}
