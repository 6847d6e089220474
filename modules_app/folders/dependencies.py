"""The charts that a chart's folder declares and does not hold in charts/, and what its lock file says of them."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from modules_app.folders import files
from project.common import downloads
from project.common.errors import Invalid
from project.common.trees import Tree, mappings_at
from releases_app.charts import entries, ordering
from releases_app.guards.semver_ranges import SEMVER
from releases_app.helm.charts import Chart, Dependency

DECLARING = ("Chart.yaml", "requirements.yaml")
LOCKS = ("Chart.lock", "requirements.lock")
LOCAL = "file://"

_REGISTERED_NAME = re.compile(r"(?:@|alias:)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Remote:
    """A dependency that comes from a repository."""

    name: str
    version: str  # the lock file's, or else as declared, which may be a range
    repository: str
    alias: str = ""
    within: str = ""  # the path of the subchart that needs it, with a slash at the end

    def __str__(self) -> str:
        source = self.repository if self.registered_name else downloads.shown(self.repository)
        return " ".join(filter(None, (self.name, self.version, "from", source)))

    @property
    def registered_name(self) -> str:
        """Empty if it names its repository by address."""
        return found[1] if (found := _REGISTERED_NAME.fullmatch(self.repository)) else ""

    @property
    def place(self) -> str:
        return self.within + (self.alias or self.name)

    def admits(self, entry: Tree) -> bool:
        """Whether an entry of a lock file can be for this. Helm writes the address there in place of `@name`."""
        version, address = str(entry.get("version")), str(entry.get("repository"))
        is_same_source = bool(self.registered_name) or address.rstrip("/") == self.repository.rstrip("/")
        is_in_range = ordering.parse(version) is not None and SEMVER.admits(self.version, version)
        return entry.get("name") == self.name and is_same_source and (is_in_range or version == self.version)


def lacking(chart: Chart) -> list[Dependency]:
    """Without those that name no repository, which can only be in charts/."""
    return [each for each in chart.dependencies if each.repository and not each.included]


def local_folder(owner: Path, dependency: Dependency, module: Path) -> Path:
    """`owner` is the folder that declares it: the module's, or that of another local dependency."""
    root, written = module.parent, dependency.repository.removeprefix(LOCAL)
    # Libraries lie beside a folder named modules. Beside /modules lies the whole machine.
    tree = root.parent if root.name == "modules" and root.resolve().parent != Path("/") else root
    if written.isprintable() and not written.startswith("/"):
        folder = Path(os.path.realpath(owner / written))
        if any(folder.is_relative_to(each.resolve()) for each in (tree, module)):
            return folder
    raise Invalid(
        f"{owner.name}: the dependency {dependency.repository} must be a relative path inside {tree}. "
        "Keep shared charts in a hidden folder among the modules, such as .lib."
    )


def require_match(owner: Path, dependency: Dependency, found: Chart) -> None:
    if found.name != dependency.name or not SEMVER.admits(dependency.version, found.version):
        wanted = f"{dependency.name} {dependency.version}".strip()
        raise Invalid(f"{owner.name} depends on {wanted}, but {dependency.repository} holds {found.label}.")


def remote(folder: Path, chart: Chart) -> list[Remote]:
    wanted = [_checked(folder, each) for each in lacking(chart) if not each.repository.startswith(LOCAL)]
    if not wanted or not (lock := next((name for name in LOCKS if (folder / name).is_file()), "")):
        return wanted
    source = f"{folder.name}/{lock}"
    return locked(wanted, mappings_at(files.read_mapping(folder / lock, source), "dependencies"), source)


def locked(wanted: Sequence[Remote], lock: Sequence[Tree], source: str) -> list[Remote]:
    """A lock file has no aliases, so a chart that is declared twice is told apart by the order."""
    unused, found = list(lock), []
    for each in wanted:
        if (entry := next(filter(each.admits, unused), None)) is None:
            others = [str(other.get("version")) for other in unused if other.get("name") == each.name]
            has = f"it has {each.name} {others[0]}" if others else f"it lacks {each.name}"
            if any(each.admits({**other, "repository": each.repository}) for other in unused):
                has += " from another repository"
            raise Invalid(f"{source} is out of date: the chart needs {each}, and {has}. Run `helm dependency update`.")
        unused.remove(entry)
        found.append(replace(each, version=str(entry["version"])))
    return found


def _checked(folder: Path, dependency: Dependency) -> Remote:
    found = Remote(dependency.name, dependency.version, dependency.repository, dependency.alias)
    try:
        if not entries.NAME.fullmatch(found.name):
            raise Invalid("`name` must be the name of a chart.")
        if not entries.NAME.fullmatch(found.registered_name):
            downloads.require_address(found.repository, "`repository`", ("https", "http", "oci"))
        SEMVER.require_constraint(found.version)
    except Invalid as problem:
        raise Invalid(f"{folder.name}: the dependency {found.name[:100]!r} cannot be fetched. {problem}") from None
    return found
