"""A plan as a reader wants it. `text` and `markdown` lay it out."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Row:
    """One release, in the clusters of a stage where the same happens to it."""

    action: str
    release: str
    chart: str
    clusters: str


@dataclass(frozen=True)
class Stage:
    title: str
    rows: list[Row]


@dataclass(frozen=True)
class Piece:
    title: str
    diff: str


@dataclass
class Report:
    title: str
    summary: str
    plan_id: str
    losses: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    unknowns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    diffs: dict[str, list[Piece]] = field(default_factory=dict)  # by release


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def loss_line(kind: str, name: str, reason: str) -> str:
    return f"LOSS OF DATA: {kind} {name}. {reason}"
