"""What a validation has found."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from project.common.errors import Problem
from project.common.trees import Tree

ERROR = "error"
WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    level: str
    file: str
    message: str  # names the file and the field, in the controller's words


@dataclass
class Report:
    findings: dict[str, Finding] = field(default_factory=dict)  # by message, since two checks may meet one fault
    checked: Counter[str] = field(default_factory=Counter)

    def add(self, level: str, file: Path, message: str) -> None:
        self.findings.setdefault(message, Finding(level, shown(file), message))

    @contextmanager
    def catching(self, file: Path) -> Iterator[None]:
        """Notes a problem, and goes on after the block."""
        try:
            yield
        except Problem as problem:
            self.add(ERROR, file, str(problem))
        except OSError as error:
            self.add(ERROR, file, f"{error.filename or file} cannot be read: {error.strerror}.")

    def has_error_in(self, file: Path) -> bool:
        return any((each.level, each.file) == (ERROR, shown(file)) for each in self.findings.values())

    def count(self, level: str) -> int:
        return sum(finding.level == level for finding in self.findings.values())

    def as_json(self) -> Tree:
        return {
            "errors": self.count(ERROR),
            "warnings": self.count(WARNING),
            "checked": {f"{noun}s": number for noun, number in self.checked.items()},
            "findings": [asdict(finding) for finding in self.findings.values()],
        }

    def as_text(self) -> str:
        lines = [f"{each.level}: {each.message}".replace("\n", "\n    ") for each in self.findings.values()]
        checked = ", ".join(_counted(number, noun) for noun, number in self.checked.items() if number) or "nothing"
        found = " and ".join(_counted(self.count(level), level) for level in (ERROR, WARNING))
        return "\n".join([*lines, f"Checked {checked}: {found}."])


def shown(file: Path) -> str:
    """From the working directory, where it lies below that."""
    return os.path.relpath(file) if file.is_relative_to(Path.cwd()) else str(file)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
