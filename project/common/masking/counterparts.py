"""Finds the secrets of one tree in another by their places. Each is compared with a text or two, never searched for."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from project.common.masking.masker import PLACEHOLDER

# A word that touches a mask is another word where the secret stands.
_WORD_OR_MASK = re.compile(rf"(?P<mask>{PLACEHOLDER.pattern})|(?<![\w>])\w++(?!<secret:)")
_SETTING = re.compile(r"[\w.-]+[=:]")


def masked_alike(new: Any, old: Any, shown: Any, original: Callable[[str], Any]) -> Any:
    """`new` with the masks of `shown`, which is `old` masked, wherever it has the same secret as `old`."""
    if old == shown:
        return new
    if isinstance(new, dict) and isinstance(old, dict):
        return new | {key: masked_alike(new[key], old[key], shown[key], original) for key in new.keys() & old.keys()}
    if isinstance(new, list) and isinstance(old, list):
        items = list(new)
        for at, was_at in _pairs(new, shown):
            items[at] = masked_alike(items[at], old[was_at], shown[was_at], original)
        return items
    if isinstance(new, dict | list) or isinstance(old, dict | list):
        return new
    if str(new) == str(old):
        return shown
    return _in_text(new, shown, original) if isinstance(new, str) else new


def _pairs(new: list[Any], shown: list[Any]) -> Iterator[tuple[int, int]]:
    """Items are in the same place if they have the same position, or the same name."""
    yield from ((at, at) for at in range(min(len(new), len(shown))))
    named = _by_name(new)
    yield from ((named[name], at) for name, at in _by_name(shown).items() if named.get(name, at) != at)


def _by_name(items: list[Any]) -> dict[tuple[str, int], int]:
    """That of an `env` entry, of `--password=X`, or else the text before it, such as `--password`."""
    found, counts = {}, Counter[str]()
    for at, item in enumerate(items):
        if isinstance(item, dict):
            name = item.get("name")
        else:
            name = setting[0] if (setting := _SETTING.match(str(item))) else items[at - 1] if at else None
        if isinstance(name, str):
            found[name, counts[name]] = at
            counts[name] += 1
    return found


def _in_text(new: str, shown: str, original: Callable[[str], Any]) -> str:
    parts, position = [], 0
    for start, end, mask in sorted(_places(new, shown, original)):
        if start >= position:
            parts += [new[position:start], mask]
            position = end
    return "".join([*parts, new[position:]])


def _places(new: str, shown: str, original: Callable[[str], Any]) -> Iterator[tuple[int, int, str]]:
    """The place of a secret in a text is after, say, the second `password`."""
    ends = defaultdict[str, deque[int]](deque)
    for word in _WORD_OR_MASK.finditer(new):
        ends[word[0]].append(word.end())
    at: int | None = 0  # in `new`, of what `since` is in `shown`
    since = 0
    for found in _WORD_OR_MASK.finditer(shown):
        if not found["mask"]:
            at = ends[found[0]].popleft() if ends[found[0]] else None
        elif at is not None:
            gap, secret = shown[since : found.start()], str(original(found[0]))
            end = at + len(gap) + len(secret)
            ends_alike = new[end : end + 1].strip() == shown[found.end() : found.end() + 1].strip()
            at = end if ends_alike and new.startswith(gap + secret, at) else None
            if at is not None:
                yield end - len(secret), end, found[0]
        since = found.end()
