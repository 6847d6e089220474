"""Compares a live object with its manifest, in the fields that the manifest sets."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from project.common import quantities
from project.common.trees import ABSENT, Tree, copied, equal, mapping_at, pointer, side_by_side

Path = tuple[str, ...]  # keys only; an item has the path of its list

_SET_BY_HELM = ("app.kubernetes.io/managed-by", "meta.helm.sh/release-name", "meta.helm.sh/release-namespace")
# Their entries are stored as written, also empty ones.
_FREE_MAPS = {"data", "binaryData", "labels", "annotations", "matchLabels", "nodeSelector"}
_ITEM_KEYS = ("mountPath", "devicePath", "name", "containerPort", "port", "ip", "topologyKey", "key")
# Controllers and admission add to most lists of objects. Nothing adds to these, and an extra item grants access.
_CLOSED_LISTS = {"rules", "subjects", "ingress", "egress", "from", "to", "paths"}
_ZERO_IS_DEFAULTED = {"nodePort", "healthCheckNodePort", "targetPort", "timeoutSeconds", "periodSeconds"}
_ZERO_IS_DEFAULTED |= {"successThreshold", "failureThreshold"}
_ZERO_IS_STORED = {"allowPrivilegeEscalation", "automountServiceAccountToken"}
_QUANTITY_MAPS = {"limits", "requests", "hard", "capacity", "overhead", "podFixed"}
_QUANTITY_MAPS |= {"min", "max", "default", "defaultRequest", "maxLimitRequestRatio"}
_QUANTITY_FIELDS = {("emptyDir", "sizeLimit"), ("resourceFieldRef", "divisor")}
_QUANTITY_FIELDS |= {("target", "value"), ("target", "averageValue")}


def claimed(manifest: Tree) -> Tree:
    """The fields that a manifest sets, in the form in which the server keeps them."""
    fields: Tree = copied(manifest, lambda value: value is not None)
    metadata = mapping_at(fields.get("metadata"))
    fields["metadata"] = {
        field: {key: value for key, value in mapping_at(metadata[field]).items() if key not in _SET_BY_HELM}
        for field in ("labels", "annotations")
        if field in metadata
    }
    fields.pop("status", None)
    if (fields.get("apiVersion"), fields.get("kind")) == ("v1", "Secret"):
        written = mapping_at(fields.pop("stringData", None))
        fields["data"] = {
            **{key: _rewrapped(value) for key, value in mapping_at(fields.get("data")).items()},
            **{key: base64.b64encode(str(value).encode()).decode() for key, value in written.items()},
        }
    return fields


def view(wanted: Any, live: Any, *, lenient: bool, path: Path = ()) -> Any:
    """`live` cut to the shape of `wanted`, and equal to it wherever both mean the same. None stands for absent.

    Only the server knows whether it stores, omits or defaults a zero value. `lenient` makes a guess that avoids alarms.
    """
    if isinstance(wanted, dict) and isinstance(live, dict | None):
        below = live or {}
        return {key: view(item, below.get(key), lenient=lenient, path=(*path, key)) for key, item in wanted.items()}
    if isinstance(wanted, list) and isinstance(live, list | None):
        if all(isinstance(item, dict) for item in wanted):
            return _view_of_items(wanted, live or [], lenient, path)
        return live
    return wanted if _means_the_same(wanted, live, path) or (lenient and _is_unset(wanted, live, path)) else live


def differences(one: Any, other: Any) -> Iterator[str]:
    """JSON pointers to where two views of one manifest differ. Indexes are the manifest's."""
    return map(pointer, differing(one, other))


def differing(one: Any, other: Any) -> Iterator[tuple[str, ...]]:
    for path, left, right in side_by_side(one, other, _have_parts):
        if not equal(None if left is ABSENT else left, None if right is ABSENT else right):
            yield path


def _have_parts(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return all(isinstance(item, dict | None) for item in one + other)
    return isinstance(one, dict) and isinstance(other, dict)


def shown(value: Any) -> Any:
    """A view without its marks of absence."""
    if isinstance(value, list):
        return [shown(item) for item in value if item is not None]
    if isinstance(value, dict):
        return {key: shown(item) for key, item in value.items() if item is not None}
    return value


def _view_of_items(wanted: list[Tree], live: list[Any], lenient: bool, path: Path) -> list[Any]:
    if not wanted:
        return []
    key = next((key for key in _ITEM_KEYS if all(item.get(key) for item in wanted)), "")
    unpaired = dict(enumerate(live))
    paired: dict[int, Any] = {}
    # Untouched items are paired first, so that an injected one is not mistaken for an edit of its neighbour.
    for untouched_only in (True, False):
        for index, item in enumerate(wanted):
            if index in paired:
                continue
            candidates = (at for at, other in unpaired.items() if not key or mapping_at(other).get(key) == item[key])
            if untouched_only:
                candidates = (at for at in candidates if _is_untouched(item, live[at], path))
            if (position := next(candidates, None)) is not None:
                paired[index] = view(item, unpaired.pop(position), lenient=lenient, path=path)
    extra = unpaired.values() if path[-1] in _CLOSED_LISTS else ()
    return [*(paired.get(index) for index in range(len(wanted))), *extra]


def _is_untouched(wanted: Tree, live: Any, path: Path) -> bool:
    return next(differences(wanted, view(wanted, live, lenient=True, path=path)), None) is None


def _means_the_same(wanted: Any, live: Any, path: Path) -> bool:
    if equal(wanted, live):
        return True
    is_quantity = len(path) > 1 and (path[-2] in _QUANTITY_MAPS or path[-2:] in _QUANTITY_FIELDS)
    return is_quantity and (amount := quantities.parse(wanted)) is not None and amount == quantities.parse(live)


def _is_unset(wanted: Any, live: Any, path: Path) -> bool:
    if wanted or path[-1] in _ZERO_IS_STORED or (len(path) > 1 and path[-2] in _FREE_MAPS):
        return False
    return live is None or path[-1] in _ZERO_IS_DEFAULTED or (wanted == "" and path[-1] != "value")


def _rewrapped(encoded: Any) -> Any:
    """The server drops line breaks from base64."""
    with suppress(ValueError, TypeError):
        return base64.b64encode(base64.b64decode(encoded)).decode()
    return encoded
