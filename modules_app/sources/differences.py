"""How the files of two versions differ. Code is shown as diffs; what a chart or its values change, a plan shows."""

import difflib
from dataclasses import dataclass
from pathlib import PurePosixPath

from modules_app.folders import packed
from project.common.masking import Masker
from project.operations.planning import CREATE, DELETE, UPDATE
from releases_app.helm.manifests import MAX_DIFF_LINES

MAX_FILE_BYTES = 256 << 10
MAX_SHOWN_CHARACTERS = 1 << 20

_SCRIPTS = (".sh", ".bash", ".py", ".jq")
_NOT_CODE = ("templates", "charts", "values.yaml")  # these may hold secrets in forms that only a rendering reveals


@dataclass(frozen=True)
class FileChange:
    path: str
    action: str
    diff: str = ""  # only code has one


def between(old: packed.Entries, new: packed.Entries, masker: Masker) -> list[FileChange]:
    found, left = [], MAX_SHOWN_CHARACTERS
    for path in sorted({*old, *new}):
        if (before := old.get(path)) == (after := new.get(path)):
            continue
        diff = ""
        if any(_is_code(path, side) for side in (before, after) if side):
            diff = (
                _diff(before, after, masker) if left > 0 else "@@ Not shown, since the diffs before it are too long @@"
            )
            left -= len(diff)
        found.append(FileChange(path, UPDATE if before and after else CREATE if after else DELETE, diff))
    return found


def _is_code(path: str, entry: packed.Entry) -> bool:
    file = PurePosixPath(path)
    if "hooks" in file.parts[1:2] or file.name == "enabled" or file.suffix in _SCRIPTS or entry.kind == packed.LINK:
        return True
    return (entry.kind == packed.PROGRAM or "lib" in file.parts) and set(file.parts).isdisjoint(_NOT_CODE)


def _diff(before: packed.Entry | None, after: packed.Entry | None, masker: Masker) -> str:
    head = (
        [f"@@ Its type changes from {before.kind} to {after.kind} @@"]
        if before and after and before.kind != after.kind
        else []
    )
    old, new = (_lines(side, masker) for side in (before, after))
    if old is None or new is None:
        sizes = (len(side.content) if side else 0 for side in (before, after))
        return "\n".join([*head, "@@ Binary or too long to compare: {:,} bytes before, {:,} after @@".format(*sizes)])
    lines = [*head, *list(difflib.unified_diff(old, new, lineterm=""))[2:]]
    return "\n".join(lines) or ("@@ It differs only in what is hidden @@" if before and after else "@@ It is empty @@")


def _lines(entry: packed.Entry | None, masker: Masker) -> list[str] | None:
    content = entry.content if entry else b""
    if len(content) > MAX_FILE_BYTES or b"\0" in content or content.count(b"\n") > MAX_DIFF_LINES:
        return None
    text = masker.text(content.decode(errors="replace")).replace("\r", "␍")  # which breaks a script, so it must show
    if entry and entry.kind == packed.LINK:
        return [f"A link to {text}"]
    return text.removesuffix("\n").split("\n") if text else []
