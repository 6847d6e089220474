import os
from pathlib import Path


def publish(draft: Path, path: Path) -> None:
    """Gives a finished file its name, in a way that outlasts a power cut."""
    flush(draft)
    draft.replace(path)
    flush(path.parent)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
