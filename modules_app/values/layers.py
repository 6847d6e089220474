"""The layers of one section of the values, and which of them each effective value comes from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from modules_app.values import patches
from modules_app.values.names import parse_flag
from modules_app.values.schemas import Schemas
from modules_app.values.violations import Location, Violations
from project.common.errors import Invalid
from project.common.trees import ABSENT, Path, Tree, digest, lookup, merge

BEFORE_AN_EDIT = "is_from_before_an_edit"  # marks a patch; see `edited_hooks`


@dataclass(frozen=True)
class Origin:
    kind: str  # file, default, config, hook or quarterdeck
    source: str
    run_id: int | None = None


@dataclass(frozen=True)
class Layers:
    key: str
    files: Sequence[Tree]  # each has a `source` and its `values`
    schemas: Schemas
    config: Tree
    patches: list[Tree]

    @cached_property
    def inherited(self) -> Tree:
        """What holds where the ConfigMap says nothing."""
        return self.schemas.with_config_defaults(merge(*(file["values"] for file in self.files)))

    @cached_property
    def unpatched(self) -> Tree:
        return self.schemas.with_values_defaults(merge(self.inherited, self.config))

    @cached_property
    def document(self) -> Tree:
        """`{key: values}`; a global hook may have added `<key>Enabled` flags beside it."""
        return patches.replay({self.key: self.unpatched}, self.patches)

    @property
    def values(self) -> Tree:
        values: Tree = self.document[self.key]
        return values

    def with_config(self, section: Tree, source: str) -> "Layers":
        if section:
            self.schemas.check_config(section, self.key, source)
        return replace(self, config=section)

    def with_config_patch(self, operations: list[Tree], source: str) -> "Layers":
        patched = patches.apply({self.key: self.config}, operations, source)
        return self.with_config(self._section(patched, source), source) if operations else self

    def with_patch(self, operations: list[Tree], readable: Tree, source: str, author: Tree) -> "Layers":
        """`readable` holds the other values that the patch may copy from or test."""
        kept = patches.extend(self.patches, {**readable, **self.document}, operations, source)
        after = replace(self, patches=[{"by": author, **entry} for entry in kept])
        section = self._section(after.document, source)
        if flags := [key for key, value in after.document.items() if key != self.key and parse_flag(value) is None]:
            raise Invalid(f"{source} must set /{flags[0]} to true or false.")
        if digest(section) != digest(self.values):
            try:
                self.schemas.check_values(section, self.key, source)
            except Violations as violations:
                if not all(after._is_left_over(place) for place, _ in violations.found):
                    raise
        return after

    def origin(self, path: Path) -> Origin:
        """Of the effective value at this path inside the section."""
        full = [self.key, *path]
        for entry in reversed(self.patches):
            if "by" in entry and entry["path"] == full[: len(entry["path"])] and entry.keys() & {"set", "append"}:
                return Origin("hook", entry["by"]["hook"], entry["by"]["run"])
        if lookup(self.config, path) is not ABSENT:
            return Origin("config", "ConfigMap")
        for file in reversed(self.files):
            if lookup(file["values"], path) is not ABSENT:
                return Origin("file", file["source"])
        if lookup(self.unpatched, path) is ABSENT:  # a parent that was made for a key which a hook has removed since
            return Origin("hook", "a hook")
        schema = "values.yaml" if lookup(self.inherited, path) is ABSENT else "config-values.yaml"
        return Origin("default", f"{self.schemas.folder}/{schema}")

    def overrider(self, path: Sequence[str]) -> str:
        """The hook that gives another value than the ConfigMap does, if any. Adding to a list overrides nothing."""
        wanted, value = lookup(self.config, path), lookup(self.values, path)
        if isinstance(wanted, list) and isinstance(value, list):
            value = value[: len(wanted)]
        if wanted is ABSENT or wanted == {} or (value is not ABSENT and digest(value) == digest(wanted)):
            return ""
        full = [self.key, *path]
        covering = (entry for entry in reversed(self.patches) if entry["path"] == full[: len(entry["path"])])
        return next((entry["by"]["hook"] for entry in covering if "by" in entry), "")

    def _is_left_over(self, place: Location) -> bool:
        """A schema may change with its hooks. What they wrote before goes only once they have run, so they must."""
        full = [self.key, *map(str, place)]
        old = (entry["path"] for entry in self.patches if BEFORE_AN_EDIT in entry["by"])
        return bool(place) and any(path[: len(full)] == full[: len(path)] for path in old)

    def _section(self, document: Tree, source: str) -> Tree:
        if not isinstance(section := document.get(self.key), dict):
            raise Invalid(f"{source} must leave /{self.key} a mapping.")
        return section
