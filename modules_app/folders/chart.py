"""A module's folder as a Helm chart, and the fingerprint by which an edit to the folder is noticed."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from modules_app.folders import files
from project.common import helmignore, yaml
from project.common.errors import TooLarge
from project.common.tarballs import MAX_UNPACKED_BYTES
from project.common.trees import digest
from releases_app.helm.charts import Chart

_NOT_IN_A_BARE_CHART = ("crds", "docs", "hooks", "images", "lib")
_BARE_CHART_VERSION = "0.2.0"
_READS_FILES = b".Files"


def has_chart(folder: Path) -> bool:
    return (folder / "Chart.yaml").is_file() or (folder / "templates").is_dir()


def read(folder: Path, name: str) -> Chart:
    """A copy in memory, so that what is fingerprinted is what Helm gets, even while the folder is being edited."""
    paths = _paths(folder, with_hooks=_reads_files(folder))
    if sum(path.stat().st_size for path in paths.values()) > MAX_UNPACKED_BYTES:
        raise TooLarge(
            f"{folder.name} is over {MAX_UNPACKED_BYTES >> 20} MiB. Put what Helm does not need in .helmignore."
        )
    contents = {name: path.read_bytes() for name, path in paths.items()}
    if "Chart.yaml" not in contents:
        contents["Chart.yaml"] = yaml.dump({"apiVersion": "v2", "name": name, "version": _BARE_CHART_VERSION}).encode()
    return Chart(contents)


def fingerprint(folder: Path) -> str:
    """By content, so that a hook which writes the same file on every run causes no further run."""
    version = files.defining_version(folder)
    rest = files.version_of_all(folder, _entering(folder)) if _every_file_counts(folder, version) else None
    return _fingerprint(folder, version, rest)


@lru_cache(maxsize=10_000)
def _every_file_counts(folder: Path, version: int) -> bool:
    return _reads_files(folder) or _may_be_guarded(folder)


@lru_cache(maxsize=10_000)
def _fingerprint(folder: Path, version: int, rest: int | None) -> str:
    paths = {*files.defining_files(folder), *(() if rest is None else _paths(folder, with_hooks=False).values())}
    return digest([(str(path), _facts(path)[0], files.is_executable(path)) for path in sorted(paths)])


def _may_be_guarded(folder: Path) -> bool:
    """Then any file of the chart may be an upgrade script."""
    return (path := folder / "module.yaml").is_file() and b"guarded" in path.read_bytes()


def _reads_files(folder: Path) -> bool:
    """If not, no template can see a hook, and editing one need not make a revision."""
    return any(_facts(path)[1] for path in files.walk(folder / "templates"))


def _facts(path: Path) -> tuple[str, bool]:
    status = path.stat()
    return _read_facts(path, status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=50_000)
def _read_facts(path: Path, *version: int) -> tuple[str, bool]:
    with path.open("rb") as file:
        reads_files = _READS_FILES in file.read(yaml.MAX_BYTES)
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest(), reads_files


def _entering(folder: Path) -> Callable[[str], bool]:
    is_bare = not (folder / "Chart.yaml").is_file()
    return lambda name: name != "venv" and not (is_bare and name in _NOT_IN_A_BARE_CHART)


def _paths(folder: Path, *, with_hooks: bool) -> dict[str, Path]:
    rules = helmignore.Rules(folder)  # only to spare reading large files: Helm applies them again
    return {
        name: path
        for path in files.walk(folder, _entering(folder))
        if not rules.hide(name := path.relative_to(folder).as_posix()) or path.name == helmignore.NAME
        if with_hooks or not (name.startswith("hooks/") or name == "enabled")
    }
