"""Charts as files: rebuilt from a release record, or read from an archive."""

import base64
import binascii
import json
import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from project.common import tarballs, yaml
from project.common.errors import Conflict, Invalid, TooLarge
from project.common.trees import Tree, mappings_at, require_portable, texts
from releases_app.helm import manifests
from releases_app.helm.records import Damaged, Record

MAX_NESTING = 10

_UNREPEATABLE = re.compile(rb"\{\{[^}]*\b(rand[A-Z]\w+|uuidv4|now|gen[A-Z]\w+|htpasswd|bcrypt|shuffle)\b")
_ALL_VALUES = re.compile(rb"\.Values(?![.\w])(?!\s+\")")
DEFAULTS = re.compile(r"(charts/[^/]+/)*values\.yaml")
_CRD_FILE = re.compile(r"(charts/[^/_.][^/]*/)*crds/.+\.(?i:ya?ml|json)")
_CAPABILITIES = re.compile(rb"Capabilities|\bto[A-Z]\w+ \$[\s|)}]|\$ ?\| ?to[A-Z]")  # printing `$` prints them too
_LOOKUP = re.compile(rb"\blookup\b")
# Helm passes over what starts with `_` or `.` in charts/.
_PACKED_SUBCHART = re.compile(r"(charts/[^/_.][^/]*/)*charts/[^/_.][^/]*\.tgz")
_DIRECT_SUBCHART = re.compile(r"charts/[^/_.][^/]*(\.tgz|/Chart\.yaml)")
_READMES = ("readme.md", "readme.txt", "readme")


class SourceNeeded(Conflict):
    code = "chart-source-needed"
    title = "The chart's source is needed"

    def __init__(self, record: Record, because: str) -> None:
        super().__init__(
            f"The chart of {record.header.namespace}/{record.header.name} cannot be rebuilt from Helm's record: "
            f"{because}. Helm does not store subcharts, and upgrading without them would delete their objects. "
            f"Nothing was changed. No registered repository has {record.chart_label} as it is installed. Add its "
            f"repository, or name `chart` together with `version` {record.chart_metadata.get('version')}."
        )


class NotInstallable(Invalid):
    code = "chart-not-installable"
    title = "The chart cannot be installed"


@dataclass(frozen=True)
class Dependency:
    name: str
    version: str
    repository: str
    condition: str
    alias: str
    included: bool


