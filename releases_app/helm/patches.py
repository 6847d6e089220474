"""The patch that Helm sends for an object which it applies client-side.

`old` is the object in Helm's record, `new` the one that it is to become, and `live` the one in the cluster. A built-in
kind gets a strategic patch, which deletes what the chart has dropped and overwrites what differs from the live object.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from project.common.trees import ABSENT, Tree, equal

Path = tuple[str, ...]  # the kind, then the keys; an item has the path of its list

BUILT_IN_GROUPS = {"", "apps", "autoscaling", "batch", "extensions", "policy"} | {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "certificates", "coordination", "discovery", "events"),
        *("flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling", "storage"),
    )
}
# Lists whose items are merged by a key, by the field that holds them or the kind and that field. Others are replaced.
_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "ephemeralContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("imagePullSecrets", "resourceClaims", "schedulingGates"), "name"),
    **dict.fromkeys(("webhooks", "matchConditions", "variables", "secrets"), "name"),
    "ports": "containerPort",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
    "ownerReferences": "uid",
    "conditions": "type",
    "x-kubernetes-validations": "rule",
}
_MERGE_KEYS_BY_KIND = {
    ("Service", "ports"): "port",
    ("EndpointSlice", "ports"): "",
    ("ServiceAccount", "imagePullSecrets"): "",
}
_ORDER, _UNLISTED, _RETAINED = "$setElementOrder/", "$deleteFromPrimitiveList/", "$retainKeys"
# Up to this length Go sorts by insertion, which decides how items with one key are paired.
_SORTED_PREDICTABLY = 12


def is_built_in(api_version: str) -> bool:
    return api_version.rpartition("/")[0] in BUILT_IN_GROUPS


def merge_key(path: Path) -> str:
    return _MERGE_KEYS_BY_KIND.get((path[0], path[-1]), _MERGE_KEYS.get(path[-1], ""))


def strategic(old: Tree, new: Tree, live: Tree) -> Tree:
    path = (str(new.get("kind")),)
    return _joined(_diff(old, new, path, deletes=True), _diff(live, new, path, deletes=False), path)


def two_way(old: Tree, new: Tree) -> Tree:
    """For a custom kind: only what the chart changes, so that edits made in the cluster stay."""
    patch: Tree = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if below := two_way(old[key], value):
                patch[key] = below
        elif not equal(old.get(key, ABSENT), value):
            patch[key] = value
    return patch


def is_unpredictable(one: Any, other: Any, path: Path) -> bool:
    """Whether a long list repeats a key and is rearranged. Which of its twins Helm then pairs is left to chance."""
    if isinstance(one, dict) and isinstance(other, dict):
        return any(is_unpredictable(one[key], other[key], (*path, key)) for key in one.keys() & other.keys())
    if not (isinstance(one, list) and isinstance(other, list) and _is_keyed(key := merge_key(path), one, other)):
        return False
    keys = [[str(item[key]) for item in side] for side in (one, other)]
    if keys[0] != keys[1] and any(len(each) > max(_SORTED_PREDICTABLY, len(set(each))) for each in keys):
        return True
    return any(is_unpredictable(was, item, path) for was, item in _pairs(one, other, key))


def _diff(before: Tree, after: Tree, path: Path, *, deletes: bool) -> Tree:
    """Either only what goes, or only what comes and changes."""
    patch: Tree = dict.fromkeys(before.keys() - after.keys()) if deletes else {}
    for key, value in after.items():
        was, below = before.get(key, ABSENT), (*path, key)
        if isinstance(was, dict) and isinstance(value, dict):
            if below == ("PodDisruptionBudget", "spec", "selector"):  # always replaced as a whole
                patch |= {} if deletes else {key: value}
            elif inner := _diff(was, value, below, deletes=deletes):
                patch[key] = inner
        elif isinstance(was, list) and isinstance(value, list) and _is_keyed(merge_key(below), was, value):
            patch |= _diff_items(was, value, below, deletes=deletes)
        elif isinstance(was, list) and isinstance(value, list) and below[-2:] == ("metadata", "finalizers"):
            patch |= _diff_words(was, value, key, deletes=deletes)
        elif not deletes and not equal(was, value):
            patch[key] = value
    if path[-1] in ("volumes", "resourceClaims") or path == ("Deployment", "spec", "strategy"):
        retained = sorted(key for key, value in after.items() if value is not None)
        if retained and (patch or any(value is not None and key not in after for key, value in before.items())):
            patch[_RETAINED] = retained
    return patch


def _diff_items(before: list[Tree], after: list[Tree], path: Path, *, deletes: bool) -> Tree:
    field, key = path[-1], merge_key(path)
    if not before:
        return {field: after} if after and not deletes else {}
    items, gone = [], []
    for was, item in _pairs(before, after, key):
        if was and item:
            if inner := _diff(was, item, path, deletes=deletes):
                items.append({**inner, key: item[key]})
        elif item and not deletes:
            items.append(item)
        elif was and deletes:
            gone.append({"$patch": "delete", key: was[key]})
    order = [{key: item[key]} for item in after]
    patch: Tree = {field: _in_order(items, order, key) + gone} if items or gone else {}
    is_rearranged = not deletes and order != [{key: item[key]} for item in before]
    return patch | ({_ORDER + field: order} if order and (patch or is_rearranged) else {})


def _diff_words(before: list[Any], after: list[Any], field: str, *, deletes: bool) -> Tree:
    if deletes:
        gone = [word for word in before if word not in after]
        patch = {_UNLISTED + field: gone} if gone else {}
    else:
        added = [word for word in after if word not in before]
        patch = {field: added} if added else {}
    return patch | (
        {_ORDER + field: after} if before and after and (patch or (not deletes and before != after)) else {}
    )


def _pairs(before: list[Tree], after: list[Tree], key: str) -> Iterator[tuple[Tree | None, Tree | None]]:
    """Items that share a key are paired from the end."""
    waiting: dict[str, list[Tree]] = defaultdict(list)
    for item in before:
        waiting[str(item[key])].append(item)
    for item in reversed(after):
        twins = waiting[str(item[key])]
        yield twins.pop() if twins else None, item
    yield from ((item, None) for twins in waiting.values() for item in twins)


def _in_order(items: list[Tree], order: list[Tree], key: str) -> list[Tree]:
    places = {str(entry[key]): place for place, entry in reversed(list(enumerate(order)))}
    return sorted(items, key=lambda item: ("$patch" in item, places.get(str(item[key]), len(order))))


def _joined(deletions: Tree, changes: Tree, path: Path) -> Tree:
    patch = dict(deletions)
    for field, value in changes.items():
        was, below = patch.get(field), (*path, field)
        if isinstance(was, dict) and isinstance(value, dict):
            patch[field] = _joined(was, value, below)
        elif isinstance(was, list) and isinstance(value, list) and _is_keyed(key := merge_key(below), was, value):
            order = changes.get(_ORDER + field, [])
            if order and not _follows(value, order, key):
                patch[field] = value  # Helm gives up here, and so does the server
                continue
            items = list(was)
            for item in value:
                place = next((place for place, other in enumerate(items) if other[key] == item[key]), None)
                if place is None:
                    items.append(item)
                else:
                    items[place] = _joined(items[place], item, below)
            patch[field] = _in_order(items, order, key)
        else:
            patch[field] = value
    return patch


def _follows(items: list[Tree], order: list[Tree], key: str) -> bool:
    remaining = (entry[key] for entry in order)
    return all(item[key] in remaining for item in items)


def _is_keyed(key: str, *lists: list[Any]) -> bool:
    return bool(key) and all(isinstance(item, dict) and key in item for items in lists for item in items)
