"""What Git and OCI sources have in common: their versions, and finding the module tree in one."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from modules_app.folders import packed
from modules_app.folders.oversights import MODULE_FILES, MODULE_FOLDERS, NUMBERED
from modules_app.sources import setting
from modules_app.sources.setting import Source
from project.common.errors import Invalid
from project.operations.planning import listed
from releases_app.charts import ordering

TAG, BRANCH, REVISION = "tag", "branch", "revision"
MAX_ARCHIVE_BYTES = 50 << 20

# It never starts with a dash, so no program takes it for an option.
_VERSION = re.compile(r"\w[\w.+/@:-]{0,199}")


class UnknownVersion(Invalid):
    code = "unknown-version"
    title = "The source has no such version"


@dataclass(frozen=True)
class Version:
    name: str
    kind: str
    revision: str = ""  # a commit, or the digest of a manifest. A registry does not list those


@dataclass(frozen=True)
class Fetched:
    version: Version
    entries: packed.Entries
    has_global_hooks: bool


def checked(version: str) -> str:
    if not _VERSION.fullmatch(version := version.strip()):
        raise Invalid(f"`version` must be a tag, a branch, a commit or a digest, not {version[:80]!r}.")
    return version


def in_order(versions: Collection[Version]) -> list[Version]:
    """Numbered tags first, and the highest of those."""
    rank = {name: place for place, name in enumerate(ordering.newest_first(each.name for each in versions))}
    usable = (each for each in versions if _VERSION.fullmatch(each.name))
    return sorted(usable, key=lambda each: (each.kind != TAG, rank.get(each.name, len(rank)), each.name))


def unknown(source: Source, version: str, versions: Collection[Version]) -> UnknownVersion:
    others = f"It has {listed(each.name for each in in_order(versions))}." if versions else "It lists none at all."
    return UnknownVersion(f"The source {source.name} has no version {version}. {others}")


def folder_of_tree(source: Source, paths: Collection[str]) -> str:
    """Unless the settings say: the top, a `modules` folder, or the one folder that an archive wraps all in."""
    if source.path is not None:
        if source.path and not any(path.startswith(f"{source.path}/") for path in paths):
            raise Invalid(
                f"This version has no folder {source.path}, which {setting.variable(source.name, 'PATH')} names."
            )
        return source.path
    folders = {path.partition("/")[0] for path in paths if "/" in path and not path.startswith(".")}
    if any(map(NUMBERED.match, folders)):
        return ""
    if "modules" in folders:
        return "modules"
    if len(folders) != 1:
        return ""
    (only,) = folders
    inside = [path.removeprefix(f"{only}/") for path in paths if path.startswith(f"{only}/")]
    if any(path.partition("/")[0] in (*MODULE_FILES, *MODULE_FOLDERS) for path in inside):
        return ""
    return f"{only}/{folder_of_tree(source, inside)}".rstrip("/")


def has_global_hooks(paths: Collection[str], folder: str) -> bool:
    """In the tree or beside it."""
    places = tuple(f"{each}/global-hooks/".lstrip("/") for each in (folder, folder.rpartition("/")[0]))
    return any(path.startswith(places) for path in paths)
