"""Which binding of which hook answers where."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from modules_app.hooks.config import CONVERSION, MUTATING, VALIDATING
from modules_app.models import Hook, ShellFolder
from project.common.trees import Tree

ADMISSION_PORT = "admission"
CONVERSION_PORT = "conversion"
TYPES = {VALIDATING: "Validating", MUTATING: "Mutating", CONVERSION: "Conversion"}


@dataclass(frozen=True)
class Webhook:
    hook: Hook
    family: str
    binding: Tree

    @property
    def name(self) -> str:
        return str(self.binding["name"])

    @property
    def type(self) -> str:
        return TYPES[self.family]


@dataclass(frozen=True)
class Step:
    webhook: Webhook
    source: str
    target: str


@dataclass
class Catalog:
    hooks: list[Hook]
    admission: dict[str, Webhook] = field(default_factory=dict)  # by path
    conversions: dict[str, list[Step]] = field(default_factory=dict)  # by the CRD's name
    clashes: list[tuple[Webhook, Webhook]] = field(default_factory=list)  # one that is left out, and the one served

    def needs(self, port: str) -> bool:
        return bool(self.admission if port == ADMISSION_PORT else self.conversions)


def load() -> Catalog:
    found = Catalog(list(ShellFolder().hooks.all()))
    for webhook in _webhooks(found.hooks, VALIDATING, MUTATING):
        path = _path(webhook.name)
        if path in found.admission and found.admission[path].family != webhook.family:
            path += "/mutating"
        if (served := found.admission.setdefault(path, webhook)) is not webhook:
            found.clashes.append((webhook, served))
    for webhook in _webhooks(found.hooks, CONVERSION):
        steps = found.conversions.setdefault(webhook.binding["crdName"], [])
        steps += [Step(webhook, each["fromVersion"], each["toVersion"]) for each in webhook.binding["conversions"]]
    return found


def chain(steps: list[Step], source: str, target: str) -> list[Step]:
    """The shortest way between two versions; empty if there is none."""
    unused = list(steps)
    ways: deque[tuple[str, list[Step]]] = deque([(source, [])])
    while ways:
        version, way = ways.popleft()
        for step in [each for each in unused if _is_same(each.source, version)]:
            if _is_same(step.target, target):
                return [*way, step]
            unused.remove(step)
            ways.append((step.target, [*way, step]))
    return []


def _is_same(one: str, other: str) -> bool:
    """A version without a group stands for that version of any group."""
    return one in (other, other.rpartition("/")[2]) or other == one.rpartition("/")[2]


def _webhooks(hooks: list[Hook], *families: str) -> Iterable[Webhook]:
    return (
        Webhook(hook, family, each) for family in families for hook in hooks for each in hook.config.get(family, [])
    )


def _path(name: str) -> str:
    """shell-operator's, so that the configuration it left behind reaches the same hook."""
    words = re.sub(r"(?=[A-Z])", "-", name).lower()
    return f"/hooks/{re.sub(r'[^a-z0-9/]+', '-', words)}"