@dataclass(frozen=True)
class Chart:
    files: dict[str, bytes]  # by path inside the chart

    def write_to(self, folder: Path) -> Path:
        for name, content in self.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return folder

    @property
    def size(self) -> int:
        return sum(map(len, self.unfolded.files.values()))

    @cached_property
    def metadata(self) -> Tree:
        return yaml.load_mapping(self.files["Chart.yaml"], "Chart.yaml")

    def fact(self, field: str) -> str:
        """A text field of Chart.yaml."""
        return _text(self.metadata.get(field))

    @property
    def name(self) -> str:
        return self.fact("name")

    @property
    def version(self) -> str:
        return self.fact("version")

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def is_deprecated(self) -> bool:
        return self.metadata.get("deprecated") is True

    @property
    def readme(self) -> str:
        by_lower_name = {name.lower(): content for name, content in self.files.items()}
        return next((_decoded(by_lower_name[name]) for name in _READMES if name in by_lower_name), "")

    @property
    def values_text(self) -> str:
        """With its comments, and with nothing masked."""
        return _decoded(self.files.get("values.yaml", b""))

    @cached_property
    def schema(self) -> Tree | None:
        if not (text := self.files.get("values.schema.json", b"").strip()):
            return None
        try:
            schema = json.loads(text)
        except RecursionError:
            raise TooLarge("values.schema.json is nested too deeply.") from None
        except ValueError as error:
            raise Invalid(f"values.schema.json is not JSON: {error}.") from None
        if isinstance(schema, bool):
            return {} if schema else {"not": {}}
        if not isinstance(schema, dict):
            raise Invalid("values.schema.json must hold a JSON object.")
        require_portable(schema, "values.schema.json")
        return schema

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """Helm lets requirements.yaml replace the list in Chart.yaml, and finds a subchart by its name alone."""
        requirements = yaml.load_mapping(self.files.get("requirements.yaml", b""), "requirements.yaml")
        declared = (requirements if "dependencies" in requirements else self.metadata).get("dependencies") or []
        if not isinstance(declared, list) or not all(isinstance(each, dict) for each in declared):
            raise Invalid("The chart's `dependencies` must be a list of mappings, each with a `name`.")
        included = set(self._subchart_names()) if declared else set()
        return [
            Dependency(
                **{field: _text(each.get(field)) for field in ("name", "version", "repository", "condition", "alias")},
                included=_text(each.get("name")) in included,
            )
            for each in declared
        ]

    def require_installable(self) -> None:
        """Helm checks the type only when it installs, so an upgrade to a library chart would delete every object."""
        if (kind := self.fact("type")) not in ("", "application"):
            raise NotInstallable(f"{self.label} is a {kind} chart. Only application charts can be installed.")
        if missing := list(dict.fromkeys(each.name for each in self.dependencies if not each.included)):
            raise NotInstallable(
                f"{self.label} declares dependencies that are missing from its charts/ folder: {', '.join(missing)}. "
                "Package it again with `helm package --dependency-update`."
            )

    @cached_property
    def defaults(self) -> list[Tree]:
        """Its own values.yaml and those of its subcharts. One that cannot be read is for Helm to report."""
        found = []
        for name, content in self.files.items():
            with suppress(Invalid):
                if DEFAULTS.fullmatch(name):
                    found.append(yaml.load_mapping(content, name))
                elif _PACKED_SUBCHART.fullmatch(name):
                    found += self._packed(name).defaults
        return found

    @property
    def is_unrepeatable(self) -> bool:
        return bool(self.unrepeatable_files)

    @property
    def unrepeatable_files(self) -> dict[str, bytes]:
        return {name: text for name, text in self._templates().items() if _UNREPEATABLE.search(text)}

    @property
    def uses_lookup(self) -> bool:
        return any(_LOOKUP.search(text) for text in self._templates().values())

    @property
    def depends_on_cluster(self) -> bool:
        """Whether Helm may render or judge it differently without one. It reads Chart.yaml in any letter case."""
        has_limit = any(str(key).lower() == "kubeversion" for key in self.metadata)
        return has_limit or self.uses_lookup or any(_CAPABILITIES.search(text) for text in self._templates().values())

    @cached_property
    def unfolded(self) -> "Chart":
        """The same chart to Helm, with a folder in the place of each subchart's archive."""
        files: dict[str, bytes] = {}
        for name, content in self.files.items():
            if _PACKED_SUBCHART.fullmatch(name):
                files |= {f"{name}.d/{inner}": text for inner, text in self._packed(name).unfolded.files.items()}
            else:
                files[name] = content
        return Chart(files)

    @property
    def crd_files(self) -> dict[str, bytes]:
        """By their paths in `unfolded`. Those of subcharts that are switched off are among them."""
        return {name: content for name, content in self.unfolded.files.items() if _CRD_FILE.fullmatch(name)}

    def given(self, values: Tree) -> "Chart":
        """Only to be asked what it mentions or uses. Values that it may run as templates count as its own."""
        if not (templates := [text for text in texts(values) if "{{" in text]) or not self.mentions(b"tpl"):
            return self
        return Chart({**self.unfolded.files, "given/values.yaml": "\n".join(templates).encode(errors="replace")})

    def mentions(self, word: bytes) -> bool:
        return any(word in text for text in self._templates().values())

    def may_read(self, key: str) -> bool:
        """False only if no template can depend on this top-level value."""
        contents = [text for name, text in self.files.items() if name != "Chart.yaml"]
        named = re.compile(rb'[."`]' + re.escape(key.encode()) + rb"(?!\w)")
        return any(named.search(text) or _ALL_VALUES.search(text) for text in contents)

    def largest_files(self) -> str:
        """Of those that go into Helm's record."""
        sizes = sorted((len(text), name) for name, text in self.files.items() if not name.startswith("charts/"))
        return ", ".join(f"{name} ({math.ceil(size / 1024):,} KiB)" for size, name in sizes[:-4:-1])

    def _subchart_names(self) -> Iterable[str]:
        for name, content in self.files.items():
            if _DIRECT_SUBCHART.fullmatch(name):
                described = self._packed(name).files["Chart.yaml"] if name.endswith(".tgz") else content
                yield _text(yaml.load_mapping(described, name).get("name"))

    def _templates(self) -> dict[str, bytes]:
        """With the values and the other files, which may go through `tpl`."""
        files = self.unfolded.files.items()
        found = {name: text for name, text in files if "templates" in name.split("/") or name.endswith("values.yaml")}
        if all(any(word in text for text in found.values()) for word in (b"tpl", b".Files")):
            found |= {name: text for name, text in files if b"{{" in text and not name.endswith("README.md")}
        return found

    def _packed(self, name: str) -> "Chart":
        if name not in self._unpacked:
            self._unpacked[name] = unpack(self.files[name], name)
        return self._unpacked[name]

    @cached_property
    def _unpacked(self) -> dict[str, "Chart"]:
        return {}


