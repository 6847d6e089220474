"""What must hold before something is installed, upgraded or removed. Every premise is evaluated, whatever fails."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from project.common.errors import Invalid
from project.operations.checklist import FAILED, MET, Premise

STALE = "It cannot be read now."  # so the health that was last seen does not count

TITLES = {
    "same-application": "It is the same application",
    "same-source": "It comes from the same source",
    "no-downgrade": "It is not a downgrade",
    "healthy": "It is healthy now",
    "dependencies": "Its dependencies are present and in range",
    "dependencies-healthy": "Its dependencies are healthy",
    "dependants": "What depends on it keeps working",
}


@dataclass(frozen=True)
class Need:
    name: str
    constraint: str  # empty admits any version
    optional: bool = False


@dataclass(frozen=True)
class App:
    name: str  # its key among the others
    application: str
    source: str  # empty if unknown
    version: str
    needs: Sequence[Need] = ()
    healthy: bool | None = True  # None if unknown
    health_reason: str = ""


class Versions(Protocol):
    """Both raise `Invalid` for what they cannot parse."""

    def compare(self, a: str, b: str, /) -> int: ...

    def admits(self, constraint: str, version: str, /) -> bool: ...


def evaluate(installed: App | None, target: App, others: Mapping[str, App], versions: Versions) -> list[Premise]:
    """`installed` is None for an install. If `others` holds the app itself, the target takes its place."""
    own = (
        [
            _same_application(installed, target),
            _same_source(installed, target),
            _no_downgrade(installed, target, versions),
            _premise("healthy", [_illness(installed)], f"{installed.name} {installed.version} is healthy."),
        ]
        if installed
        else []
    )
    return [
        *own,
        _dependencies(target, others, versions),
        _dependencies_healthy(target, others),
        _dependants(target, others, versions),
    ]


def for_removal(name: str, others: Mapping[str, App]) -> list[Premise]:
    needs = list(needs_on(name, others))
    faults = [f"{holder.name} needs {name}." for holder, need in needs if not need.optional]
    optional = _listed(holder.name for holder, _ in needs)
    return [_premise("dependants", faults, f"Only optional for {optional}." if needs else "Nothing depends on it.")]


def needs_from(target: App, others: Mapping[str, App]) -> Iterator[tuple[App, Need]]:
    """Its needs and theirs in turn, nearest first, each with who has it. Those that lead back to it are left out."""
    seen, queue = {target.name}, deque([target])
    while queue:
        holder = queue.popleft()
        for need in holder.needs:
            if need.name != target.name:
                yield holder, need
            if need.name in others and need.name not in seen:
                seen.add(need.name)
                queue.append(others[need.name])


def needs_on(name: str, others: Mapping[str, App]) -> Iterator[tuple[App, Need]]:
    for key in sorted(others.keys() - {name}):
        yield from ((others[key], need) for need in others[key].needs if need.name == name)


def violation(holder: App, need: Need, found: App | None, versions: Versions, verb: str = "is") -> str:
    """Why `found` does not meet the need. Empty if it does."""
    wish = f"{holder.name} {'can use' if need.optional else 'needs'} {need.name} {need.constraint}".rstrip()
    if found is None:
        return "" if need.optional else f"{wish}, which is not installed."
    try:
        is_met = not need.constraint.strip() or versions.admits(need.constraint, found.version)
    except Invalid as error:
        return f"{wish}, which cannot be checked: {error}"
    return "" if is_met else f"{wish}, but {need.name} {verb} at {found.version}."


def _premise(name: str, faults: Iterable[str], otherwise: str) -> Premise:
    detail = "\n".join(dict.fromkeys(filter(None, faults)))
    return Premise(name, TITLES[name], FAILED if detail else MET, detail or otherwise)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _same_application(installed: App, target: App) -> Premise:
    fault = f"{installed.application} is installed, but the target is {target.application}."
    is_same = installed.application == target.application
    return _premise("same-application", [] if is_same else [fault], f"Both are {target.application}.")


def _same_source(installed: App, target: App) -> Premise:
    if not installed.source or not target.source:
        which = "target" if installed.source else "installed version"
        return _premise("same-source", [], f"The source of the {which} is not known, so nothing is compared.")
    fault = f"It was installed from {installed.source}, but the target is from {target.source}."
    is_same = installed.source == target.source
    return _premise("same-source", [] if is_same else [fault], f"Both are from {target.source}.")


def _no_downgrade(installed: App, target: App, versions: Versions) -> Premise:
    try:
        order = versions.compare(target.version, installed.version)
    except Invalid as error:
        return _premise("no-downgrade", [f"The versions cannot be compared: {error}"], "")
    faults = [f"{target.version} is older than the installed {installed.version}."] if order < 0 else []
    move = f"From {installed.version} to {target.version}." if order else f"It stays at {target.version}."
    return _premise("no-downgrade", faults, move)


def _illness(app: App) -> str:
    if app.healthy:
        return ""
    what = f"The health of {app.name} is unknown" if app.healthy is None else f"{app.name} is not healthy"
    return f"{what}: {app.health_reason.rstrip('.')}." if app.health_reason else f"{what}."


def _dependencies(target: App, others: Mapping[str, App], versions: Versions) -> Premise:
    faults = [violation(holder, need, others.get(need.name), versions) for holder, need in needs_from(target, others)]
    direct = _listed(
        f"{need.name} {others[need.name].version}" if need.name in others else f"{need.name} (optional, absent)"
        for need in target.needs
        if need.name != target.name
    )
    return _premise("dependencies", faults, f"{direct}." if direct else "It has no dependencies.")


def _dependencies_healthy(target: App, others: Mapping[str, App]) -> Premise:
    present = [need.name for _, need in needs_from(target, others) if need.name in others]
    faults = [_illness(others[name]) for name in present]
    return _premise("dependencies-healthy", faults, f"{_listed(present)}." if present else "There are none to check.")


def _dependants(target: App, others: Mapping[str, App], versions: Versions) -> Premise:
    needs = list(needs_on(target.name, others))
    faults = [violation(holder, need, target, versions, "would be") for holder, need in needs]
    admitted = f"{target.version} is in range for {_listed(holder.name for holder, _ in needs)}."
    return _premise("dependants", faults, admitted if needs else "Nothing depends on it.")
