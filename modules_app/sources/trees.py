"""Getting the files of a version into the database, and keeping them there for as long as they may be needed."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from modules_app.folders import packed
from modules_app.models import Module, SourceTree
from modules_app.models.sources import KEPT_INSTALLED, place_of, restored
from modules_app.sources import git, pins, registry, remote, setting
from modules_app.sources.pins import History, Pin
from modules_app.sources.remote import REVISION, TAG, Version
from modules_app.sources.setting import Source
from project.common import scratch
from project.common.errors import Conflict, Problem, TooLarge
from project.storage.transactions import writing

KEPT_PREVIEWED = 10

_GLOBAL_HOOKS = "This version's global-hooks folder is not used. Global hooks come only from GLOBAL_HOOKS_DIR."


class Moved(Conflict):
    code = "moved-tag"
    title = "The tag has moved"


def available(source: Source) -> list[Version]:
    return remote.in_order(registry.versions(source) if source.kind == "oci" else git.versions(source))


def resolve(source: Source, name: str) -> Version:
    return registry.resolve(source, name) if source.kind == "oci" else git.resolve(source, name)


def _fetch(source: Source, version: Version) -> remote.Fetched:
    return registry.fetch(source, version) if source.kind == "oci" else git.fetch(source, version)


def choose(source: Source, name: str, history: History) -> tuple[Pin, list[str]]:
    """Fetches and keeps that version. Also returns what a plan should say about it."""
    name = remote.checked(name)
    if kept := SourceTree.objects.filter(source=source.name, digest=name).defer("archive").first():
        return Pin(version=name, kind=REVISION, revision=kept.revision, digest=name), []
    version = (fetched := _fetch(source, resolve(source, name))).version
    pin = Pin(version=version.name, kind=version.kind, revision=version.revision, digest=packed.digest(fetched.entries))
    earlier = next((each for each in history if each.kind == pin.kind == TAG and each.version == pin.version), None)
    if earlier and earlier.revision != pin.revision and earlier.digest != pin.digest:
        raise Moved(
            f"The tag {pin.version} of {source.name} has moved: it was {earlier.short_revision} when it was installed, "
            f"and is {pin.short_revision} now. To take what it holds now, name the version {pin.revision}."
        )
    _keep(source, pin, fetched.entries)
    return pin, [_GLOBAL_HOOKS] * fetched.has_global_hooks


def ensure(source: Source, pin: Pin) -> Path:
    """Its folder on this machine. Only if neither that nor the database has it is it fetched, by its revision."""
    if not SourceTree.objects.filter(source=source.name, digest=pin.digest).exists():
        entries: packed.Entries = {}
        with suppress(OSError):
            entries = packed.read(place_of(source.name, pin.digest))
        if packed.digest(entries) != pin.digest:
            entries = _fetch(source, Version(pin.version, REVISION, pin.revision)).entries
        if packed.digest(entries) != pin.digest:
            advice = f"Check its address and {setting.variable(source.name, 'PATH')}."
            raise Conflict(f"The source {source.name} gives other files for {pin.label} than it did before. {advice}")
        _keep(source, pin, entries)
    return restored(source.name, pin.digest)


def roots(histories: Mapping[str, History]) -> tuple[dict[Path, str], dict[str, str]]:
    """The installed trees with their sources' names, and for each that cannot be had, why not."""
    found, missing = dict[Path, str](), {}
    for name, history in histories.items():
        try:
            found |= {ensure(setting.named(name), pin): name for pin in history[:1]}
        except Problem as problem:
            missing[name] = f"{name} is at {history[0].label}, whose files are not here. {problem}"
    return found, missing


def entries_of(source: str, digest: str) -> packed.Entries | None:
    tree = SourceTree.objects.filter(source=source, digest=digest).first()
    return tree.entries if tree else None


def _keep(source: Source, pin: Pin, entries: packed.Entries) -> None:
    what, same = f"{pin.version} of {source.name}", SourceTree.objects.filter(source=source.name, digest=pin.digest)
    with writing() as now:
        if same.update(revision=pin.revision, fetched_at=now):
            return
    with scratch.folder() as trial:
        packed.write(entries, trial, what)
    if len(archive := packed.pack(entries)) > remote.MAX_ARCHIVE_BYTES:
        raise TooLarge(f"{what} is over {remote.MAX_ARCHIVE_BYTES >> 20} MiB when it is compressed.")
    fields = {"revision": pin.revision, "archive": base64.b64encode(archive).decode()}
    with writing() as now:
        if not same.exists():
            SourceTree.objects.create(source=source.name, digest=pin.digest, fetched_at=now, **fields)
        _prune(source.name)


def _prune(source: str) -> None:
    """One that is needed after all is fetched again."""
    installed = list(dict.fromkeys(each.digest for each in pins.loaded(source)))[:KEPT_INSTALLED]
    in_use = [*installed, *(module.source_digest for module in Module.objects.of_source(source).only("path"))]
    others = SourceTree.objects.filter(source=source).exclude(digest__in=in_use).order_by("-fetched_at")
    SourceTree.objects.filter(id__in=list(others.values_list("id", flat=True)[KEPT_PREVIEWED:])).delete()
