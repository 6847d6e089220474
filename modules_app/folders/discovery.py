"""Finds the modules in the roots, in their order. A bad module is returned with its problem, and spoils no other."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modules_app.folders import chart, files, openapi, oversights
from modules_app.values.dialect import is_names
from modules_app.values.names import ENABLED_SUFFIX, GLOBAL, parse_flag, values_key
from modules_app.values.schemas import Schemas
from project.common.errors import Invalid
from project.common.trees import Tree

FLAGS = ("repairDrift", "guarded")  # of module.yaml

_FOLDER = re.compile(r"(?:([0-9]{1,9})-)?(.+)", re.DOTALL)
# It names a Helm release, and is a label's value.
NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,51}[a-z0-9])?")


@dataclass
class Found:
    name: str
    order: int
    path: Path
    files: list[Tree] = field(default_factory=list)  # its section of the root's values.yaml, then of its own
    schemas: Schemas = field(default_factory=Schemas)
    repairs_drift: bool | None = None
    is_guarded: bool = False
    flag: bool | None = None
    flag_file: str = ""
    requires: list[str] = field(default_factory=list)
    fingerprint: str = ""
    problem: str = ""
    warnings: list[str] = field(default_factory=list)  # about files that look as if they ran, and do not

    @property
    def key(self) -> str:
        return values_key(self.name)


@dataclass
class ModuleTree:
    modules: list[Found] = field(default_factory=list)
    root_values: dict[str, Tree] = field(default_factory=dict)  # by root or source; lacks those never readable
    unlisted_roots: list[Path] = field(default_factory=list)  # whose modules are not known to be gone
    problems: list[str] = field(default_factory=list)
    duplicates: list[tuple[Path, Path]] = field(default_factory=list)  # each ignored folder, and the one that counts
    notes: list[str] = field(default_factory=list)  # about roots that hold no module, or seem to be the wrong folder

    @property
    def warnings(self) -> list[str]:
        return [f"{ignored} is ignored, because {kept} has the same name." for ignored, kept in self.duplicates]

    @property
    def global_files(self) -> list[Tree]:
        several = len(self.root_values) > 1
        return [
            {"source": f"{root}/values.yaml" if several else "values.yaml", "values": values.get(GLOBAL) or {}}
            for root, values in self.root_values.items()
        ]


def module_folders(root: Path) -> list[Path]:
    return sorted(path for path in root.iterdir() if not path.name.startswith(".") and path.is_dir())


def split(folder_name: str) -> tuple[str, str]:
    """Its order number, if it has one, and the module's name."""
    number, name = _FOLDER.findall(folder_name)[0]
    return number, name


def discover(
    roots: Sequence[Path],
    unnumbered_order: int,
    last_good: Mapping[str, Tree] | None = None,
    sources: Mapping[Path, str] | None = None,
) -> ModuleTree:
    """`last_good` holds earlier `root_values`, which stand in for a root's values.yaml while that is broken.

    `sources` are further roots, each known by its source's name. They come first, so no folder displaces their modules.
    """
    tree, sources = ModuleTree(), sources or {}
    names = {**sources, **{root: str(root) for root in roots}}
    by_name: dict[str, Found] = {}
    for root, called in names.items():
        for folder in _read_root(tree, root, called, last_good or {}):
            if root in sources and not oversights.is_meant_as_module(folder):
                continue
            number, name = split(folder.name)
            if first := by_name.get(name):
                tree.duplicates.append((folder, first.path))
            else:
                by_name[name] = Found(name, int(number or unnumbered_order), folder)
    tree.modules = sorted(by_name.values(), key=lambda module: (module.order, module.name))
    keys = {GLOBAL: "the global values"}
    for module in tree.modules:
        try:
            module.warnings = list(oversights.idle_hooks(module.path / "hooks", module.path.parent).values())
            module.warnings += filter(None, [oversights.about_module(module.path)])
            _check_name(module, keys)
            root = module.path.parent
            _read_module(module, tree.root_values.get(names[root], {}), root if root in sources else None)
        except Invalid as problem:
            module.problem = str(problem)
        except OSError as error:
            module.problem = f"{error.filename} cannot be read: {error.strerror}."
    for module in tree.modules:
        module.problem = module.problem or _requirement_problem(module, by_name)
    return tree


