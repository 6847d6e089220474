"""A module's folder as a Helm chart, and the fingerprint by which an edit to the folder is noticed."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from modules_app.folders import dependencies, files
from modules_app.folders.dependencies import Remote
from project.common import helmignore, yaml
from project.common.errors import Invalid, TooLarge
from project.common.tarballs import MAX_UNPACKED_BYTES
from project.common.trees import digest
from releases_app.charts import entries
from releases_app.helm.charts import MAX_NESTING, Chart

MAX_LOCAL_DEPENDENCIES = 100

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


def with_local_dependencies(module: Path, name: str) -> tuple[Chart, list[Remote]]:
    """As `read`, with its `file://` dependencies in charts/. Also returns those that still have to be fetched."""
    chart, wanted, subcharts = read(module, name), [], dict[str, Chart]()
    owners = [(module, chart, "")]
    for owner, its_chart, within in owners:
        wanted += [replace(each, within=within) for each in dependencies.remote(owner, its_chart)]
        for each in dependencies.lacking(its_chart):
            if not each.repository.startswith(dependencies.LOCAL):
                continue
            if not ((folder := dependencies.local_folder(owner, each, module)) / "Chart.yaml").is_file():
                raise Invalid(f"{owner.name}: there is no chart at {each.repository}.")
            dependencies.require_match(owner, each, found := read(folder, each.name))
            if not entries.NAME.fullmatch(found.name):
                raise Invalid(f"{owner.name}: the chart at {each.repository} has a name that Helm refuses.")
            subcharts[path := f"{within}charts/{found.name}-{len(owners)}"] = found
            owners.append((folder, found, f"{path}/"))
            if len(subcharts) > MAX_LOCAL_DEPENDENCIES or path.count("/") > 2 * MAX_NESTING:
                raise TooLarge(f"The file:// dependencies of {module.name} go in a circle, or are too many.")
            _require_size(chart, subcharts)
    return including(chart, subcharts), wanted


def including(chart: Chart, subcharts: Mapping[str, Chart]) -> Chart:
    """With these at their paths. .helmignore has done its work by now, and must not hide them."""
    if not subcharts:
        return chart
    _require_size(chart, subcharts)
    added = {f"{path}/{name}": content for path, each in subcharts.items() for name, content in each.files.items()}
    return Chart({name: content for name, content in (chart.files | added).items() if name != helmignore.NAME})


def _require_size(chart: Chart, subcharts: Mapping[str, Chart]) -> None:
    if sum(len(text) for each in (chart, *subcharts.values()) for text in each.files.values()) > MAX_UNPACKED_BYTES:
        raise TooLarge(f"With its dependencies, {chart.name} is over {MAX_UNPACKED_BYTES >> 20} MiB.")


def fingerprint(folder: Path) -> str:
    """By content, so that a hook which writes the same file on every run causes no further run."""
    version = files.defining_version(folder)
    rest = files.version_of_all(folder, _entering(folder)) if _every_file_counts(folder, version) else None
    own = _fingerprint(folder, version, rest)
    local, theirs = list(_local_folders(folder, folder, version)), list[str]()
    for each in local:
        if each.is_dir() and len(theirs) < MAX_LOCAL_DEPENDENCIES:
            version = files.defining_version(each)
            theirs.append(_fingerprint(each, version, files.version_of_all(each, _entering(each))))
            local += [further for further in _local_folders(each, folder, version) if further not in local]
    return digest(own, theirs) if theirs else own


@lru_cache(maxsize=10_000)
def _local_folders(owner: Path, module: Path, version: int) -> tuple[Path, ...]:
    with suppress(Invalid, KeyError):  # the module's run reports a fault; a bare chart has no Chart.yaml
        texts = {name: path.read_bytes() for name in dependencies.DECLARING if (path := owner / name).is_file()}
        if any(dependencies.LOCAL.encode() in text.replace(b"\0", b"") for text in texts.values()):
            local = (each for each in Chart(texts).dependencies if each.repository.startswith(dependencies.LOCAL))
            return tuple(dependencies.local_folder(owner, each, module) for each in local)
    return ()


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
