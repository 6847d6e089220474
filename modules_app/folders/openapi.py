"""Reading an `openapi` folder into schemas that stand alone: checked, and with every `$ref` expanded."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from modules_app.folders import files
from modules_app.values import dialect
from modules_app.values.schemas import CONFIG_FILE, REQUIRED_FOR_HELM, VALUES_FILE, Schemas
from modules_app.values.violations import Location, dotted
from project.common.errors import Invalid, TooLarge
from project.common.trees import Tree

# With references expanded.
MAX_SCHEMAS = 20_000
MAX_CHARACTERS = 8 << 20
MAX_LEVELS = 40

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//")
# Definitions matter only through references. The other two would make jsonschema change its dialect or its base.
_DROPPED = ("definitions", "$schema", "id")
_SAY_NOTHING_IF_EMPTY = ("type", "enum", "allOf", "anyOf", "oneOf", "items")


def load(openapi_folder: Path, shown_as: str, within: Path | None = None) -> Schemas:
    """With `within`, no reference may lead out of that folder."""
    config = _Reader(openapi_folder, shown_as, within).read(CONFIG_FILE)
    values = _Reader(openapi_folder, shown_as, within).read(VALUES_FILE)
    if config is None and values is None:
        return Schemas()
    if values is not None and config is not None and _extends(values):
        values = dialect.extended(values, config)
    return Schemas(
        config=None if config is None else dialect.closed(config),
        values=None if values is None else dialect.closed(values),
        folder=shown_as,
    )


def _extends(values: Tree) -> bool:
    return isinstance(extend := values.get("x-extend"), dict) and extend.get("schema") is not None


@dataclass(frozen=True)
class _Place:
    file: Path
    path: Location = ()

    def below(self, part: str | int) -> "_Place":
        return replace(self, path=(*self.path, part))


class _Reader:
    def __init__(self, folder: Path, shown_as: str, within: Path | None) -> None:
        self._within = within and within.resolve()
        self._folder = folder.resolve()
        self._shown_as = shown_as
        self._documents: dict[Path, Tree] = {}
        self._open: list[_Place] = []
        self._schemas = 0
        self._characters = 0

    def read(self, name: str) -> Tree | None:
        """None for a file that is absent or holds nothing."""
        file = self._folder / name
        if file.exists() and not file.is_file():
            raise Invalid(f"{self._shown(file)} must be a file.")
        document = self._document(file)
        return self._schema(document, _Place(file)) if document else None

    def _document(self, file: Path) -> Tree:
        if file not in self._documents:
            self._documents[file] = files.read_mapping(file, self._shown(file))
        return self._documents[file]

    def _schema(self, written: Any, place: _Place) -> Tree:
        if written is None:
            written = {}
        if not isinstance(written, dict):
            raise self._fault(place, "must be a schema: a mapping such as `type: string`")
        self._open.append(place)
        self._schemas += 1
        self._require_within_limits()
        if written.get("$ref") is None:
            schema = self._keywords(written, place)
        else:
            # Draft 4 ignores whatever stands beside a reference. Words for the form do no harm.
            own = self._keywords({key: written.get(key) for key in ("$ref", "title", "description")}, place)
            schema = {**self._referred(own.pop("$ref"), place.below("$ref")), **own}
        self._open.pop()
        return schema

    def _keywords(self, written: Tree, place: _Place) -> Tree:
        schema = {}
        for keyword, value in written.items():
            if value is None or keyword in _DROPPED or (keyword in _SAY_NOTHING_IF_EMPTY and value == []):
                continue
            if fault := dialect.fault(keyword, value):
                raise self._fault(place.below(keyword), fault)
            schema[keyword] = self._expanded(keyword, value, place.below(keyword))
        return schema

    def _expanded(self, keyword: str, value: Any, place: _Place) -> Any:
        match keyword, value:
            case "properties" | "patternProperties" | "dependencies", _:
                self._count(list(value))
                return {
                    name: self._count(below)
                    if keyword == "dependencies" and isinstance(below, list)
                    else self._schema(below, place.below(name))
                    for name, below in value.items()
                }
            case "allOf" | "anyOf" | "oneOf" | "items", list():
                return [self._schema(below, place.below(index)) for index, below in enumerate(value)]
            case "additionalProperties" | "additionalItems", bool():
                return value
            case "additionalProperties" | "additionalItems" | "items" | "not", _:
                return self._schema(value, place)
        self._count(keyword)
        return self._count([value] if keyword == REQUIRED_FOR_HELM and isinstance(value, str) else value)

    def _referred(self, reference: str, place: _Place) -> Tree:
        if _URL.match(reference):
            raise self._fault(place, "is a URL; copy the schema into a file and refer to that")
        name, _, pointer = reference.partition("#")
        file = self._file(unquote(name), place) if name else place.file
        parts = tuple(part.replace("~1", "/").replace("~0", "~") for part in unquote(pointer).split("/"))
        candidates = [file]
        if file == self._folder / VALUES_FILE and parts[1:2] == ("definitions",) and _extends(self._document(file)):
            candidates.append(self._folder / CONFIG_FILE)
        for candidate in candidates if parts[0] == "" else ():
            try:
                written, path = _pointed_at(self._document(candidate), parts[1:])
            except LookupError:
                continue
            if (target := _Place(candidate, path)) in self._open:
                raise self._fault(place, f"leads back to itself through {reference}; a schema cannot be recursive")
            return self._schema(written, target)
        raise self._fault(place, f"points to {reference}, which does not exist")

    def _file(self, name: str, place: _Place) -> Path:
        if self._within and not Path(os.path.normpath(place.file.parent / name)).is_relative_to(self._within):
            raise self._fault(place, f"points to {name}, which is outside its tree")
        # addon-operator starts from its working directory.
        for base in (place.file.parent, self._within or Path.cwd()):
            if os.path.isfile(file := base / name):  # noqa: PTH113 (Path's own raises on a name that is too long)
                return file.parent.resolve() / file.name
        raise self._fault(place, f"points to {name}, which is not a file")

    def _count(self, value: Any) -> Any:
        self._characters += len(repr(value))
        self._require_within_limits()
        return value

    def _require_within_limits(self) -> None:
        if len(self._open) > MAX_LEVELS:
            excess = f"is nested more than {MAX_LEVELS} schemas deep"
        elif self._schemas > MAX_SCHEMAS:
            excess = f"holds more than {MAX_SCHEMAS:,} schemas"
        elif self._characters > MAX_CHARACTERS:
            excess = f"is larger than {MAX_CHARACTERS >> 20} MiB"
        else:
            return
        raise TooLarge(f"{self._shown(self._open[0].file)} {excess} once its references are expanded.")

    def _shown(self, file: Path) -> str:
        return os.path.normpath(Path(self._shown_as, os.path.relpath(file, self._folder)))

    def _fault(self, place: _Place, problem: str) -> Invalid:
        return Invalid(f"{self._shown(place.file)}: {dotted(place.path)} {problem}.")


def _pointed_at(value: Any, parts: tuple[str, ...]) -> tuple[Any, Location]:
    path: list[str | int] = []
    for part in parts:
        if isinstance(value, list) and re.fullmatch("[0-9]{1,9}", part):
            path.append(int(part))
        elif isinstance(value, dict):
            path.append(part)
        else:
            raise LookupError(part)
        value = value[path[-1]]
    return value, tuple(path)
