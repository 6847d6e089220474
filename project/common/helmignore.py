"""`.helmignore`, as Helm reads it. It only looks like `.gitignore`: `!x` ignores all that is not `x`."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path

NAME = ".helmignore"

_ALWAYS = "templates/.?*"
_GO_SYNTAX = re.compile(r"\\(.)|\[(\^?)((?:\\.|[^\]\\])+)\]")


@dataclass(frozen=True)
class _Rule:
    patterns: list[str]  # one for each part of a path
    is_anchored: bool
    is_for_folders: bool
    is_negated: bool

    @classmethod
    def parse(cls, line: str) -> "_Rule":
        path = line.removeprefix("!").removesuffix("/")
        patterns = [_GO_SYNTAX.sub(_for_fnmatch, part) for part in path.removeprefix("/").split("/")]
        return cls(patterns, "/" in path, line.endswith("/"), line.startswith("!"))

    def ignores(self, path: str, is_folder: bool) -> bool:
        parts = path.split("/")[0 if self.is_anchored else -1 :]
        matches = len(parts) == len(self.patterns) and all(map(fnmatchcase, parts, self.patterns))
        return (matches and (is_folder or not self.is_for_folders)) != self.is_negated


def _for_fnmatch(match: re.Match[str]) -> str:
    """Go escapes with a backslash, and negates a class with `^` only."""
    if escaped := match[1]:
        return f"[{escaped}]" if escaped in "*?[" else escaped
    members = re.sub(r"\\(.)", r"\1", match[3])
    return f"[!{members}]" if match[2] else f"[{'/' * members.startswith('!')}{members}]"  # no part has a slash


class Rules:
    def __init__(self, chart: Path) -> None:
        text = path.read_text("utf-8-sig", "replace") if (path := chart / NAME).is_file() else ""
        numbered = enumerate((line.strip() for line in text.split("\n")), 1)
        lines = {number: line for number, line in numbered if line and not line.startswith("#")}
        self.refused_line = next((number for number, line in lines.items() if "**" in line), None)
        self._rules = [_Rule.parse(line) for line in (*lines.values(), _ALWAYS)]

    def ignore(self, path: str, *, is_folder: bool) -> bool:
        """For a walk, which does not enter an ignored folder."""
        return any(rule.ignores(path, is_folder) for rule in self._rules)

    def hide(self, file: str) -> bool:
        """Whether it is ignored, or a folder above it is."""
        return any(self.ignore(path, is_folder=path != file) for path in accumulate(file.split("/"), "{}/{}".format))
