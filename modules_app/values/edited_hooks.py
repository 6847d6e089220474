"""Which patches go when their hook has been edited.

At the edit its patches are marked. Each goes when the binding that wrote it has run again without writing it. A hook
that generates a value only where there is none yet does not write it again either. So a value stays that the hook's
file still names, unless it hides a setting or a default, or the schema no longer has it.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from jsonpointer import JsonPointer

from modules_app.values import keywords
from modules_app.values.layers import BEFORE_AN_EDIT, Layers
from project.common.trees import ABSENT, Tree, lookup


def marked(layers: Layers, hook: str, bindings: list[str], source: bytes) -> Layers:
    """`bindings` are those that the hook has now. No run will come for the patches of any other."""
    patches = [
        {**each, "by": {**each["by"], BEFORE_AN_EDIT: True}} if each["by"]["hook"] == hook else each
        for each in layers.patches
    ]
    return _sifted(
        replace(layers, patches=patches), hook, source, [], lambda wrote: wrote not in (*bindings, None) or not bindings
    )


def are_due(layers: Layers, hook: str, binding: str) -> bool:
    return any(_is_marked(each, hook) and each["by"].get("binding") in (binding, None) for each in layers.patches)


def after_run(layers: Layers, hook: str, binding: str, source: bytes, operations: list[Tree]) -> Layers:
    """`layers` hold what this run has written."""
    return _sifted(layers, hook, source, operations, lambda wrote: wrote in (binding, None))


def _sifted(
    layers: Layers, hook: str, source: bytes, operations: list[Tree], is_due: Callable[[str | None], bool]
) -> Layers:
    kept = []
    for entry in layers.patches:
        if not _is_marked(entry, hook) or not is_due(entry["by"].get("binding")):
            kept.append(entry)
        elif _is_repeated(entry, operations) or _may_be_generated(entry, layers, source):
            kept.append({**entry, "by": {key: value for key, value in entry["by"].items() if key != BEFORE_AN_EDIT}})
    return replace(layers, patches=kept)


def _is_marked(entry: Tree, hook: str) -> bool:
    return entry["by"]["hook"] == hook and BEFORE_AN_EDIT in entry["by"]


def _is_repeated(entry: Tree, operations: list[Tree]) -> bool:
    """Writing a value replaces its entry. Removing or appending the same again leaves the old one."""
    path = [*entry["path"], *(["-"] if "append" in entry else [])]
    return "set" not in entry and any(
        JsonPointer(each["path"]).parts == path and each.get("value") == entry.get("append") for each in operations
    )


def _may_be_generated(entry: Tree, layers: Layers, source: bytes) -> bool:
    beneath = lookup({layers.key: layers.unpatched}, entry["path"])
    hides = beneath not in (ABSENT, None, "", {}, [])
    is_flag = len(entry["path"]) == 1
    is_named = "set" in entry and not hides and not is_flag and _names(source, entry["path"][-1].encode())
    return is_named and _is_in_the_schema(entry["path"][1:], layers)


def _is_in_the_schema(path: list[str], layers: Layers) -> bool:
    found = keywords.check(layers.schemas.values, layers.values) if layers.schemas.values else ()
    return not any(list(place) == path[: len(place)] and why.startswith(keywords.UNKNOWN_KEY) for place, why in found)


def _names(source: bytes, key: bytes) -> bool:
    if b"\0" in source:  # Go stores a program's strings with nothing between them
        return key in source
    return bool(re.search(rb"(?<!\w)" + re.escape(key) + rb"(?!\w)", source))
