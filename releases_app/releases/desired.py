"""What a person or a script asks of a release, and the checks of that."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from project.common import values_files, yaml
from project.common.environment import parse_duration
from project.common.errors import Invalid, TooLarge
from project.common.trees import Tree, require_portable
from releases_app.helm.crd_specs import CREATE_CRDS, SKIP_CRDS, UPDATE_CRDS

MAX_DESCRIPTION = 500
MAX_ACCEPTED = 1000
SOURCE = "Values"
MAX_VIOLATIONS = 20

# Helm names the place as a JSON pointer, and before 3.18.5 with dots.
_VIOLATION = re.compile(
    r"^\s*- (?:at '(?P<pointer>.*?)'|(?P<dotted>[^\s:]+)): (?P<message>.+)$|^(?P<chart>\S+):$", re.MULTILINE
)
_EXTRA_KEY = re.compile(r"additional properties '(.+?)'|Additional property (\S+) is")


@dataclass(frozen=True)
class Asked:
    """A change as a form or a route has it. None is what it leaves out, and what a named plan supplies."""

    plan: uuid.UUID | None = None
    accept_refusals: Sequence[str] | None = None
    overrides: Mapping[str, str] | None = None
    chart: str = ""
    version: str = ""
    values: Tree | str | None = None
    reuse_values: bool | None = None
    revision: int | None = None
    keep_history: bool | None = None
    take_ownership: bool | None = None
    force_conflicts: bool | None = None
    no_hooks: bool | None = None
    wait: bool | None = None
    timeout: float | str | None = None
    crds: str | None = None
    description: str | None = None

    def options(self, longest_timeout: float) -> Tree:
        """How Helm is to apply it: checked, and as a request keeps that."""
        if (crds := self.crds and self.crds.strip().lower()) not in (None, UPDATE_CRDS, CREATE_CRDS, SKIP_CRDS):
            raise Invalid(f"`crds` must be {UPDATE_CRDS}, {CREATE_CRDS} or {SKIP_CRDS}.")
        description = " ".join((self.description or "").split()) or None
        if description and (len(description) > MAX_DESCRIPTION or not description.isprintable()):
            raise Invalid(f"`description` must be printable text of at most {MAX_DESCRIPTION} characters.")
        flags = {name: getattr(self, name) for name in ("take_ownership", "force_conflicts", "no_hooks", "wait")}
        return {**flags, "timeout": _seconds(self.timeout, longest_timeout), "crds": crds, "description": description}


@dataclass(frozen=True)
class Gate:
    """What a request asks of the health gate."""

    is_on: bool = True
    timeout: float | None = None


@dataclass(frozen=True)
class SecretValue:
    """A value that stands in a Secret of the release's namespace."""

    secret: str
    key: str
    path: str  # as for `--set`, where `\.` is a dot inside a name

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(name.replace("\\.", ".") for name in re.split(r"(?<!\\)\.", self.path))


def accepted(names: Sequence[str] | None) -> list[str]:
    if len(names or ()) > MAX_ACCEPTED or not all("/" in name and len(name) < 600 for name in names or ()):
        raise Invalid("`accept_refusals` takes the `id` of each refusal in the plan, such as Deployment/web.")
    return list(names or ())


def parse_values(values: Tree | str, *, replaces: bool = False) -> Tree:
    """`replaces` says that they take the place of values which are there."""
    if isinstance(values, str):
        text, values = values, yaml.load_mapping(values, SOURCE)
        if replaces and not values:
            values_files.require_content(text, "`values`")
    else:
        require_portable(values, SOURCE)
        if len(json.dumps(values, ensure_ascii=False)) > yaml.MAX_BYTES:
            raise TooLarge(f"Values are larger than the limit of {yaml.MAX_BYTES >> 20} MiB.")
    values_files.require_plain(values, SOURCE)
    return values


def located(failure: str, text: str, chart: str) -> Iterator[str]:
    """The line and column of what Helm has found against the chart's schema."""
    prefix: list[str] = []
    places = []
    for found in _VIOLATION.finditer(failure):
        if found["chart"]:
            prefix = [] if found["chart"] == chart else [found["chart"]]
            continue
        if found["dotted"]:
            path = [] if found["dotted"] == "(root)" else found["dotted"].split(".")
        else:
            path = [part.replace("~1", "/").replace("~0", "~") for part in found["pointer"].split("/")[1:]]
        if extra := _EXTRA_KEY.search(found["message"]):
            path.append(extra[1] or extra[2])
        places.append(([*prefix, *path], found["message"]))
    places = places[:MAX_VIOLATIONS]
    for (_, message), place in zip(places, yaml.locate(text, [path for path, _ in places]), strict=True):
        if place:
            yield f"{SOURCE}, line {place[0]}, column {place[1]}: {message}."


def _seconds(timeout: float | str | None, longest: float) -> float | None:
    if timeout is None:
        return None
    text = str(timeout).strip().lower()
    seconds = parse_duration(text if text[-1:].isalpha() else f"{text}s")
    if not seconds or not 1 <= seconds <= longest:
        raise Invalid(f"`timeout` must be seconds or a time such as 90s or 5m, from 1s to {longest / 60:g}m.")
    return seconds
