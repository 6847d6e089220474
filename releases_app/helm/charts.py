"""Charts as files: rebuilt from a release record, or read from an archive."""

import base64
import binascii
import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from project.common import yaml
from project.common.errors import Conflict, Invalid, TooLarge
from releases_app.helm import manifests
from releases_app.helm.records import Damaged, Record

MAX_ARCHIVE_BYTES = 20 << 20
MAX_UNPACKED_BYTES = 100 << 20

_UNREPEATABLE = re.compile(rb"\{\{[^}]*\b(rand[A-Z]\w+|uuidv4|now|gen[A-Z]\w+|htpasswd|bcrypt|shuffle)\b")
_LOOKUP = re.compile(rb"\blookup\b")


class SourceNeeded(Conflict):
    code = "chart-source-needed"
    title = "The chart's source is needed"

    def __init__(self, record: Record, because: str) -> None:
        super().__init__(
            f"The chart of {record.header.namespace}/{record.header.name} cannot be rebuilt from Helm's record: "
            f"{because}. Helm does not store subcharts, and upgrading without them would delete their objects. "
            "Nothing was changed. An admin can name the chart's archive URL or oci:// address instead."
        )


@dataclass(frozen=True)
class Chart:
    files: dict[str, bytes]  # by path inside the chart

    def write_to(self, folder: Path) -> Path:
        for name, content in self.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return folder

    @property
    def label(self) -> str:
        metadata = yaml.load_mapping(self.files["Chart.yaml"], "Chart.yaml")
        return f"{metadata.get('name')} {metadata.get('version')}"

    @property
    def is_unrepeatable(self) -> bool:
        return any(_UNREPEATABLE.search(text) for text in self._templates())

    @property
    def uses_lookup(self) -> bool:
        return any(_LOOKUP.search(text) for text in self._templates())

    def mentions(self, word: bytes) -> bool:
        return any(word in text for text in self._templates())

    def _templates(self) -> Iterable[bytes]:
        for name, content in self.files.items():
            if "charts" in name.split("/") and name.endswith(".tgz"):
                yield from unpack(content, name)._templates()
            elif "templates" in name.split("/") or name.endswith("values.yaml"):  # values may go through `tpl`
                yield content


def _is_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and "\0" not in name


def unpack(archive: bytes, source: str) -> Chart:
    files = {}
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(MAX_UNPACKED_BYTES + 1)
        if len(plain) > MAX_UNPACKED_BYTES:
            raise TooLarge(f"{source} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB.")
        with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as tar:
            for member in tar:
                if not member.isreg() or member.issparse() or not (content := tar.extractfile(member)):
                    continue
                if not _is_inside(member.name):
                    raise Invalid(f"{source} holds a path that leads outside the chart: {member.name!r}.")
                files["/".join(PurePosixPath(member.name).parts[1:])] = content.read()
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise Invalid(f"{source} is not a chart archive: {error}.") from None
    if "Chart.yaml" not in files:
        raise Invalid(f"{source} is not a chart archive: it has no Chart.yaml.")
    files.pop("", None)
    return Chart(files)


def rebuild(record: Record) -> Chart:
    """The chart that made this revision, if the record holds all of it."""
    if subcharts := _subcharts(record):
        raise SourceNeeded(record, f"it has the subchart{'s' * (len(subcharts) > 1)} {', '.join(subcharts)}")
    chart, where = record.chart, f"The chart in the Secret {record.header.secret_name}"
    try:
        entries = [*(chart.get("templates") or []), *(chart.get("files") or [])]
        files = {entry["name"]: base64.b64decode(entry.get("data") or "") for entry in entries}
        if schema := chart.get("schema"):
            files["values.schema.json"] = base64.b64decode(schema)
        if outside := [name for name in files if not _is_inside(name)]:
            raise Damaged(f"{where} holds a path that leads outside it: {outside[0]!r}.")
    except (KeyError, TypeError, AttributeError, binascii.Error):
        raise Damaged(f"{where} is damaged.") from None
    # Its rules were applied when the chart was loaded; applied again they might hide files that were packaged.
    files.pop(".helmignore", None)
    files["Chart.yaml"] = yaml.dump(record.chart_metadata).encode()
    files["values.yaml"] = yaml.dump(chart.get("values") or {}).encode()
    return Chart(files)


def require_own(record: Record, deleted: Sequence[manifests.Rendered]) -> None:
    """The last guard for a rebuilt chart, since an undeclared subchart shows only in comments that can be stripped."""
    if unexplained := [f"{item.kind} {item.name}" for item in deleted if not item.source]:
        raise SourceNeeded(record, f"nothing shows which template made {', '.join(unexplained[:5])}, which would go")


def _subcharts(record: Record) -> list[str]:
    lock = record.chart.get("lock") or {}
    declared = [*(record.chart_metadata.get("dependencies") or []), *(lock.get("dependencies") or [])]
    paths = [*(item.source for item in record.objects), *(str(hook.get("path")) for hook in record.hooks)]
    rendered = [parts[2] for path in paths if len(parts := path.split("/")) > 3 and parts[1] == "charts"]
    return sorted({*(str(dependency.get("name")) for dependency in declared), *rendered})
