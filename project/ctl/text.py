"""A rollout's plan for a terminal."""

from collections.abc import Iterator

from project.ctl.report import Report, counted


def of(report: Report) -> str:
    return "\n\n".join("\n".join(lines) for lines in _paragraphs(report) if lines)


def _paragraphs(report: Report) -> Iterator[list[str]]:
    yield [f"{report.title}: {report.summary}", *([f"Plan {report.plan_id}"] if report.plan_id else [])]
    yield [f"LOSS OF DATA: {loss}" for loss in report.losses]
    yield [f"REFUSED: {refusal}" for refusal in report.refusals]
    rows = [(row.action, row.release, row.chart, row.clusters) for stage in report.stages for row in stage.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for stage in report.stages:
        cells = (map(str.ljust, (row.action, row.release, row.chart, row.clusters), widths) for row in stage.rows)
        yield [stage.title, *(f"  {'  '.join(row)}".rstrip() for row in cells)]
    yield [*(f"Not known: {unknown}" for unknown in report.unknowns), *(f"Note: {note}" for note in report.notes)]
    for release, pieces in report.diffs.items():
        yield from ([f"{release}: {piece.title}", *filter(None, [piece.diff])] for piece in pieces)
    if report.diffs:  # the end is what a terminal shows
        yield [f"{report.title}: {report.summary}", *_warnings(report)]


def _warnings(report: Report) -> Iterator[str]:
    if report.losses:
        yield f"THIS DESTROYS DATA: see {counted(len(report.losses), 'loss', 'losses')} at the top."
    if report.refusals:
        yield f"THIS WOULD BE REFUSED: see {counted(len(report.refusals), 'refusal')} at the top."
    if report.unknowns:
        yield "Not all is known: see the top."
