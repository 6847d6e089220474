"""A rollout's plan as a comment for a pull request.

Charts and values choose much of the text, so all of it stands in code, where neither HTML nor a mention has an effect.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from project.ctl import terminal
from project.ctl.report import Piece, Report, counted

MAX_CHARACTERS = 59_000  # GitHub takes 65,536, and a pipeline may add a few lines
MAX_LINE = 1000

_LIST_CHARACTERS = 8000
_TABLE_HEAD = "| Action | Release | Chart | Clusters |\n|---|---|---|---|"
_END_CHARACTERS = 300  # for saying what was cut


def of(report: Report) -> str:
    losses = f"**This destroys data: {counted(len(report.losses), 'loss', 'losses')}.**"
    refusals = f"**This would be refused: {counted(len(report.refusals), 'refusal')}.**"
    blocks = [
        f"### {_code(report.title)}: {report.summary}",
        _alert("CAUTION", losses, report.losses),
        _alert("WARNING", refusals, report.refusals),
        _alert("IMPORTANT", "**Not known**", report.unknowns),
        "\n".join(_fitted(list(_stages(report)), 2 * _LIST_CHARACTERS)).strip(),
        _alert("NOTE", "**Notes**", report.notes),
        f"Plan {_code(report.plan_id)}" if report.plan_id else "",
    ]
    head = "\n\n".join(filter(None, blocks))
    return "\n\n".join([head, *_diffs(report, MAX_CHARACTERS - _END_CHARACTERS - len(head))])


def failure(message: str) -> str:
    return _alert("CAUTION", "**There is no plan.**", [line for line in message.split("\n") if line.strip()])


def _alert(kind: str, title: str, items: Sequence[str]) -> str:
    lines = _fitted([f"- {_code(item)}" for item in items], _LIST_CHARACTERS)
    return "\n".join([f"> [!{kind}]", title, *lines]).replace("\n", "\n> ") if items else ""


def _stages(report: Report) -> Iterator[str]:
    for stage in report.stages:
        yield f"\n{_code(stage.title)}"
        for position, row in enumerate(stage.rows):
            cells = (_code(cell.replace("|", "¦")) for cell in (row.release, row.chart, row.clusters))
            yield ("" if position else f"\n{_TABLE_HEAD}\n") + f"| {row.action} | {' | '.join(cells)} |"


def _fitted(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        if (room := room - len(line) - len("\n> ")) < 0:
            return [*lines[:count], f"\n**Cut to fit a comment: {counted(len(lines) - count, 'more line')}.**"]
    return lines


def _diffs(report: Report, room: int) -> Iterator[str]:
    cut = 0
    for release, pieces in report.diffs.items():
        start, end = f"<details><summary><code>{html.escape(_line(release))}</code></summary>", "</details>"
        kept, left = [], room - _length([start, end])
        for block in map(_piece, pieces):
            if _length([block]) <= left:
                kept.append(block)
                left -= _length([block])
        cut += len(pieces) - len(kept)
        if kept:
            room = left
            yield from (start, *kept, end)
    if cut:
        total = sum(map(len, report.diffs.values()))
        yield f"**Cut to fit a comment: {cut:,} of {counted(total, 'diff')}.** `--format text` shows all."


def _length(blocks: Iterable[str]) -> int:
    return sum(len(block) + len("\n\n") for block in blocks)


def _piece(piece: Piece) -> str:
    # GitHub's parser stops counting a fence's length at 255, so no fence would hold a longer run.
    diff = re.sub("`{100}(?=`)", "\\g<0>\u200b", terminal.plain(piece.diff))
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", diff)), default=0))
    return _code(piece.title) + (f"\n\n{fence}diff\n{diff}\n{fence}" if diff else "")


def _code(text: str) -> str:
    line = _line(text).replace("`", "'")
    return f"`{line}`" if line else ""


def _line(text: str) -> str:
    line = " ".join(terminal.plain(text).split())
    return line if len(line) <= MAX_LINE else f"{line[:MAX_LINE]}… (cut)"
