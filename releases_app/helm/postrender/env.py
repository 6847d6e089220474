"""Leaves one `env` entry for each name, without changing what the container sees.

The kubelet reads the entries in order. `$(NAME)` is the value that NAME has at that point, or stays as it is if there
is none, and `$$` is `$`. So the last entry of a name survives, and the text of an earlier one moves into the entries
that referred to it. Where that cannot be written down, the earlier entry stays too.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from project.common.trees import Tree, at, mapping_at

# References and characters that may be moved in one container. Each `A=$(A)$(A)` doubles them.
MAX_WORK = 200_000

_SYNTAX = re.compile(r"\$\$|\$\(([^)]*)\)")
# The kubelet makes such variables for Services.
_SERVICE_VARIABLE = re.compile(r"_(SERVICE_HOST|PORT)")


@dataclass(frozen=True)
class _Reference:
    name: str
    target: int | None  # the entry that it reads; None if no earlier one has the name


@dataclass(frozen=True)
class _Entry:
    body: Tree
    pieces: list[str | _Reference] | None  # None if only the kubelet will know the value
    fallback: int | None  # the entry that stays in force if this one's optional source is missing

    @property
    def name(self) -> str:
        return str(self.body["name"])

    @property
    def meaning(self) -> object:
        return self.body if self.pieces is None else self.pieces


class _TooMuchWork(Exception):
    pass


def resolve_duplicates(container: Tree) -> list[str]:
    """Changes the container in place. Returns notes, which hold names and never values."""
    env = container.get("env")
    if not isinstance(env, list) or not all(isinstance(at(entry, "name"), str) for entry in env):
        return []
    if not (repeated := _repeated(env)):
        return []
    # Dropping an entry can bring two equal ones together.
    while len(shorter := _shortened(env, bool(container.get("envFrom")))) < len(env):
        container["env"] = env = shorter
    left = dict.fromkeys(_repeated(env))
    notes = []
    if resolved := [name for name in repeated if name not in left]:
        notes.append(f"env repeats {', '.join(resolved)}. One entry of each is kept, with the value of the last.")
    if left:
        notes.append(
            f"env repeats {', '.join(left)}, and no single entry in that place would mean the same. The entries that"
            " matter are kept, which server-side apply refuses. Give them different names in the chart."
        )
    return notes


def _repeated(env: list[Tree]) -> list[str]:
    return [name for name, count in Counter(entry["name"] for entry in env).items() if count > 1]


def _shortened(env: list[Tree], has_env_from: bool) -> list[Tree]:
    try:
        return _Merge(_parse(env), has_env_from).survivors()
    except _TooMuchWork:
        return env


def _parse(env: list[Tree]) -> list[_Entry]:
    """Without the entries that only say again what their name means already."""
    entries: list[_Entry] = []
    latest: dict[str, int] = {}
    for body in env:
        value, previous = body.get("value"), latest.get(body["name"])
        is_text = body.get("valueFrom") is None and isinstance(value, str | None)
        is_optional = any(at(source, "optional") for source in mapping_at(body, "valueFrom").values())
        entry = _Entry(body, _pieces(value or "", latest) if is_text else None, previous if is_optional else None)
        if previous is None or entries[previous].meaning != entry.meaning:
            latest[entry.name] = len(entries)
            entries.append(entry)
    return entries


def _pieces(value: str, latest: dict[str, int]) -> list[str | _Reference]:
    pieces: list[str | _Reference] = []
    position = 0
    # No reference starts after the last bracket, and looking for one there would take quadratic time.
    for match in _SYNTAX.finditer(value, 0, value.rfind(")") + 1):
        name = match[1]
        pieces += [value[position : match.start()], "$" if name is None else _Reference(name, latest.get(name))]
        position = match.end()
    return [piece for piece in [*pieces, value[position:].replace("$$", "$")] if piece]


class _Merge:
    def __init__(self, entries: list[_Entry], has_env_from: bool) -> None:
        self._entries, self._has_env_from = entries, has_env_from
        self._kept: dict[str, list[int]] = defaultdict(list)  # positions, ascending
        self._work = 0

    def survivors(self) -> list[Tree]:
        wanted = set({entry.name: index for index, entry in enumerate(self._entries)}.values())
        while True:
            self._kept.clear()
            for index in sorted(wanted):
                self._kept[self._entries[index].name].append(index)
            needed: set[int] = set()
            bodies = [self._body(index, needed) for index in sorted(wanted)]
            if needed <= wanted:
                return bodies
            wanted |= needed
            self._spend(len(wanted))

    def _body(self, index: int, needed: set[int]) -> Tree:
        """The entry as it must read among those kept. Adds to `needed` the entries that it cannot do without."""
        entry = self._entries[index]
        if entry.fallback is not None:
            needed.add(entry.fallback)
        if all(isinstance(piece, str) or self._still_reads(piece, index) for piece in entry.pieces or ()):
            return entry.body
        text = []
        pending: list[tuple[Any, int]] = [(piece, index) for piece in reversed(entry.pieces or ())]
        while pending:
            piece, origin = pending.pop()
            self._spend(len(piece) if isinstance(piece, str) else 1)
            if isinstance(piece, str):
                text.append(piece.replace("$", "$$"))
            elif self._still_reads(piece, index):
                text.append(f"$({piece.name})")
            elif piece.target is None:
                if self._has_env_from or _SERVICE_VARIABLE.search(piece.name):
                    needed.add(origin)
                else:  # nothing can have defined it, so it was plain text
                    pending.append((f"$({piece.name})", origin))
            elif piece.target in self._kept[piece.name]:  # but hidden from here by a later entry
                needed.add(origin)
            elif (inner := self._entries[piece.target].pieces) is not None:
                pending += [(each, piece.target) for each in reversed(inner)]
            else:
                needed.add(piece.target)
        return {**entry.body, "value": "".join(text)}

    def _still_reads(self, reference: _Reference, index: int) -> bool:
        """Whether, written in this entry, it finds what it found before."""
        positions = self._kept[reference.name]
        earlier = bisect_left(positions, index)
        return reference.target == (positions[earlier - 1] if earlier else None)

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise _TooMuchWork
