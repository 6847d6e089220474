"""A chart on this machine as an archive for the server. It needs no Helm."""

import codecs
import gzip
import io
import re
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path

from project.common import helmignore, tarballs, yaml
from project.common.errors import Invalid, TooLarge
from project.common.trees import mappings_at

_SUBCHART = re.compile(r"charts/[^/_.][^/]*(\.tgz|/Chart\.yaml)")
_SHRINK = "Put what Helm does not need in .helmignore."


def pack(path: Path) -> bytes:
    """Of a folder or a .tgz. The same files give the same bytes, whatever their times, modes and folder."""
    try:
        if path.is_file():
            _require_size(path, path.stat().st_size)
            files = tarballs.read(archive := path.read_bytes(), str(path), tarballs.Budget(str(path)))
        else:
            _require_size(path, len(archive := _archive(files := _files(path))))
    except OSError as error:
        raise Invalid(f"{error.filename or path} cannot be read: {error.strerror}.") from None
    _require_dependencies(path, files)
    return archive


def _require_size(path: Path, size: int) -> None:
    if size > tarballs.MAX_ARCHIVE_BYTES:
        raise TooLarge(f"The archive of {path} is over the limit of {tarballs.MAX_ARCHIVE_BYTES >> 20} MiB. {_SHRINK}")


def _files(chart: Path) -> dict[str, bytes]:
    if not chart.exists():
        raise Invalid(f"There is no chart at {chart}.")
    if not (chart / "Chart.yaml").is_file():
        raise Invalid(f"{chart} is not a chart: it has no Chart.yaml.")
    rules = helmignore.Rules(chart)
    if rules.refused_line:
        raise Invalid(f"{chart / helmignore.NAME}, line {rules.refused_line}: Helm does not support `**`.")
    try:
        names = list(_walk(chart, "", rules, tarballs.Budget(str(chart)), {chart.resolve()}))
    except TooLarge as error:
        raise TooLarge(f"{error} {_SHRINK}") from None
    if "Chart.yaml" not in names:
        raise Invalid(f"{chart / helmignore.NAME} ignores Chart.yaml. To Helm, `!x` ignores all that is not `x`.")
    return {name: (chart / name).read_bytes().removeprefix(codecs.BOM_UTF8) for name in names}


def _walk(
    folder: Path, prefix: str, rules: helmignore.Rules, budget: tarballs.Budget, above: set[Path]
) -> Iterator[str]:
    """Like Helm, it follows links wherever they lead."""
    for path in sorted(folder.iterdir()):
        if rules.ignore(name := prefix + path.name, is_folder=path.is_dir()):
            continue
        if not path.exists():
            raise Invalid(f"{path} is a link that leads nowhere.")
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            budget.spend(status.st_size, 1)
            yield name
        elif not stat.S_ISDIR(status.st_mode):
            raise Invalid(f"{path} is neither a file nor a folder.")
        elif (real := path.resolve()) in above:
            raise Invalid(f"{path} is a link that leads in a circle.")
        else:
            budget.spend(members=1)
            yield from _walk(path, f"{name}/", rules, budget, above | {real})


def _archive(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with gzip.GzipFile("", "wb", 6, packed, mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"chart/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _require_dependencies(chart: Path, files: dict[str, bytes]) -> None:
    """Helm lets requirements.yaml replace the list in Chart.yaml, and finds a subchart by its name alone."""
    lists = [yaml.load_mapping(files.get(name, b""), str(chart / name)) for name in ("Chart.yaml", "requirements.yaml")]
    if not (declared := mappings_at(lists[0] | lists[1], "dependencies")):
        return
    included = {_name(str(chart / name), content) for name, content in files.items() if _SUBCHART.fullmatch(name)}
    if missing := sorted({str(each.get("name")) for each in declared} - included):
        then = "in its source, and package it again" if chart.is_file() else "there first"
        raise Invalid(f"{chart} lacks {', '.join(missing)} in its charts/ folder. Run `helm dependency build` {then}.")


def _name(source: str, subchart: bytes) -> str:
    if source.endswith(".tgz"):
        subchart = tarballs.read(subchart, source, tarballs.Budget(source))["Chart.yaml"]
    return str(yaml.load_mapping(subchart, source).get("name"))
