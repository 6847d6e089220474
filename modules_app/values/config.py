"""The content of the ConfigMap. Each key is read alone, so that a bad one spoils only its own module."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from modules_app.values.names import ENABLED_SUFFIX, GLOBAL, parse_flag, values_key
from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree

MAINTENANCE_SUFFIX = "Maintenance"
MAINTENANCE_MODE = "NoResourceReconciliation"


@dataclass(frozen=True)
class ConfigData:
    name: str
    data: Mapping[str, str]

    def section(self, key: str) -> Tree:
        return yaml.load_mapping(self.data.get(key, ""), self.source(key))

    def flag(self, key: str) -> bool | None:
        """None if the ConfigMap has no opinion."""
        if (text := self.data.get(key + ENABLED_SUFFIX)) is None:
            return None
        if (flag := parse_flag(text)) is None:
            raise Invalid(f'{self.source(key + ENABLED_SUFFIX)} must be "true" or "false", not {text[:40]!r}.')
        return flag

    def in_maintenance(self, key: str) -> bool:
        text = self.data.get(key + MAINTENANCE_SUFFIX, "").strip()
        if text.lower() not in ("", MAINTENANCE_MODE.lower()):
            raise Invalid(f"{self.source(key + MAINTENANCE_SUFFIX)} must be {MAINTENANCE_MODE} or empty.")
        return bool(text)

    def unknown_keys(self, module_keys: Iterable[str]) -> Iterator[tuple[str, str | None]]:
        """Each with the key that was probably meant."""
        suffixes = ("", ENABLED_SUFFIX, MAINTENANCE_SUFFIX)
        known = {name.lower(): name for name in (GLOBAL, *(key + end for key in module_keys for end in suffixes))}
        for key in sorted(self.data.keys() - known.values()):
            close = difflib.get_close_matches(values_key(key).lower(), known, n=1, cutoff=0.85)
            yield key, known[close[0]] if close else None

    def but(self, changes: Mapping[str, str | None]) -> "ConfigData":
        """None removes a key."""
        return ConfigData(self.name, {key: text for key, text in {**self.data, **changes}.items() if text is not None})

    def source(self, key: str) -> str:
        return f"ConfigMap {self.name}, key {key}"


def changed_keys(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))
