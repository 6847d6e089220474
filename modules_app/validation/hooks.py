"""Asks each hook for its configuration, and looks for scripts that would never run."""

from dataclasses import replace
from pathlib import Path

from modules_app.folders import files, oversights
from modules_app.hooks import config, declarations
from modules_app.hooks.module_sdk import config as sdk_config
from modules_app.hooks.process import Script
from modules_app.validation.report import ERROR, WARNING, Report
from modules_app.values.names import GLOBAL
from project.common.trees import Tree
from project.processes import children
from releases_app.helm.offline import NO_CLUSTER

TIMEOUT = 30
_ENVIRONMENT = {**NO_CLUSTER, "PYTHONDONTWRITEBYTECODE": "1"}


def check_module(report: Report, module: Path, module_name: str, settings: Tree) -> None:
    for check in _check(report, module / "hooks", module.parent, config.Place.MODULE, module_name):
        _check_settings(report, check, settings)
    script, name = module / "enabled", f"{module.name}/enabled"
    if not script.is_file():
        return
    if not files.is_executable(script):
        report.add(ERROR, script, f"{name} is not executable (chmod +x).")
    first_line = oversights.head(script).partition(b"\n")[0]
    if not first_line.startswith((b"#!", b"\x7fELF")):
        report.add(
            ERROR, script, f"{name} must begin with an interpreter, such as #!/bin/bash, and no byte order mark."
        )
    elif first_line.startswith(b"#!") and first_line.endswith(b"\r"):
        report.add(ERROR, script, f"{name} has Windows (CRLF) line endings; save it with LF.")


def check_global(report: Report, folder: Path) -> None:
    folder = files.global_hooks_folder(folder)
    _check(report, folder, folder, config.Place.GLOBAL, GLOBAL)


def check_shell(report: Report, folder: Path) -> None:
    _check(report, folder, folder, config.Place.SHELL)


def _check(report: Report, folder: Path, named_from: Path, place: config.Place, module: str = "") -> list[Script]:
    """Returns the settings checks among them."""
    hooks, idle = set(files.hooks_in(folder)), oversights.idle_hooks(folder, named_from)
    found, checks = list[sdk_config.Declared](), list[Script]()
    for path in sorted({*hooks, *idle}):
        name = str(path.relative_to(named_from))
        if path in idle:
            report.add(WARNING, path, idle[path])
        if path in hooks:
            with report.catching(path):
                report.checked["hook"] += 1
                venv = folder / "venv" if place is config.Place.MODULE else None
                cwd = path.parent if place is config.Place.SHELL else None
                script = Script(path, name, children.Unconditional(), TIMEOUT, _ENVIRONMENT, None, venv, cwd, module)
                declared = declarations.of(script, place)
                report.checked["hook"] += len(declared) - 1
                sdk_config.require_one_readiness_hook([*found, *declared])
                found += declared
                checks += [
                    replace(declarations.for_sdk(script, each.arguments), name=each.name)
                    for each in declared
                    if each.arguments == sdk_config.CHECK
                ]
    return checks


def _check_settings(report: Report, check: Script, settings: Tree) -> None:
    """Only warns, since the check may need a cluster, or settings that are not given here."""
    result = check.exchange({"SETTINGS_PATH": settings}, ())
    if result.problem:
        report.add(WARNING, check.path, str(result.problem))
    elif result.warnings:
        report.add(WARNING, check.path, f"{check.name} warns: {result.warnings}")
