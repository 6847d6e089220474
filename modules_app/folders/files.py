"""Which files of a folder count, and reading them."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from modules_app.sdk.detection import is_sdk_hook
from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree, digest

_NOT_HOOKS = (".yaml", ".json", ".md", ".txt")
# What a module is made of. Other files count only if its chart can read them.
_DEFINING = (
    *("values.yaml", "module.yaml", "enabled", "Chart.yaml", "values.schema.json", ".helmignore"),
    *("Chart.lock", "requirements.yaml", "requirements.lock"),
)
_DEFINING_FOLDERS = ("templates", "charts", "files", "openapi", "crds")

_File = tuple[str, os.stat_result]


def walk(folder: Path, enter: Callable[[str], bool] = lambda name: True) -> Iterator[Path]:
    """Regular files in order. Follows links, since mounted ConfigMaps consist of them, but not in circles."""
    if folder.is_dir():
        yield from (Path(path) for path, _ in _below(str(folder), enter, {_identity(folder.stat())}))


def _below(folder: str, enter: Callable[[str], bool], ancestors: set[tuple[int, int]]) -> Iterator[_File]:
    for name, path, status in _entries(folder):
        if stat.S_ISREG(status.st_mode):
            yield path, status
        elif stat.S_ISDIR(status.st_mode) and _identity(status) not in ancestors and _is_entered(name, enter):
            yield from _below(path, enter, ancestors | {_identity(status)})


def _entries(folder: str) -> Iterator[tuple[str, str, os.stat_result]]:
    """Without `Path`, which costs several times as much as the system calls. Every module is walked every 2 s."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=attrgetter("name"))
    for entry in entries:
        try:
            status = entry.stat()
        except OSError:
            if entry.is_symlink() or not os.path.lexists(entry.path):  # dangling, or deleted just now
                continue
            raise
        yield entry.name, entry.path, status


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _is_entered(name: str, enter: Callable[[str], bool]) -> bool:
    return not name.startswith(".") and name != "__pycache__" and enter(name)


def is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o111)


def may_hold_hooks(folder: str) -> bool:
    return folder not in ("lib", "venv")


def hooks_in(folder: Path) -> list[Path]:
    return [
        path
        for path in walk(folder, may_hold_hooks)
        if not path.name.startswith(".") and path.suffix.lower() not in _NOT_HOOKS
        if is_executable(path) or is_sdk_hook(path)
    ]


def _named(folder: Path, below: Path) -> dict[str, Path]:
    return {str(path.relative_to(below)): path for path in hooks_in(folder)}


def module_hooks(module: Path) -> dict[str, Path]:
    return _named(module / "hooks", module.parent)


def global_hooks_folder(folder: Path) -> Path:
    return folder / "hooks" if (folder / "hooks").is_dir() else folder


def global_hooks(folder: Path) -> dict[str, Path]:
    return shell_hooks(global_hooks_folder(folder))


def shell_hooks(folder: Path) -> dict[str, Path]:
    return _named(folder, folder)


def defining_files(module: Path) -> list[Path]:
    return [
        *(path for name in _DEFINING if (path := module / name).is_file()),
        *(path for name in _DEFINING_FOLDERS for path in walk(module / name)),
        *hooks_in(module / "hooks"),
    ]


def defining_version(module: Path) -> int:
    """Changes whenever `defining_files` or one of them may have. It means something only within this process."""
    found: list[_File] = []
    for name, path, status in _entries(str(module)):
        if name in _DEFINING:
            found.append((path, status))
        elif stat.S_ISDIR(status.st_mode) and (name == "hooks" or name in _DEFINING_FOLDERS):
            found += _below(path, may_hold_hooks if name == "hooks" else lambda name: True, {_identity(status)})
    return _version(found)


def version_of_all(folder: Path, enter: Callable[[str], bool]) -> int:
    """The same for all that `walk` finds."""
    return _version(_below(str(folder), enter, {_identity(folder.stat())}))


def _version(found: Iterable[_File]) -> int:
    return hash(tuple((path, it.st_ino, it.st_mtime_ns, it.st_size, it.st_mode) for path, it in found))


def fingerprint(paths: Iterable[Path]) -> str:
    """Changes when a file does, without reading it."""
    statuses = ((str(path), path.stat()) for path in paths)
    return digest([(name, status.st_mtime_ns, status.st_size, status.st_mode) for name, status in statuses])


def read_mapping(path: Path, source: str) -> Tree:
    """Empty if there is no such file."""
    try:
        with path.open("rb") as file:
            return yaml.load_mapping(file.read(yaml.MAX_BYTES + 1), source)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Invalid(f"{source} cannot be read: {error.strerror}.") from None
