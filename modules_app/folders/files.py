"""Which files of a folder count, and reading them."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from modules_app.sdk.detection import is_sdk_hook
from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree, digest

_NOT_HOOKS = (".yaml", ".json", ".md", ".txt")
# What a module is made of. Other files count only if its chart can read them.
_DEFINING = ("values.yaml", "module.yaml", "enabled", "Chart.yaml", "values.schema.json", ".helmignore")
_DEFINING_FOLDERS = ("templates", "charts", "files", "openapi", "crds")


def walk(folder: Path, enter: Callable[[str], bool] = lambda name: True) -> Iterator[Path]:
    """Regular files in order. Follows links, since mounted ConfigMaps consist of them, but not in circles."""

    def below(current: Path, ancestors: frozenset[tuple[int, int]]) -> Iterator[Path]:
        for path in sorted(current.iterdir()):
            try:
                status = path.stat()
            except OSError:
                if path.is_symlink() or not os.path.lexists(path):  # dangling, or deleted just now
                    continue
                raise
            identity = (status.st_dev, status.st_ino)
            if stat.S_ISREG(status.st_mode):
                yield path
            elif stat.S_ISDIR(status.st_mode) and identity not in ancestors and _is_entered(path.name, enter):
                yield from below(path, ancestors | {identity})

    if folder.is_dir():
        yield from below(folder, frozenset({(folder.stat().st_dev, folder.stat().st_ino)}))


def _is_entered(name: str, enter: Callable[[str], bool]) -> bool:
    return not name.startswith(".") and name != "__pycache__" and enter(name)


def is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o111)


def hooks_in(folder: Path) -> list[Path]:
    return [
        path
        for path in walk(folder, lambda name: name not in ("lib", "venv"))
        if not path.name.startswith(".") and path.suffix.lower() not in _NOT_HOOKS
        if is_executable(path) or is_sdk_hook(path)
    ]


def _named(folder: Path, below: Path) -> dict[str, Path]:
    return {str(path.relative_to(below)): path for path in hooks_in(folder)}


def module_hooks(module: Path) -> dict[str, Path]:
    return _named(module / "hooks", module.parent)


def global_hooks(folder: Path) -> dict[str, Path]:
    return shell_hooks(folder / "hooks" if (folder / "hooks").is_dir() else folder)


def shell_hooks(folder: Path) -> dict[str, Path]:
    return _named(folder, folder)


def defining_files(module: Path) -> list[Path]:
    return [
        *(path for name in _DEFINING if (path := module / name).is_file()),
        *(path for name in _DEFINING_FOLDERS for path in walk(module / name)),
        *hooks_in(module / "hooks"),
    ]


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
