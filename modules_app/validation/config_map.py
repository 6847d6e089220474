"""A manifest of the ConfigMap, read as the API server and then the controller would."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modules_app.validation.report import ERROR, WARNING, Report, shown
from modules_app.values.config import ConfigData
from modules_app.values.layers import Layers
from modules_app.values.violations import Violations, dotted
from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree, at

MAX_BYTES = 16 << 20


@dataclass(frozen=True)
class Manifest:
    report: Report
    file: Path
    config: ConfigData

    @classmethod
    def read(cls, report: Report, file: Path, name: str) -> "Manifest":
        """`name` chooses among several ConfigMaps in the file."""
        data, source = {}, shown(file)
        with report.catching(file):
            for key, value in _data(file, source, name).items():
                if isinstance(value, str | None):
                    data[key] = value or ""
                else:
                    advice = f"write `{key}: |` above it" if isinstance(value, dict | list) else "put it in quotes"
                    report.add(ERROR, file, f"{source}: `data.{key}` must be text; {advice}.")
            report.checked["ConfigMap key"] += len(data)
        return cls(report, file, ConfigData(source, data))

    def flag(self, key: str) -> bool | None:
        with self.report.catching(self.file):
            self.config.in_maintenance(key)
        with self.report.catching(self.file):
            return self.config.flag(key)
        return None

    def laid_over(self, layers: Layers, *, is_wanted: bool) -> Layers:
        """The controller does not check the settings of a disabled module, so their faults are only warnings."""
        source, section = self.config.source(layers.key), {}
        with self.report.catching(self.file):
            section = self.config.section(layers.key)
        try:
            return layers.with_config(section, source)
        except Violations as violations:
            for path, message in violations.found:
                text = f"{source}: {dotted((layers.key, *path))} {message}."
                self.report.add(ERROR if is_wanted else WARNING, self.file, text)
            return replace(layers, config={})

    def check_keys(self, module_keys: Iterable[str]) -> None:
        for key, meant in self.config.unknown_keys(module_keys):
            hint = f" Did you mean {meant}?" if meant else ""
            self.report.add(WARNING, self.file, f"{self.config.source(key)} is used by no module.{hint}")


def _data(file: Path, source: str, name: str) -> Tree:
    with file.open("rb") as opened:
        documents = yaml.load_all(opened.read(MAX_BYTES + 1), source, MAX_BYTES)
    found = [item for document in documents for item in _objects(document) if item.get("kind") == "ConfigMap"]
    if len(found) > 1:
        found = [item for item in found if at(item, "metadata", "name") == name]
        if not found:
            raise Invalid(f"{source} holds several ConfigMaps, and none is {name}. Set ADDON_OPERATOR_CONFIG_MAP.")
    if not found:
        raise Invalid(f"{source} holds no object with `kind: ConfigMap`.")
    if unknown := found[-1].keys() - {"apiVersion", "kind", "metadata", "data", "binaryData", "immutable"}:
        raise Invalid(f"{source}: `{min(unknown)}` is not a field of a ConfigMap. Settings belong under `data`.")
    if not isinstance(data := found[-1].get("data"), dict | None):
        raise Invalid(f"{source}: `data` must be a mapping.")
    return data or {}


def _objects(document: Any) -> list[Tree]:
    items = at(document, "items")
    return [item for item in (items if isinstance(items, list) else [document]) if isinstance(item, dict)]
