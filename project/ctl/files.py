import sys
from pathlib import Path

from project.common.errors import Invalid, TooLarge
from project.common.yaml import MAX_BYTES, decoded


def read(path: str | Path, limit: int = MAX_BYTES) -> bytes:
    """The text `-` is standard input."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > limit:
        raise TooLarge(f"{path} is larger than the limit of {limit >> 20} MiB.")
    return content


def text(path: str) -> str:
    return decoded(read(path))
