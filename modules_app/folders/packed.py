"""A module tree as one value: its digest, its archive, and writing it to a folder that nothing leads out of."""

import hashlib
import io
import os
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from modules_app.folders import files
from project.common import tarballs
from project.common.errors import Invalid

FILE, PROGRAM, LINK = "file", "executable", "link"


@dataclass(frozen=True)
class Entry:
    kind: str
    content: bytes  # of a link, where it leads


Entries = Mapping[str, Entry]  # by path


def digest(entries: Entries) -> str:
    """Clusters have it on record, so it must stay the same for the same files."""
    whole = hashlib.sha256()
    for path, entry in sorted(entries.items()):
        whole.update(b"%s\0%s\0%s" % (os.fsencode(path), entry.kind.encode(), hashlib.sha256(entry.content).digest()))
    return f"sha256:{whole.hexdigest()}"


def pack(entries: Entries) -> bytes:
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz", compresslevel=6) as tar:
        for path, entry in entries.items():
            member = tarfile.TarInfo(path)
            if entry.kind == LINK:
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(entry.content)
            else:
                member.size, member.mode = len(entry.content), 0o755 if entry.kind == PROGRAM else 0o644
            tar.addfile(member, io.BytesIO(entry.content))
    return archive.getvalue()


def unpack(archive: bytes, budget: tarballs.Budget) -> Entries:
    entries: dict[str, Entry] = {}
    if not archive.startswith(b"\x1f\x8b"):
        raise Invalid(f"{budget.source} is not a tar archive, plain or compressed with gzip.")
    try:
        for member, content in tarballs.members(archive, budget):
            if member.isreg():
                entry = Entry(PROGRAM if member.mode & 0o111 else FILE, content)
            elif member.issym():
                entry = Entry(LINK, os.fsencode(member.linkname))
            elif member.islnk() and tidy(member.linkname) in entries:
                budget.spend(size=len((entry := entries[tidy(member.linkname)]).content))
            else:
                raise ValueError(f"{member.name[:200]!r} is neither a file nor a link to one inside it")
            entries[tidy(member.name)] = entry
    except (ValueError, OverflowError, IndexError, zlib.error, tarfile.TarError) as error:
        raise Invalid(f"{budget.source} cannot be unpacked: {error}.") from None
    return entries


def tidy(path: str) -> str:
    return "/" * path.startswith("/") + "/".join(part for part in path.split("/") if part not in ("", "."))


def below(entries: Entries, folder: str) -> Entries:
    prefix = f"{tidy(folder)}/" if tidy(folder) else ""
    return {path.removeprefix(prefix): entry for path, entry in entries.items() if path.startswith(prefix)}


def read(folder: Path) -> Entries:
    """The inverse of `write`."""
    return {
        str(path.relative_to(folder)): Entry(LINK, os.fsencode(path.readlink()))
        if path.is_symlink()
        else Entry(PROGRAM if files.is_executable(path) else FILE, path.read_bytes())
        for path in folder.rglob("*")
        if path.is_symlink() or (path.is_file() and "__pycache__" not in path.parts)
    }


def write(entries: Entries, folder: Path, source: str, *, is_durable: bool = False) -> None:
    """Into an empty folder. No path lies below another, so nothing is written through a link."""
    if flaw := tarballs.unwritable(entries):
        raise Invalid(f"{source} holds {flaw.replace('outside the chart', 'outside its tree')}.")
    if odd := next((name for name in entries if not name.isprintable()), None):
        raise Invalid(f"{source} holds a path that is not readable text: {odd[:200]!r}.")
    links = {name: os.fsdecode(entry.content) for name, entry in entries.items() if entry.kind == LINK}
    for name, entry in entries.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name not in links:
            with path.open("xb") as file:
                file.write(entry.content)
                file.flush()
                if is_durable:
                    os.fsync(file.fileno())
            path.chmod(0o555 if entry.kind == PROGRAM else 0o444)
        elif 0 < len(links[name]) <= 1000 and links[name].isprintable():
            path.symlink_to(links[name])
    for name, target in links.items():
        leads_to = Path(os.path.realpath(folder / name))
        if target.startswith("/") or not (folder / name).is_symlink() or not leads_to.is_relative_to(folder.resolve()):
            raise Invalid(f"{source} holds a link that leads outside its tree: {name} -> {target[:200]!r}.")
    if links:
        _require_small(folder, tarballs.Budget(f"{source}, with its links followed,"))


def _require_small(folder: Path, budget: tarballs.Budget) -> None:
    """A few links to folders can stand for any number of files."""

    def enter(name: str) -> bool:
        budget.spend(members=1)
        return True

    for path in files.walk(folder, enter):
        budget.spend(path.stat().st_size, members=1)