def _text(value: Any) -> str:
    """Helm too reads `version: 1.10` as a number first, and so as "1.1"."""
    if value is None or isinstance(value, dict | list):
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value)


def _decoded(content: bytes) -> str:
    return yaml.decoded(content).replace("\r\n", "\n")


def _loaded(files: dict[str, bytes]) -> Chart:
    # Helm applies these rules to folders only. They were applied before packaging, and might now hide needed files.
    return Chart({name: content for name, content in files.items() if name != ".helmignore"})


def require_size(archive_bytes: int) -> None:
    if archive_bytes > tarballs.MAX_ARCHIVE_BYTES:
        raise TooLarge(f"The chart archive is over the limit of {tarballs.MAX_ARCHIVE_BYTES >> 20} MiB.")


def unpack(archive: bytes, source: str) -> Chart:
    return _loaded(_checked_files(archive, source, tarballs.Budget(source), 0))


def _checked_files(archive: bytes, source: str, budget: tarballs.Budget, depth: int) -> dict[str, bytes]:
    """Helm will unpack the subcharts too, so they are paid for from the same budget."""
    if depth > MAX_NESTING:
        raise TooLarge(f"{budget.source} has subchart archives nested more than {MAX_NESTING} levels deep.")
    files = tarballs.read(archive, source, budget)
    for name, content in files.items():
        if _PACKED_SUBCHART.fullmatch(name):
            _checked_files(content, f"{budget.source} has a subchart {name!r} that", budget, depth + 1)
    return files


def rebuild(record: Record) -> Chart:
    """The chart that made this revision, if the record holds all of it."""
    chart, where = record.chart, f"The chart in the Secret {record.header.secret_name}"
    try:
        entries = [*(chart.get("templates") or []), *(chart.get("files") or [])]
        files = {entry["name"]: base64.b64decode(entry.get("data") or "") for entry in entries}
        if schema := chart.get("schema"):
            files["values.schema.json"] = base64.b64decode(schema)
        if flaw := tarballs.unwritable(files):
            raise Damaged(f"{where} holds {flaw}.")
        subcharts = _subcharts(record, files)
    except (KeyError, TypeError, AttributeError, binascii.Error):
        raise Damaged(f"{where} is damaged.") from None
    if subcharts:
        raise SourceNeeded(record, f"it has the subchart{'s' * (len(subcharts) > 1)} {', '.join(subcharts)}")
    files["Chart.yaml"] = yaml.dump(record.chart_metadata).encode()
    files["values.yaml"] = yaml.dump(record.defaults).encode()
    return _loaded(files)


def has_templates_of(chart: Chart, record: Record) -> bool:
    """Whether its own templates are those in the record, which says nothing of its subcharts'."""
    recorded = {each.get("name"): each.get("data") or "" for each in mappings_at(record.chart, "templates")}
    own = {name: text for name, text in chart.files.items() if name.startswith("templates/")}
    return recorded == {name: base64.b64encode(text.removeprefix(BOM_UTF8)).decode() for name, text in own.items()}


def require_own(record: Record, deleted: Sequence[manifests.Rendered]) -> None:
    """The last guard for a rebuilt chart, since an undeclared subchart shows only in comments that can be stripped."""
    if unexplained := [f"{item.kind} {item.name}" for item in deleted if not item.source]:
        raise SourceNeeded(record, f"nothing shows which template made {', '.join(unexplained[:5])}, which would go")


def _subcharts(record: Record, files: dict[str, bytes]) -> list[str]:
    requirements = yaml.load_mapping(files.get("requirements.yaml", b""), "requirements.yaml")
    listings = (record.chart_metadata, record.chart.get("lock") or {}, requirements)
    declared = [dependency for listing in listings for dependency in listing.get("dependencies") or []]
    paths = [*(item.source for item in record.objects), *(str(hook.get("path")) for hook in record.hooks)]
    rendered = [parts[2] for path in paths if len(parts := path.split("/")) > 3 and parts[1] == "charts"]
    return sorted({*(str(dependency.get("name")) for dependency in declared), *rendered})
