"""Brings two edits of one YAML text together: `theirs` is saved, `mine` is being typed, and both began at `base`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from project.common import yaml
from project.common.errors import Problem
from project.common.trees import ABSENT, Tree, at, same
from project.common.yaml_edit import rewritten

# Comparing lines takes quadratic time. Beyond this, only the values are merged.
MOST_LINES = 3000
COMMENTS = "(comments)"

_COMMENT = re.compile(r"(?<!\S)#.*")


@dataclass(frozen=True)
class Difference:
    """One value that they changed. Where it clashes, I changed it to something else, and the merge keeps mine."""

    path: str
    before: Any  # ABSENT if it was not set
    after: Any
    clashes: bool


def merged(base: str, theirs: str, mine: str, source: str) -> tuple[str, list[Difference]]:
    """My text with their changes in it. Raises `Invalid` if it cannot be read and they changed something."""
    if base == theirs:
        return mine, []
    old, new = _read(base), _read(theirs)
    found: list[Difference] = []
    gone, added = _comments(base, but_not_in=theirs), _comments(theirs, but_not_in=base)
    if gone or added:
        found.append(Difference(COMMENTS, gone or ABSENT, added or ABSENT, clashes=False))
    if not found and same(old, new):
        return mine, []
    values = _merge(old, new, yaml.load_mapping(mine, source), "", found)
    text = _merged_lines(base, theirs, mine)
    return rewritten(text if _read(text) else mine, values), found


def _read(text: str) -> Tree:
    try:
        return yaml.load_mapping(text, "")
    except Problem:
        return {}


def _comments(text: str, but_not_in: str) -> str:
    """Also what only looks like one inside a value, which at worst is reported twice."""
    others = set(_COMMENT.findall(but_not_in))
    return "\n".join(comment for comment in _COMMENT.findall(text) if comment not in others)


def _merge(old: Any, new: Any, mine: Any, path: str, found: list[Difference]) -> Any:
    if same(old, new):
        return mine
    trees: list[Any] = [{} if side is ABSENT else side for side in (old, new, mine)]
    # What one side removed as a whole is not taken apart, since half of it might mean nothing.
    is_split = old is not ABSENT and ABSENT in (new, mine) and not same(old, mine)
    if all(isinstance(tree, dict) for tree in trees) and any(trees[:2]) and not is_split:
        keys = _merge_keys(trees, lambda key: f"{path}.{key}" if path else key, found)
        return dict(keys) or (ABSENT if new is ABSENT else {})
    if named := _by_name(old, new, mine):
        return [entry for _, entry in _merge_keys(named, lambda name: f"{path}[{name}]", found)]
    clashes = not same(mine, old) and not same(mine, new)
    found.append(Difference(path, old, new, clashes))
    return mine if clashes else new


def _merge_keys(trees: list[Tree], path_of: Callable[[str], str], found: list[Difference]) -> Iterator[tuple[str, Any]]:
    for key in {**trees[2], **trees[1], **trees[0]}:
        old, new, mine = (tree.get(key, ABSENT) for tree in trees)
        if (value := _merge(old, new, mine, path_of(key), found)) is not ABSENT:
            yield key, value


def _by_name(*sides: Any) -> list[Tree] | None:
    """Lists such as `env` or `clusters`, whose entries are told apart by `name`, unless they changed the order."""
    named = []
    for side in sides:
        if not isinstance(side, list) or not all(isinstance(at(entry, "name"), str) for entry in side):
            return None
        named.append({entry["name"]: entry for entry in side})
        if len(named[-1]) != len(side):
            return None
    kept = [name for name in named[0] if name in named[1]]
    return named if list(named[1])[: len(kept)] == kept else None


def _merged_lines(base: str, theirs: str, mine: str) -> str:
    """Brings their comments along. Where both changed a line, mine stays."""
    lines, their_lines, my_lines = (text.splitlines() for text in (base, theirs, mine))
    if max(len(lines), len(their_lines), len(my_lines)) > MOST_LINES:
        return mine
    edits = _edits(lines, my_lines)
    edits += [
        (start, end, new)
        for start, end, new in _edits(lines, their_lines)
        if not any((start < to and since < end) or (start, end, new) == (since, to, my) for since, to, my in edits)
    ]
    for start, end, new in sorted(edits, key=lambda edit: edit[:2], reverse=True):
        lines[start:end] = new
    return "".join(f"{line}\n" for line in lines)


def _edits(before: list[str], after: list[str]) -> list[tuple[int, int, list[str]]]:
    steps = SequenceMatcher(None, before, after).get_opcodes()
    return [(start, end, after[since:to]) for action, start, end, since, to in steps if action != "equal"]
