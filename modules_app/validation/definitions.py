"""A module's own files. Discovery stops at a module's first fault, so each file is read here by itself."""

import difflib
from collections.abc import Collection, Sequence
from pathlib import Path

from modules_app.folders import crds, files, openapi
from modules_app.folders.discovery import FLAGS, Found, definition_faults
from modules_app.validation.report import ERROR, WARNING, Report
from modules_app.values.dialect import is_names
from modules_app.values.names import ENABLED_SUFFIX, parse_flag
from modules_app.values.schemas import CONFIG_FILE, VALUES_FILE, Schemas
from project.common.errors import Invalid
from project.common.trees import Tree


def mapping(report: Report, file: Path, source: str) -> Tree:
    with report.catching(file):
        return files.read_mapping(file, source)
    return {}


def section(report: Report, values: Tree, key: str, file: Path, source: str) -> Tree:
    """As an entry of `Layers.files`."""
    if not isinstance(found := values.get(key), dict | None):
        report.add(ERROR, file, f"{source}: `{key}` must be a mapping.")
    return {"source": source, "values": found if isinstance(found, dict) else {}}


def values_files(report: Report, module: Found, root_values: Tree) -> tuple[list[Tree], bool | None]:
    """Its sections of both files, and whether they enable it."""
    own_file, own_source = module.path / "values.yaml", f"{module.path.name}/values.yaml"
    own_values, flag_key = mapping(report, own_file, own_source), module.key + ENABLED_SUFFIX
    _warn_of_misspellings(report, own_values, (module.key, flag_key), own_file, own_source)
    sections, flag = [], None
    for values, file, source in (
        (root_values, module.path.parent / "values.yaml", "values.yaml"),
        (own_values, own_file, own_source),
    ):
        sections.append(section(report, values, module.key, file, source))
        if (written := values.get(flag_key)) is not None and (flag := parse_flag(written)) is None:
            report.add(ERROR, file, f"{source}: {flag_key} must be true or false.")
    return sections, flag


def check_module_yaml(report: Report, module: Found, names: Collection[str], *, is_alone: bool) -> None:
    file, source = module.path / "module.yaml", f"{module.path.name}/module.yaml"
    definition, level = mapping(report, file, source), WARNING if is_alone else ERROR
    _warn_of_misspellings(report, definition, ("requires", *FLAGS), file, source)
    for fault in definition_faults(definition, source):
        report.add(ERROR, file, fault)
    for name in definition["requires"] if is_names(definition.get("requires")) else ():
        if name not in names:  # a module that is checked alone may get its neighbours later
            report.add(level, file, f"{source}: `requires` names {name}, which is not a module.")


def schemas(report: Report, owner: Path) -> Schemas:
    folder, source = owner / "openapi", f"{owner.name}/openapi"
    for name in (CONFIG_FILE, VALUES_FILE):
        mapping(report, folder / name, f"{source}/{name}")
    try:
        return openapi.load(folder, source)
    except Invalid as problem:
        name = CONFIG_FILE if str(problem).startswith(f"{source}/{CONFIG_FILE}") else VALUES_FILE
        report.add(ERROR, folder / name, str(problem))
        return Schemas()


def check_crds(report: Report, module: Path, skipped_prefixes: Sequence[str]) -> None:
    paths = [path for path in files.walk(module / "crds") if not path.name.startswith(tuple(skipped_prefixes))]
    sources = {path: str(path.relative_to(module.parent)) for path in paths}
    for path, source in sources.items():
        if path.suffix.lower() in (".yaml", ".yml") and path.suffix != ".yaml":
            report.add(WARNING, path, f"{source} is ignored: only files that end in .yaml are applied.")
    faulty: list[str] = []
    while True:  # reading stops at the first faulty file, so the next round skips that one
        try:
            report.checked["CRD"] += len(crds.read(module, [*skipped_prefixes, *faulty]))
            return
        except Invalid as problem:
            named = [path for path, source in sources.items() if source in str(problem) and path.name not in faulty]
            report.add(ERROR, named[0] if named else module / "crds", str(problem))
            if not named:
                return
            faulty.append(named[0].name)


def _warn_of_misspellings(report: Report, written: Tree, known: Sequence[str], file: Path, source: str) -> None:
    """Other keys are in order: Helm reads values.yaml too, and other tools read module.yaml."""
    by_lower = {name.lower(): name for name in known}
    for key in written:
        close = difflib.get_close_matches(key.lower()[:100], by_lower, n=1, cutoff=0.85)
        if close and by_lower[close[0]] not in written and key not in known:
            report.add(WARNING, file, f"{source}: `{key}` is not used. Did you mean `{by_lower[close[0]]}`?")
