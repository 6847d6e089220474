"""Where a helmfile says something. It may be a template, which no YAML parser reads, so this goes by indentation."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from project.common.errors import Invalid
from project.ctl import files

_LINE = re.compile(r"( *)(- +)?(.*)")
_PAIR = re.compile(r"""(?:^|[{,] *)["']?(\w+|<<)["']? *:(?= |$) *["']?((?:\{\{.*?\}\}|[^"'\s,{}\[#])*)""")
_INDIRECT = re.compile(r"\*\w|toYaml|readFile")


class Place(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


@dataclass
class Block:
    """A top-level key, or one of the releases."""

    place: Place
    keys: dict[str, tuple[Place, str]] = field(default_factory=dict)  # with the first word of each value
    is_indirect: bool = False  # some of its keys are written elsewhere

    def word(self, key: str) -> str:
        return self.keys[key][1] if key in self.keys else ""


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


class Outline:
    """Of a helmfile and its bases, given as names and texts. What an earlier text says is found first."""

    def __init__(self, texts: Sequence[tuple[str, str]]) -> None:
        self.file = Place(texts[0][0])
        self._sections: dict[str, list[Block]] = {}
        self._releases: dict[str, list[Block]] = {}
        for name, text in texts:
            for section, block in list(_blocks(name, text)):
                if section:
                    self._sections.setdefault(section, []).append(block)
                else:
                    self._releases.setdefault("" if "{{" in block.word("name") else block.word("name"), []).append(
                        block
                    )

    @classmethod
    def read(cls, path: Path, bases: Sequence[str]) -> "Outline":
        texts = []
        for each in (path, *(path.parent / base for base in bases)):
            with suppress(Invalid):  # a remote base
                texts.append((shown(each), files.text(str(each))))
        return cls(texts or [(shown(path), "")])

    def release(self, name: str, namespace: str) -> Block:
        named, templated = self._releases.get(name, []), self._releases.get("", [])
        found = [block for block in named if block.word("namespace") == namespace] or named
        found = found or (templated if len(templated) == 1 else [])
        return found[0] if found else Block(self.file)

    def section(self, name: str) -> Place:
        return self._sections[name][0].place if name in self._sections else self.file

    def key(self, key: str, *sections: str) -> Place | None:
        blocks = (block for section in sections for block in self._sections.get(section, ()))
        return next((block.keys[key][0] for block in blocks if key in block.keys), None)

    def has_default(self, key: str) -> bool:
        """helmfile prints `false` for a default whether or not anyone wrote that."""
        is_indirect = any(block.is_indirect for block in self._sections.get("helmDefaults", ()))
        return bool(self.key(key, *(self._sections if is_indirect else ["helmDefaults"])))


def _blocks(file: str, text: str) -> Iterator[tuple[str, Block]]:
    """Each is filled after it was given. A release has no section's name, and only its outermost keys."""
    section, block, dash, depth = "", Block(Place(file)), None, None
    for number, line in enumerate(text.split("\n"), 1):
        indent, item, rest = _LINE.match(line.rstrip()).groups("")  # type: ignore[union-attr]
        place, pairs = Place(file, number), [] if rest.startswith(("#", "{{")) else _PAIR.findall(rest)
        if pairs and not indent and not item:
            section, block, dash, depth = pairs.pop(0)[0], Block(place), None, None
            yield section, block
        elif section == "releases" and item and dash in (None, indent):
            block, dash, depth = Block(place), indent, len(indent + item)
            yield "", block
        block.is_indirect |= not rest.startswith("#") and bool(_INDIRECT.search(rest))
        if depth in (None, len(indent + item)):
            for key, word in pairs:
                block.keys.setdefault(key, (place, word))
