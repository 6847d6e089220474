"""Runs every check on a module tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modules_app import desired
from modules_app.folders import discovery, files, oversights
from modules_app.folders.discovery import Found
from modules_app.folders.oversights import MODULE_FILES, MODULE_FOLDERS, NUMBERED
from modules_app.validation import charts, definitions, hooks, values
from modules_app.validation.config_map import Manifest
from modules_app.validation.report import ERROR, WARNING, Report, shown
from modules_app.values.config import ConfigData
from modules_app.values.layers import Layers
from modules_app.values.names import ENABLED_MODULES, GLOBAL
from modules_app.values.schemas import CONFIG_FILE, VALUES_FILE, Schemas
from project.common.trees import Tree


@dataclass(frozen=True)
class Options:
    folder: Path
    config_map: Path | None
    global_hooks: Path | None
    shell_hooks: Path | None
    namespace: str
    config_map_name: str
    unnumbered_order: int
    skipped_crd_prefixes: Sequence[str]


@dataclass(frozen=True)
class Layout:
    """Which kind of folder was named: a modules root, the folder above one, or a single module."""

    root: Path | None
    global_hooks: Path | None = None
    only: Path | None = None  # the one module to check

    @classmethod
    def of(cls, folder: Path) -> "Layout":
        if any((folder / name).is_file() for name in MODULE_FILES):
            return cls(folder.parent, only=folder)
        root, global_hooks = (path if path.is_dir() else None for path in (folder / "modules", folder / "global-hooks"))
        if root or global_hooks:
            return cls(root, global_hooks)
        below = [path.name for path in discovery.module_folders(folder)]
        has_parts = any(name in MODULE_FOLDERS for name in below) or (NUMBERED.match(folder.name) and not below)
        if has_parts and not any(map(NUMBERED.match, below)):
            return cls(folder.parent, only=folder)
        return cls(folder)


def validate(options: Options) -> Report:
    report = Report()
    for folder in filter(None, (options.folder, options.global_hooks, options.shell_hooks)):
        if not folder.is_dir():
            report.add(ERROR, folder, f"{shown(folder)} is not a folder.")
    with report.catching(options.folder):
        if options.folder.is_dir():
            _Validation(report, options).run()
    return report


class _Validation:
    def __init__(self, report: Report, options: Options) -> None:
        self._report, self._options = report, options
        self._layout = Layout.of(options.folder)
        self._root = self._layout.root or options.folder
        self._global_hooks = options.global_hooks or self._layout.global_hooks
        self._manifest = options.config_map and Manifest.read(report, options.config_map, options.config_map_name)
        self._root_file = self._root / "values.yaml"
        self._root_values: Tree = {}
        self._enabled: list[str] = []

    def run(self) -> None:
        report, only = self._report, self._layout.only
        everything = self._discover()
        modules = [module for module in everything if only in (None, module.path)]
        report.checked["module"] = len(modules)
        if not modules and (only or not self._layout.root):  # discovery speaks for a root
            report.add(
                self._level_of_no_module, self._options.folder, f"No module was found in {shown(self._options.folder)}."
            )
        if not only:
            self._check_keys([module.key for module in everything])
        shared = self._global_values()
        own = [self._definition(module, {each.name for each in everything}) for module in modules]
        shared = {**shared, ENABLED_MODULES: self._enabled}
        for module, section in zip(modules, own, strict=True):
            if not module.problem and (emptiness := oversights.about_module(module.path)):
                report.add(WARNING, module.path, emptiness)
            with report.catching(module.path / "crds"):
                definitions.check_crds(report, module.path, self._options.skipped_crd_prefixes)
            with report.catching(module.path / "hooks"):
                hooks.check_module(report, module.path, module.name, section)
            with report.catching(module.path):
                # Hooks keep their values there by convention, so a template may count on the mapping.
                from_hooks: Tree = {"internal": {}} if files.module_hooks(module.path) else {}
                known = {module.key: from_hooks | section, GLOBAL: shared}
                charts.check(report, module, known, self._options.namespace)
        for folder, check in ((self._global_hooks, hooks.check_global), (self._options.shell_hooks, hooks.check_shell)):
            if folder:
                with report.catching(folder):
                    check(report, folder)

    def _discover(self) -> list[Found]:
        if not self._layout.root:
            return []
        tree, only = discovery.discover([self._root], self._options.unnumbered_order), self._layout.only
        self._root_values = definitions.mapping(self._report, self._root_file, "values.yaml")
        for problem in tree.problems if tree.unlisted_roots else ():
            self._report.add(ERROR, self._root, problem)
        for warning in tree.warnings:
            if not only or str(only) in warning:
                self._report.add(WARNING, self._root, warning)
        for note in () if only else tree.notes:
            level = ERROR if tree.modules else self._level_of_no_module  # what was taken for modules is none
            self._report.add(level, self._root, note)
        return tree.modules

    @property
    def _level_of_no_module(self) -> str:
        """Hooks alone are a use of their own, but an empty folder of them is no excuse."""
        shared, shell = self._global_hooks, self._options.shell_hooks
        has_hooks = (shared and files.global_hooks(shared)) or (shell and files.shell_hooks(shell))
        return WARNING if has_hooks and not self._layout.only else ERROR

    def _check_keys(self, module_keys: list[str]) -> None:
        for key, meant in ConfigData("", self._root_values).unknown_keys(module_keys):
            hint = f" Did you mean `{meant}`?" if meant else ""
            self._report.add(WARNING, self._root_file, f"values.yaml: `{key}` is used by no module.{hint}")
        if self._manifest:
            self._manifest.check_keys(module_keys)

    def _global_values(self) -> Tree:
        file = definitions.section(self._report, self._root_values, GLOBAL, self._root_file, "values.yaml")
        schemas = definitions.schemas(self._report, self._global_hooks) if self._global_hooks else Schemas()
        return self._values(Layers(GLOBAL, [file], schemas, {}, []), self._global_hooks or self._root, is_wanted=True)

    def _definition(self, module: Found, names: set[str]) -> Tree:
        """Returns the module's values."""
        report = self._report
        sections, file_flag = definitions.values_files(report, module, self._root_values)
        definitions.check_module_yaml(report, module, names, is_alone=bool(self._layout.only))
        schemas = definitions.schemas(report, module.path)
        if module.problem:  # a bad name, a circle of requirements, or what was reported above
            report.add(ERROR, module.path, module.problem)
        config_flag = self._manifest.flag(module.key) if self._manifest else None
        if is_wanted := desired.flag_of(
            module.key, in_file=file_flag, file="", from_hooks={}, in_config=config_flag
        ).value:
            self._enabled.append(module.name)
        return self._values(Layers(module.key, sections, schemas, {}, []), module.path, is_wanted=is_wanted)

    def _values(self, layers: Layers, owner: Path, *, is_wanted: bool) -> Tree:
        sources = {
            "values.yaml": self._root_file,
            f"{owner.name}/values.yaml": owner / "values.yaml",
            **{f"{owner.name}/openapi/{name}": owner / "openapi" / name for name in (CONFIG_FILE, VALUES_FILE)},
        }
        with self._report.catching(owner / "openapi"):
            values.check(self._report, layers, sources)
            return (self._manifest.laid_over(layers, is_wanted=is_wanted) if self._manifest else layers).unpatched
        return {}
