"""Renders a module's chart with the values that are known before any hook has run."""

import re
import secrets
from pathlib import Path

from modules_app.folders import chart as module_chart
from modules_app.folders.dependencies import Remote
from modules_app.folders.discovery import NAME, Found
from modules_app.validation.report import ERROR, WARNING, Report
from project.common import yaml
from project.common.masking import Masker
from project.common.trees import Tree
from releases_app.helm import binary, offline
from releases_app.helm.charts import Chart
from releases_app.helm.failures import HelmFailed

MAX_SYNTAX_ERRORS = 20

_TEMPLATE = re.compile(r"[^\s/(\"]+/((?:charts/[^\s/]+/)*templates/[^\s:)\"]+)")
_SYNTAX = re.compile(r"(?<!YAML )parse error (at|in) \(")
_NO_SUCH_TEMPLATE = re.compile(r'no template "[^"]+" associated|template "[^"]+" not defined')
_DEPENDS_ON_VALUES = re.compile(
    r"execution error|executing \"|YAML parse error|values don't meet|requires kubeVersion|type mismatch on"
)


def check(report: Report, module: Found, values: Tree, namespace: str) -> None:
    if not module_chart.has_chart(module.path):
        return
    # A bad name has been reported, and must not hide the faults of the templates.
    name = module.name if NAME.fullmatch(module.name) else "module"
    chart, wanted = module_chart.with_local_dependencies(module.path, name)
    if wanted:
        report.add(
            WARNING,
            module.path / "Chart.yaml",
            f"{module.path.name} needs {', '.join(map(str, wanted))}. The server fetches that from its registered "
            "repositories, so only the syntax of the templates was checked.\n"
            "To have the chart rendered here, run `helm dependency build` in a copy of the folder.",
        )
        chart = module_chart.including(chart, {f"{each.within}charts/{each.name}": _empty(each) for each in wanted})
    try:
        _render(report, module.path, name, chart, values, namespace, only_syntax=bool(wanted))
    except binary.HelmMissing as problem:
        report.add(WARNING, module.path.parent, f"No chart was rendered. {problem}")
    except OSError as error:
        advice = "Point TMPDIR at a folder that can be written."
        report.add(WARNING, module.path.parent, f"Charts could not be copied for Helm: {error.strerror}. {advice}")
    else:
        report.checked["chart"] += not wanted


def _empty(dependency: Remote) -> Chart:
    return Chart({"Chart.yaml": yaml.dump({"apiVersion": "v2", "name": dependency.name, "version": "0.0.0"}).encode()})


def _render(
    report: Report, folder: Path, release: str, chart: Chart, values: Tree, namespace: str, *, only_syntax: bool
) -> None:
    """Helm stops at the first template that it cannot parse, so the next round goes without that one."""
    masker = Masker(secrets.token_bytes()).learn_values(values)
    for attempt in range(MAX_SYNTAX_ERRORS):
        try:
            offline.render(release, namespace, chart, values)
            return
        except HelmFailed as failure:
            message = str(failure).removeprefix("Helm failed: ")
        is_syntax = bool(_SYNTAX.search(message))
        if (attempt or only_syntax) and not is_syntax:
            return
        template = found[1] if (found := _TEMPLATE.search(message)) and found[1] in chart.files else ""
        file = folder / (template or ("Chart.yaml" if "Chart.yaml" in message or "metadata" in message else ""))
        text = f"{file.relative_to(folder.parent)}: {masker.text(message)}"
        if not is_syntax and _may_be_cured(message, chart.files.get(template)):
            report.add(WARNING, file, f"{text}\nValues from hooks or the ConfigMap, or a real cluster, may cure this.")
        elif "cannot load values.yaml" not in message or not report.has_error_in(folder / "values.yaml"):
            report.add(ERROR, file, text)
        if not (is_syntax and template):
            return
        chart = Chart({name: content for name, content in chart.files.items() if name != template})


def _may_be_cured(message: str, template: bytes | None) -> bool:
    is_fixed_text = template is not None and b"{{" not in template
    return bool(_DEPENDS_ON_VALUES.search(message)) and not is_fixed_text and not _NO_SUCH_TEMPLATE.search(message)