def _read_root(tree: ModuleTree, root: Path, called: str, last_good: Mapping[str, Tree]) -> list[Path]:
    if called in last_good:
        tree.root_values[called] = last_good[called]
    try:
        folders = module_folders(root)
    except OSError as error:
        tree.problems.append(f"The modules folder {root} cannot be read: {error.strerror}.")
        tree.unlisted_roots.append(root)
        return []
    if note := oversights.about_root(root, folders):
        tree.notes.append(note)
    try:
        values = files.read_mapping(root / "values.yaml", source := f"{called}/values.yaml")
        _section(values, GLOBAL, source)
        tree.root_values[called] = values
    except Invalid as problem:
        tree.problems.append(str(problem))
    return folders


def _check_name(module: Found, keys: dict[str, str]) -> None:
    if not NAME.fullmatch(module.name):
        raise Invalid(
            f"The folder {module.path.name} cannot be a module: its name becomes a Helm release's, so it takes "
            "at most 53 lower-case letters, digits and dashes."
        )
    if module.key in keys:
        raise Invalid(f"The values key {module.key} of {module.path.name} is taken by {keys[module.key]}.")
    keys[module.key] = module.path.name


def _read_module(module: Found, root_values: Tree, within: Path | None) -> None:
    folder = module.path.name
    own_values = files.read_mapping(module.path / "values.yaml", f"{folder}/values.yaml")
    for values, source in ((root_values, "values.yaml"), (own_values, f"{folder}/values.yaml")):
        module.files.append({"source": source, "values": _section(values, module.key, source)})
        if (written := values.get(module.key + ENABLED_SUFFIX)) is not None:
            if (flag := parse_flag(written)) is None:
                raise Invalid(f"{source}: {module.key}{ENABLED_SUFFIX} must be true or false.")
            module.flag, module.flag_file = flag, source
    definition = files.read_mapping(module.path / "module.yaml", f"{folder}/module.yaml")
    for fault in definition_faults(definition, f"{folder}/module.yaml"):
        raise Invalid(fault)
    module.requires, module.repairs_drift = definition.get("requires") or [], parse_flag(definition.get("repairDrift"))
    module.is_guarded = bool(parse_flag(definition.get("guarded")))
    module.schemas = openapi.load(module.path / "openapi", f"{folder}/openapi", within)
    module.fingerprint = chart.fingerprint(module.path)


def definition_faults(definition: Tree, source: str) -> Iterator[str]:
    for key in FLAGS:
        if definition.get(key) is not None and parse_flag(definition[key]) is None:
            yield f"{source}: `{key}` must be true or false."
    if not is_names(definition.get("requires") or []):
        yield f"{source}: `requires` must be a list of module names."


def _section(values: Tree, key: str, source: str) -> Tree:
    if (section := values.get(key)) is None:
        return {}
    if not isinstance(section, dict):
        raise Invalid(f"{source}: `{key}` must be a mapping.")
    return section


def _requirement_problem(module: Found, modules: Mapping[str, Found]) -> str:
    source = f"{module.path.name}/module.yaml"
    if unknown := [name for name in module.requires if name not in modules]:
        return f"{source}: `requires` names {unknown[0]}, which is not a module."
    seen: set[str] = set()
    chains = [[module.name]]
    for chain in chains:
        for name in modules[chain[-1]].requires:
            if name == module.name:
                return f"{source}: `requires` goes in a circle: {' → '.join([*chain, name])}."
            if name in modules and name not in seen:
                seen.add(name)
                chains.append([*chain, name])
    return ""
