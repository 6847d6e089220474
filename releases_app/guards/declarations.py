"""What a chart, or an admin for one release, declares about its upgrades."""

from dataclasses import dataclass
from typing import Any

from project.common import yaml
from project.common.environment import parse_duration
from project.common.errors import Invalid
from project.common.trees import Tree, at
from releases_app.guards import semver_ranges
from releases_app.guards.premises import Need
from releases_app.helm import records
from releases_app.helm.manifests import WORKLOADS

ANNOTATION = records.UPGRADE_ANNOTATION
MAX_BYTES = 64 << 10
MAX_DEPENDENCIES = 100
MAX_SECONDS = 24 * 3600
ROLLBACK, HOLD = "rollback", "hold"
PRE, POST, GATE, COMMIT = "pre-upgrade", "post-upgrade", "gate", "commit"  # also the names of their steps
PHASES = {"preUpgrade": PRE, "postUpgrade": POST}


@dataclass(frozen=True)
class ScriptSpec:
    script: str  # a file of the chart
    command: str  # or a program in the image
    workload: str  # as `Kind/name`; empty if the release has only one
    container: str
    timeout: float | None


@dataclass(frozen=True)
class Declaration:
    needs: tuple[Need, ...]  # named `namespace/name`
    scripts: dict[str, ScriptSpec]  # by phase
    timeout: float | None
    stable_for: float | None
    on_failure: str

    @property
    def is_strict(self) -> bool:
        return bool(self.needs or self.scripts)


def policy(declared: str, *, after_script: bool, doubt: str = "") -> tuple[str, str]:
    """Whether a failed upgrade is held or rolled back, and why. `doubt` speaks against what it would go back to."""
    if declared:
        return declared, "that is its policy"
    if after_script:
        return HOLD, "a script may have migrated data"
    return (HOLD, doubt) if doubt else (ROLLBACK, "that was healthy")


def annotation_of(metadata: Tree) -> str:
    return str(at(metadata, "annotations", ANNOTATION) or "")


def read(annotation: str, settings: str, namespace: str) -> Declaration:
    """A top-level key of the settings replaces that of the annotation."""
    parts = _parts(settings, "The guard's settings", namespace, {}, may_name_commands=False)
    parts = _parts(annotation, f"The chart's annotation {ANNOTATION}", namespace, parts, may_name_commands=True)
    scripts = {phase: parts[key] for key, phase in PHASES.items() if parts.get(key)}
    return Declaration(parts.get("dependencies", ()), scripts, *parts.get("gate", (None, None, "")))


def _parts(text: str, source: str, namespace: str, settled: Tree, *, may_name_commands: bool) -> Tree:
    if len(text) > MAX_BYTES:
        raise Invalid(f"{source} is longer than the limit of {MAX_BYTES >> 10} KiB.")
    parts = dict(settled)
    for key, value in _fields(yaml.load_mapping(text, source), source, "dependencies", *PHASES, "gate").items():
        where = f"{source}, {key}"
        if key in settled:
            continue
        if key == "dependencies":
            parts[key] = _needs(value, where, namespace)
        elif key == "gate":
            parts[key] = _gate(value, where)
        else:
            parts[key] = _script(value, where, may_name_commands)
    return parts


def _needs(value: Any, where: str, namespace: str) -> tuple[Need, ...]:
    if not isinstance(value, list | None) or len(value or ()) > MAX_DEPENDENCIES:
        raise Invalid(f"{where} must be a list of at most {MAX_DEPENDENCIES} releases.")
    needs = []
    for index, entry in enumerate(value or ()):
        fields = _fields(entry, here := f"{where}[{index}]", "name", "namespace", "version", "optional")
        names = [_text(fields, "namespace", here) or namespace, _text(fields, "name", here)]
        if not all(len(name) <= 63 and records.NAME.fullmatch(name) for name in names):
            raise Invalid(f"{here} needs a release's `name`, and perhaps its `namespace`, in lower case.")
        if not isinstance(optional := fields.get("optional", False), bool):
            raise Invalid(f"{here}.optional must be true or false.")
        try:
            semver_ranges.require_constraint(constraint := _text(fields, "version", here))
        except Invalid as problem:
            raise Invalid(f"{here}.version: {problem}") from None
        needs.append(Need("/".join(names), constraint, optional))
    return tuple(needs)


def _script(value: Any, where: str, may_name_commands: bool) -> ScriptSpec | None:
    if value is None:
        return None
    fields = _fields(value, where, "script", "command", "workload", "container", "timeout")
    script, command, workload, container = (
        _text(fields, key, where) for key in ("script", "command", "workload", "container")
    )
    if command and not may_name_commands:
        raise Invalid(f"{where}: only a chart can name a `command`. Name a file of the chart as `script`.")
    if bool(script) == bool(command):
        raise Invalid(f"{where} needs either `script`, a file of the chart, or `command`, a program in the image.")
    kind, _, name = workload.partition("/")
    if workload and not (name and (kind := {each.lower(): each for each in WORKLOADS}.get(kind.lower(), ""))):
        raise Invalid(f"{where}.workload must be such as Deployment/web, StatefulSet/db or DaemonSet/agent.")
    timeout = _seconds(fields, "timeout", where)
    return ScriptSpec(script.removeprefix("./"), command, workload and f"{kind}/{name}", container, timeout)


def _gate(value: Any, where: str) -> tuple[float | None, float | None, str]:
    fields = _fields(value, where, "timeout", "stableFor", "onFailure")
    if (on_failure := _text(fields, "onFailure", where).lower()) not in ("", ROLLBACK, HOLD):
        raise Invalid(f"{where}.onFailure must be {ROLLBACK} or {HOLD}.")
    return _seconds(fields, "timeout", where), _seconds(fields, "stableFor", where, may_be_zero=True), on_failure


def _fields(value: Any, where: str, *known: str) -> Tree:
    """In any letter case. A misspelt key is refused, since ignoring it would drop a guard."""
    if not isinstance(value, dict | None):
        raise Invalid(f"{where} must be a mapping with the keys {', '.join(known)}.")
    spelling, fields = {key.lower(): key for key in known}, {}
    for key, item in (value or {}).items():
        if key.lower() not in spelling or spelling[key.lower()] in fields:
            raise Invalid(f"{where} has the unknown or repeated key {key[:60]!r}. It takes {', '.join(known)}.")
        fields[spelling[key.lower()]] = item
    return fields


def _text(fields: Tree, key: str, where: str) -> str:
    if not isinstance(value := fields.get(key), str | None) or not (value or "").strip().isprintable():
        raise Invalid(f"{where}.{key} must be one line of text. Put a number in quotes.")
    return (value or "").strip()


def _seconds(fields: Tree, key: str, where: str, *, may_be_zero: bool = False) -> float | None:
    if (value := fields.get(key)) is None:
        return None
    text = str(value).strip().lower()
    seconds = parse_duration(f"{text}s" if text.isdecimal() else text)
    if seconds is None or seconds > MAX_SECONDS or not (seconds or may_be_zero):
        raise Invalid(f"{where}.{key} must be a duration such as 90s or 5m, of at most 24h.")
    return seconds
