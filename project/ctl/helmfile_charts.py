"""The charts that a helmfile names."""

import gzip
import io
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree, mappings_at
from project.ctl import files, helmfile_fields

_ANY_VERSION = ">=0.0.0-0"
_LOCKS = ("Chart.lock", "requirements.lock")


def remote(fields: Tree, repositories: Iterable[Tree]) -> Tree:
    """`chart`, `repository` and `version`, for a chart that the server fetches."""
    chart = fields["chart"]
    version, _, digest = fields.get("version", _ANY_VERSION if fields.get("devel") else "").partition("@")
    name, _, rest = chart.partition("/")
    if chart.startswith("oci://"):
        source = {"chart": _bare(chart)}
    elif repository := next((each for each in repositories if each.get("name") == name and rest), None):
        source = {"chart": rest, "repository": _address(repository)}
    elif name.strip(".") and rest and "/" not in rest:
        source = {"chart": chart}
    else:
        raise Invalid(f"the chart {_bare(chart)} is neither a path that exists nor in one of `repositories`")
    address = "/".join(source[key] for key in ("repository", "chart") if key in source)
    if digest and address.startswith("oci://") and "@" not in address:
        source = {"chart": f"{address}@{digest}"}
    return source | ({"version": version} if version else {})


def _address(repository: Tree) -> str:
    url, name = repository.get("url", ""), repository["name"]
    if unknown := sorted(repository.keys() - helmfile_fields.REPOSITORY):
        reason = helmfile_fields.REFUSED.get(unknown[0], helmfile_fields.UNKNOWN)
        raise Invalid(f"`{unknown[0]}` of the repository {name} cannot be honoured. {reason}")
    if repository.get("oci"):
        url = f"oci://{url.removeprefix('oci://')}"
    if not url.lower().startswith(("https://", "http://", "oci://")):
        raise Invalid(f"the `url` of the repository {name} must be https://, http:// or an OCI registry")
    return _bare(url).rstrip("/")


def _bare(url: str) -> str:
    """Without a login, or a signature in the query."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Invalid("the address of its chart is malformed") from None
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _listed(chart: Path, *names: str) -> list[Tree]:
    paths = [str(chart / name) for name in names if (chart / name).is_file()]
    return [each for path in paths for each in mappings_at(yaml.load_mapping(files.read(path), path), "dependencies")]


def dependencies(chart: Path) -> list[Tree]:
    """Those that come from outside the chart's folder."""
    return [each for each in _listed(chart, "Chart.yaml", "requirements.yaml") if each.get("repository")]


def is_local(dependency: Tree) -> bool:
    return str(dependency["repository"]).startswith("file://")


def is_built(chart: Path) -> bool:
    """Whether a build is sure to change nothing. A folder elsewhere may have changed, and a range may have moved."""
    return all(
        not is_local(each) and (chart / "charts" / f"{each.get('name')}-{each.get('version')}.tgz").is_file()
        for each in dependencies(chart)
    )


def steady_copy(chart: Path, copy: Path) -> Path:
    """Without the times that a build writes, so that the same files give the same upload."""
    try:
        shutil.copytree(chart, copy, ignore=shutil.ignore_patterns(".git"))
        for name in _LOCKS:
            (copy / name).unlink(missing_ok=True)
        for each in filter(is_local, dependencies(chart)):
            for archive in copy.glob(f"charts/{each['name']}-*.tgz"):
                archive.write_bytes(_timeless(archive))
    except (OSError, tarfile.TarError) as error:
        raise Invalid(f"{chart} cannot be read: {error}") from None
    return copy


def _timeless(archive: Path) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(archive) as old, tarfile.open(fileobj=packed, mode="w") as new:
        for member in sorted(filter(tarfile.TarInfo.isfile, old), key=lambda member: member.name):
            plain = tarfile.TarInfo(member.name)
            plain.size = member.size
            new.addfile(plain, old.extractfile(member))
    return gzip.compress(packed.getvalue(), mtime=0)
