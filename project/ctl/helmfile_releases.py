"""The releases that helmfile would sync, and their order. Plain functions of its output."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from project.common.errors import Invalid
from project.common.trees import Tree, at, digest
from project.ctl import helm_set, helmfile_fields
from project.ctl.helmfile_lines import Outline, Place
from project.ctl.helmfile_runs import Call, State

MAX_SHOWN = 20
# Helm reads a file's numbers as floats, and a template prints those from here on as 1e+06. `--set` gives integers.
_PRINTED_ALIKE_BELOW = 1_000_000
_HELM = re.compile(r"(.*/)?helm[-_.v\d]*")


@dataclass(frozen=True, eq=False)
class Release:
    state: State
    fields: Tree  # with the defaults
    context: str
    place: Place

    @property
    def name(self) -> str:
        return str(self.fields.get("name", ""))

    @property
    def namespace(self) -> str:
        return str(self.fields.get("namespace", ""))

    @property
    def is_installed(self) -> bool:
        return bool(self.fields.get("installed", True))

    def refusal(self, problem: object) -> Invalid:
        return Invalid(f"{self.place}: {self.name}: {str(problem).rstrip('.')}.")


def declared(states: Sequence[State], environment: str, outline_of: Callable[[State], Outline]) -> list[Release]:
    """Refuses all that cannot be honoured at once. A release whose condition is off is left alone, as by helmfile."""
    releases, refusals = [], list[str]()
    for state in states:
        outline, defaults = outline_of(state), state.fields.get("helmDefaults", {})
        refusals += _of_state(state, outline)
        context = at(state.fields, "environments", environment, "kubeContext") or defaults.get("kubeContext", "")
        for own in state.fields.get("releases", ()):
            if "condition" in own and at(state.fields, "renderedvalues", *own["condition"].split(".")) is not True:
                continue
            fields = helmfile_fields.in_force(defaults, own, has_default_wait=outline.has_default("wait"))
            fields["chart"] = state.fields.get("chart") or own["chart"]
            block = outline.release(own.get("name", ""), own.get("namespace", ""))
            releases.append(release := Release(state, fields, own.get("kubeContext") or context, block.place))
            for key, reason in helmfile_fields.refusals(fields):
                if key not in own:
                    place = outline.key(key, "helmDefaults") or outline.section("helmDefaults")
                    refusals.append(refused(place, f"`{key}` in `helmDefaults`", reason))
                else:
                    place = block.keys[key][0] if key in block.keys else outline.key(key, "templates") or block.place
                    refusals.append(refused(place, f"`{key}` of {release.name}", reason))
    if refusals := list(dict.fromkeys(refusals)):
        more = [f"And {len(refusals) - MAX_SHOWN} more."] * (len(refusals) > MAX_SHOWN)
        raise Invalid("\n".join(refusals[:MAX_SHOWN] + more))
    return releases


def refused(place: Place, what: str, reason: str) -> str:
    return f"{place}: {what} cannot be honoured. {reason}."


def _of_state(state: State, outline: Outline) -> Iterator[str]:
    for key in state.fields:
        if key not in helmfile_fields.STATE:
            yield refused(outline.section(key), f"`{key}`", helmfile_fields.REFUSED.get(key, helmfile_fields.UNKNOWN))
    if not _HELM.fullmatch(state.fields.get("helmBinary", "helm")):
        yield refused(outline.section("helmBinary"), "`helmBinary`", "The server runs its own Helm, with no wrapper")
    for key, flag in helmfile_fields.unknown_flags(state.fields.get("helmDefaults", {})):
        place = outline.key(key, "helmDefaults") or outline.file
        yield refused(place, f"`{flag}` in `{key}`", "A stack has no option for that flag")


def as_label(context: str) -> str:
    """The contexts of managed clusters have signs that a label may not, and can be too long."""
    label = re.sub(r"[^\w.-]", "-", context, flags=re.ASCII).strip("-_.")
    return label if 0 < len(label) <= 63 else f"{label[:54]}-{digest(context)[:8]}".lstrip("-")


def needs(releases: Sequence[Release]) -> dict[Release, list[Release]]:
    """Those that each names, and for the first releases of a file, the last ones of the file before it."""
    files: dict[int, list[Release]] = {}
    for release in releases:
        files.setdefault(id(release.state), []).append(release)
    needed: dict[Release, list[Release]] = {}
    last: dict[str, list[Release]] = {}  # by context
    for file in files.values():
        needed |= _named_needs(file)
        installed = [release for release in file if release.is_installed]
        awaited = {other for release in installed for other in needed[release]}
        needed |= {release: last.get(release.context, []) for release in installed if not needed[release]}
        for context in {release.context for release in installed}:
            last[context] = [release for release in installed if release.context == context and release not in awaited]
    return needed


def _id(fields: Tree) -> str:
    """As helmfile's output has it in `needs`."""
    context, namespace, name = (fields.get(key, "") for key in ("kubeContext", "namespace", "name"))
    return "/".join([context, namespace, name] if context else [namespace, name] if namespace else [name])


def _named_needs(file: Sequence[Release]) -> dict[Release, list[Release]]:
    """A release that is switched off is not waited for, but what it needs is. Removals are ordered among themselves."""
    written = {_id(fields): fields.get("needs", ()) for fields in file[0].state.fields["releases"]}
    by_id = {_id(release.fields): release for release in file}
    needed: dict[Release, list[Release]] = {}
    for release in file:
        names, needed[release] = list(dict.fromkeys(release.fields.get("needs", ()))), []
        seen = set(names)
        for name in names:  # grows
            if not (other := by_id.get(name)) or other.is_installed != release.is_installed:
                names += (further := [each for each in written.get(name, ()) if each not in seen])
                seen.update(further)
            elif other.context != release.context:
                raise release.refusal(f"`needs` names {name}, in another `kubeContext`. Use stages to order clusters")
            else:
                needed[release].append(other)
    return needed


def assign(values: Tree, call: Call, read_file: Callable[[str], str]) -> None:
    """Lays `set`, `setString` and files over the values, in Helm's order."""
    for flag, field, read in (
        ("--set", "set", _typed),
        ("--set-string", "setString", str),
        ("--set-file", "set", read_file),
    ):
        for text in call.given(flag):
            try:
                helm_set.apply(text, values, read)
            except Invalid as problem:
                raise Invalid(f"`{field}` of {text.partition('=')[0]}: {problem}") from None


def _typed(text: str) -> Any:
    value = helm_set.typed(text)
    if isinstance(value, int) and abs(value) >= _PRINTED_ALIKE_BELOW:
        raise Invalid(
            "the server hands Helm all values as a file, from which a chart may print a number of seven digits or more "
            "as 1e+06. Use `setString` if it is text, such as a tag, and `values` if it is a number"
        )
    return value
