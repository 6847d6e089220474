"""Tells a Python hook from the other files in a hooks folder, without running or parsing it."""

import re
from pathlib import Path

_HEAD_BYTES = 64 << 10
_NOT_A_HOOK = re.compile(r"_.*|test_.*|.*_test\.py|conftest\.py")
_IMPORT = re.compile(
    rb"^[ \t]*(?:(?:from|import)[ \t]+modules_app\.sdk|from[ \t]+modules_app[ \t]+import[ \t]+\(?\s*sdk)\b",
    re.MULTILINE,
)


def is_sdk_hook(path: Path) -> bool:
    """A hook with a syntax error still counts, so that it fails in plain sight instead of vanishing."""
    if path.suffix != ".py" or _NOT_A_HOOK.fullmatch(path.name) or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return False
    return b"modules_app" in head and bool(_IMPORT.search(head))
