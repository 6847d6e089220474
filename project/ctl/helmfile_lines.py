"""Where a helmfile says something. It may be a template, which no YAML parser reads, so this goes by indentation."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from project.common.errors import Invalid
from project.ctl import files

_BREAK = re.compile(r"\r\n?|\n")
_LINE = re.compile(r"( *)(- +)?(.*)")
_PAIR = re.compile(r"""(?:^|[{,] *)["']?([\w.-]+|<<)["']? *:(?= |$) *["']?((?:\{\{.*?\}\}|[^"'\s,{}\[#])*)""")
_INDIRECT = re.compile(r"\*\w|toYaml|readFile")
_COMMENT = re.compile(r"(?:^|(?<= ))#.*", re.MULTILINE)
_EVENTS = re.compile(r"""\bevents["']?: *(?:\[[^\]\[]*|(?:\s*\n *- .*)*)""")
_NAMING = re.compile(r"^(?:helmfiles|bases):(.*(?:\n(?!\w).*)*)", re.MULTILINE)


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

    @property
    def releases(self) -> list[Block]:
        return [block for blocks in self._releases.values() for block in blocks]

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
    for number, line in enumerate(_BREAK.split(text), 1):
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


def early_hooks(file: Path) -> Iterator[Place]:
    """The `prepare` and `cleanup` hooks, which helmfile runs even to read a file."""
    for path, text in reached_from(file):
        for found in _EVENTS.finditer(text):
            if re.search(r"\b(prepare|cleanup)\b", found[0]):
                yield Place(shown(path), text.count("\n", 0, found.start()) + 1)


def reached_from(file: Path) -> Iterator[tuple[Path, str]]:
    """A helmfile and the local ones that it may name, without their comments. For when helmfile cannot be asked."""
    paths, seen = [file], {file.resolve()}
    for path in paths:  # grows
        if path.is_dir():
            named = [each for pattern in ("*.y*ml", "*.y*ml.gotmpl") for each in sorted(path.glob(pattern))]
        else:
            yield path, (text := _COMMENT.sub("", _BREAK.sub("\n", files.text(str(path)))))
            named = list(_named_files(path.parent, text))
        for each in named:
            if each.exists() and each.resolve() not in seen:
                seen.add(each.resolve())
                paths.append(each)


def _named_files(folder: Path, text: str) -> Iterator[Path]:
    """A template in a path may stand for any name."""
    for section in _NAMING.findall(text):
        for word in re.findall(r"""[^\s"',\[\]{}]+""", re.sub(r"\{\{.*?\}\}", "*", section)):
            if word.strip("*./"):
                yield from (folder / name for name in sorted(glob.glob(word, root_dir=folder)))  # noqa: PTH207
