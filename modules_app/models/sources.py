"""The versions of module sources: their files, and which one is installed.

Machines have different data folders, so a row names a source's file as `source:NAME/DIGEST/PATH`.
"""

import base64
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.db import models

from modules_app.folders import packed
from project.common import tarballs
from project.common.errors import Unavailable
from project.storage.fields import EncryptedField

PREFIX = "source:"
KEPT_INSTALLED = 10
_UNUSED_SECONDS = 24 * 3600


class SourceTree(models.Model):
    """The files of one version."""

    source = models.CharField(max_length=63)
    digest = models.CharField(max_length=71)  # of its files
    revision = models.CharField(max_length=71)  # a commit, or the digest of an OCI manifest
    archive = EncryptedField(default=str)  # in Base64
    fetched_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "digest"], name="one_tree_per_digest")]

    @property
    def entries(self) -> packed.Entries:
        # It was within the limits when it was fetched. The headers of this archive come on top.
        budget = tarballs.Budget(self.source, 2 * tarballs.MAX_UNPACKED_BYTES, 4 * tarballs.MAX_MEMBERS)
        return packed.unpack(base64.b64decode(self.archive), budget)


class InstalledVersion(models.Model):
    """A copy of the cluster's record."""

    source = models.CharField(max_length=63, unique=True)
    record = models.JSONField()


def _home() -> Path:
    return Path(settings.DATA_DIR, "module-sources").absolute()


def place_of(source: str, digest: str) -> Path:
    """Where this machine has a version, if it has it."""
    return _home() / source / digest.removeprefix("sha256:")


def unpacked(source: str, digest: str) -> Path:
    """Unpacks it at its first use here. The folder is missing only if the database lacks the version too."""
    folder = place_of(source, digest)
    if not folder.is_dir() and (tree := SourceTree.objects.filter(source=source, digest=digest).first()):
        try:
            with _drafted(tree) as draft:
                draft.rename(folder)
        except OSError as error:
            if not folder.is_dir():  # or another process was quicker
                raise Unavailable(f"{source} cannot be unpacked into {folder.parent}: {error.strerror}.") from None
        _remove_unused(source, folder.parent)
    return folder


def restored(source: str, digest: str) -> Path:
    """As `unpacked`, and puts back each file that is gone or edited. Others stay, as a running hook may need them."""
    folder = unpacked(source, digest)
    try:
        if packed.digest(found := packed.read(folder)) == digest:
            return folder
        tree = SourceTree.objects.get(source=source, digest=digest)
        if damaged := [path for path, entry in tree.entries.items() if found.get(path) != entry]:
            with _drafted(tree) as draft:
                for path in damaged:
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (draft / path).replace(folder / path)
    except OSError as error:
        raise Unavailable(f"The copy of {source} in {folder} is damaged ({error.strerror}). Remove it.") from None
    return folder


@contextmanager
def _drafted(tree: SourceTree) -> Iterator[Path]:
    (parent := _home() / tree.source).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".", ignore_cleanup_errors=True) as draft:
        packed.write(tree.entries, Path(draft), tree.source, is_durable=True)
        yield Path(draft)


def _remove_unused(source: str, parent: Path) -> None:
    """After a lost database, the earlier versions are only here."""
    records = InstalledVersion.objects.filter(source=source).values_list("record", flat=True)
    installed = list(dict.fromkeys(pin["digest"] for record in records for pin in record))[:KEPT_INSTALLED]
    in_database = SourceTree.objects.filter(source=source).values_list("digest", flat=True)
    kept = {place_of(source, digest) for digest in (*installed, *in_database)}
    with suppress(OSError):
        for folder in set(parent.iterdir()) - kept:
            if folder.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                # Renamed first, so that half a version never passes for a whole one.
                shutil.rmtree(folder.rename(parent / f".{folder.name.lstrip('.')}"), ignore_errors=True)


def stored_path(path: Path) -> str:
    """The same on every machine."""
    text, home = str(path), f"{_home()}/" if settings.MODULE_SOURCES else ""
    return PREFIX + text.removeprefix(home) if home and text.startswith(home) else text


def local_path(stored: str) -> Path:
    if not stored.startswith(PREFIX):
        return Path(stored)
    return unpacked(*version_of(stored)).joinpath(*stored.split("/")[2:])


def version_of(stored: str) -> tuple[str, str]:
    """The source and the digest. Both are empty for a path that is in no source."""
    if not stored.startswith(PREFIX):
        return "", ""
    source, digest, *_ = stored.removeprefix(PREFIX).split("/")
    return source, f"sha256:{digest}"
