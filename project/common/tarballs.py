"""The files in a chart archive, read in memory and within limits."""

import codecs
import io
import re
import tarfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate

from project.common.errors import Invalid, TooLarge

MAX_ARCHIVE_BYTES = 20 << 20
MAX_UNPACKED_BYTES = 100 << 20
MAX_MEMBERS = 10_000
# tarfile parses extended headers of any length, and slowly. An ordinary member has 512 or 1,536 bytes of them.
_HEADER_BYTES_PER_MEMBER = 1600
_LONGEST_HEADER = 16 << 10
_CHUNK = 16 << 10
_DRIVE = re.compile(r"[a-zA-Z]:/")


@dataclass
class Budget:
    """What is left for an archive and all the archives inside it."""

    source: str
    size: int = MAX_UNPACKED_BYTES
    members: float = MAX_MEMBERS

    def spend(self, size: int = 0, members: float = 0) -> None:
        self.size -= size
        self.members -= members
        if self.size < 0:
            raise TooLarge(f"{self.source} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB.")
        if self.members < 0:
            raise TooLarge(f"{self.source} holds more than {MAX_MEMBERS:,} files and folders.")


class _Headers(io.BytesIO):
    """Counts what tarfile reads, which is only headers."""

    length = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.length += size or 0
        if size is None or size < 0 or self.length > _LONGEST_HEADER:
            raise tarfile.TarError("a file's header is too long")
        return super().read(size)


def read(archive: bytes, source: str, budget: Budget) -> dict[str, bytes]:
    """By their path inside the chart's folder."""
    try:
        found = [(member.name.replace("\\", "/"), content) for member, content in members(archive, budget)]
    except (ValueError, OverflowError, IndexError, zlib.error, tarfile.TarError) as error:
        raise Invalid(f"{source} is not a chart archive: {error}.") from None
    # `tar -C shop .` has "." as its top folder, and `tar ./shop` has "shop".
    top_is_dot = any(name == "./Chart.yaml" for name, _ in found)
    files = {}
    for name, content in found:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        inside = "/".join(parts if top_is_dot and name.startswith("./") else parts[1:])
        if _leads_outside(name) or name.partition("/")[2].startswith("/") or _DRIVE.match(inside):
            raise Invalid(f"{source} holds a path that leads outside the chart: {name[:200]!r}.")
        files[inside] = content.removeprefix(codecs.BOM_UTF8)
    files.pop("", None)
    if "Chart.yaml" not in files:
        raise Invalid(f"{source} is not a chart archive: it has no Chart.yaml in a top folder.")
    if flaw := unwritable(files):
        raise Invalid(f"{source} holds {flaw}.")
    return files


def unwritable(names: Collection[str]) -> str:
    """Why these files cannot be written into one folder, if they cannot."""
    for name in names:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if not parts or _leads_outside(name):
            return f"a path that leads outside the chart: {name!r}"
        if len(name) > 1000 or len(parts) > 100 or any(len(part.encode(errors="replace")) > 255 for part in parts):
            return f"a path that is too long: {name[:60]!r}"
        if clash := next((parent for parent in accumulate(parts[:-1], "{}/{}".format) if parent in names), None):
            return f"{clash!r} as both a file and a folder"
    return ""


def _leads_outside(name: str) -> bool:
    return name.startswith("/") or ".." in name.split("/") or "\0" in name


def _inflated(archive: bytes, budget: Budget) -> bytes:
    """Not with the gzip module, which takes many seconds over padding or over a million empty streams."""
    if not archive.startswith(b"\x1f\x8b"):
        raise ValueError("it is not compressed with gzip, as `helm package` does it")
    plain, stream = io.BytesIO(), zlib.decompressobj(wbits=31)
    for start in range(0, len(archive), _CHUNK):
        chunk = archive[start : start + _CHUNK]
        while chunk:
            if stream.eof:
                if not chunk.startswith(b"\x1f"):
                    return plain.getvalue()
                budget.spend(members=1)
                stream = zlib.decompressobj(wbits=31)
            budget.spend(size=plain.write(stream.decompress(chunk, budget.size + 1)))
            chunk = stream.unused_data
    if not stream.eof:
        raise ValueError("it is cut off")
    return plain.getvalue()


def members(archive: bytes, budget: Budget) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    """All but the folders."""
    headers = _Headers(plain := _inflated(archive, budget))
    with tarfile.open(fileobj=headers, mode="r:") as tar:
        for member in tar:
            budget.spend(members=max(1, headers.length / _HEADER_BYTES_PER_MEMBER))
            headers.length, tar.pax_headers = 0, {}  # Helm ignores global headers, and they would pile up
            if member.issparse() or member.size < 0:
                raise ValueError(f"{member.name[:200]!r} is not an ordinary file")
            if not member.isdir():
                size = member.size if member.isreg() else 0  # Helm follows no link: it sees an empty file
                yield member, plain[member.offset_data : member.offset_data + size]
