"""The releases of a helmfile, as a stack's."""

from dataclasses import dataclass, field
from pathlib import Path

from project.common.errors import Invalid
from project.common.trees import Tree


@dataclass
class Translated:
    releases: list[Tree] = field(default_factory=list)
    charts: dict[str, Path] = field(default_factory=dict)  # a release's `chart`, and its folder or archive
    origins: list[tuple[str, int | None]] = field(default_factory=list)  # the file and line of each release
    notes: list[str] = field(default_factory=list)


def releases_of(file: Path, environment: str) -> Translated:
    """`file` may be a folder of helmfiles. An empty `environment` leaves the choice to helmfile."""
    raise Invalid(f"{file}: helmfiles cannot be read yet.")
