"""Charts as files: rebuilt from a release record, or read from an archive."""

import base64
import binascii
import gzip
import io
import math
import re
import tarfile
import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from project.common import yaml
from project.common.errors import Conflict, Invalid, TooLarge
from project.common.trees import Tree
from releases_app.helm import manifests
from releases_app.helm.records import Damaged, Record

MAX_ARCHIVE_BYTES = 20 << 20
MAX_UNPACKED_BYTES = 100 << 20

_UNREPEATABLE = re.compile(rb"\{\{[^}]*\b(rand[A-Z]\w+|uuidv4|now|gen[A-Z]\w+|htpasswd|bcrypt|shuffle)\b")
_ALL_VALUES = re.compile(rb"\.Values(?![.\w])(?!\s+\")")
_DEFAULTS = re.compile(r"(charts/[^/]+/)*values\.yaml")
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
    def defaults(self) -> list[Tree]:
        """Its own values.yaml and those of its subcharts. One that cannot be read is for Helm to report."""
        found = []
        for name, content in self.files.items():
            with suppress(Invalid):
                if _DEFAULTS.fullmatch(name):
                    found.append(yaml.load_mapping(content, name))
                elif name.startswith("charts/") and name.endswith(".tgz"):
                    found += unpack(content, name).defaults
        return found

    @property
    def is_unrepeatable(self) -> bool:
        return any(_UNREPEATABLE.search(text) for text in self._templates())

    @property
    def uses_lookup(self) -> bool:
        return any(_LOOKUP.search(text) for text in self._templates())

    def mentions(self, word: bytes) -> bool:
        return any(word in text for text in self._templates())

    def may_read(self, key: str) -> bool:
        """False only if no template can depend on this top-level value."""
        texts = [text for name, text in self.files.items() if name != "Chart.yaml"]
        named = re.compile(rb'[."`]' + re.escape(key.encode()) + rb"(?!\w)")
        return any(named.search(text) or _ALL_VALUES.search(text) for text in texts)

    def largest_files(self) -> str:
        """Of those that go into Helm's record."""
        sizes = sorted((len(text), name) for name, text in self.files.items() if not name.startswith("charts/"))
        return ", ".join(f"{name} ({math.ceil(size / 1024):,} KiB)" for size, name in sizes[:-4:-1])

    def _templates(self) -> Iterable[bytes]:
        for name, content in self.files.items():
            if "charts" in name.split("/") and name.endswith(".tgz"):
                yield from unpack(content, name)._templates()
            elif "templates" in name.split("/") or name.endswith("values.yaml"):  # values may go through `tpl`
                yield content


def _is_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and "\0" not in name


def _unwritable(names: Collection[str]) -> str:
    """Why these files cannot be written into one folder, if they cannot."""
    for name in names:
        path = PurePosixPath(name)
        if not _is_inside(name):
            return f"a path that leads outside the chart: {name!r}"
        if len(name) > 1000 or any(len(part.encode(errors="replace")) > 255 for part in path.parts):
            return f"a path that is too long: {name[:60]!r}"
        if clash := next((parent for parent in map(str, path.parents) if parent in names), None):
            return f"{clash!r} as both a file and a folder"
    return ""


def _loaded(files: dict[str, bytes]) -> Chart:
    # Helm applies these rules to folders only. They were applied before packaging, and might now hide needed files.
    return Chart({name: content for name, content in files.items() if name != ".helmignore"})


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
    if flaw := _unwritable(files):
        raise Invalid(f"{source} holds {flaw}.")
    return _loaded(files)


def rebuild(record: Record) -> Chart:
    """The chart that made this revision, if the record holds all of it."""
    chart, where = record.chart, f"The chart in the Secret {record.header.secret_name}"
    try:
        entries = [*(chart.get("templates") or []), *(chart.get("files") or [])]
        files = {entry["name"]: base64.b64decode(entry.get("data") or "") for entry in entries}
        if schema := chart.get("schema"):
            files["values.schema.json"] = base64.b64decode(schema)
        if flaw := _unwritable(files):
            raise Damaged(f"{where} holds {flaw}.")
        subcharts = _subcharts(record, files)
    except (KeyError, TypeError, AttributeError, binascii.Error):
        raise Damaged(f"{where} is damaged.") from None
    if subcharts:
        raise SourceNeeded(record, f"it has the subchart{'s' * (len(subcharts) > 1)} {', '.join(subcharts)}")
    files["Chart.yaml"] = yaml.dump(record.chart_metadata).encode()
    files["values.yaml"] = yaml.dump(record.defaults).encode()
    return _loaded(files)


def require_own(record: Record, deleted: Sequence[manifests.Rendered]) -> None:
    """The last guard for a rebuilt chart, since an undeclared subchart shows only in comments that can be stripped."""
    if unexplained := [f"{item.kind} {item.name}" for item in deleted if not item.source]:
        raise SourceNeeded(record, f"nothing shows which template made {', '.join(unexplained[:5])}, which would go")


def _subcharts(record: Record, files: dict[str, bytes]) -> list[str]:
    requirements = yaml.load_mapping(files.get("requirements.yaml", b""), "requirements.yaml")
    listings = (record.chart_metadata, record.chart.get("lock") or {}, requirements)
    declared = [dependency for listing in listings for dependency in listing.get("dependencies") or []]
    paths = [*(item.source for item in record.objects), *(str(hook.get("path")) for hook in record.hooks)]
    rendered = [parts[2] for path in paths if len(parts := path.split("/")) > 3 and parts[1] == "charts"]
    return sorted({*(str(dependency.get("name")) for dependency in declared), *rendered})
