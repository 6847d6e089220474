"""Which objects of two releases stand for each other, and how they differ."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from project.common.masking import Masker
from project.common.trees import Tree, digest, mapping_at
from project.operations.planning import CREATE, DELETE, UPDATE, ObjectChange
from releases_app.helm import manifests
from releases_app.helm.manifests import Rendered


@dataclass(frozen=True)
class Owned:
    """An object, with the namespace and the name of its release."""

    item: Rendered
    namespace: str
    release: str

    @property
    def body(self) -> Tree:
        """Without the release's own namespace, which would make every object differ."""
        metadata = mapping_at(self.item.body, "metadata")
        kept = {key: value for key, value in metadata.items() if (key, value) != ("namespace", self.namespace)}
        return {**self.item.body, "metadata": kept}

    @property
    def place(self) -> str:
        return "" if self.item.namespace == self.namespace else self.item.namespace


Pair = tuple[Owned | None, Owned | None]


def _without_release(owned: Owned) -> str:
    """Charts put the release's name into their objects' names, and its namespace into those of the whole cluster."""
    words = "|".join(map(re.escape, sorted((owned.release, owned.namespace), key=len, reverse=True)))
    return re.sub(rf"(?<![a-z0-9])(?:{words})(?![a-z0-9])", "*", owned.item.name)


# From the surest sign to the weakest.
_SIGNS: tuple[Callable[[Owned], Hashable], ...] = (
    lambda owned: (owned.place, _without_release(owned)),
    lambda owned: (owned.place, owned.item.name),
    lambda owned: owned.item.name,
    lambda owned: owned.item.source.partition("/")[2],  # the template, without the chart's name
)


def line_up(a: Sequence[Owned], b: Sequence[Owned]) -> list[Pair]:
    """A sign pairs two objects of one kind only if no other that is left shows it too."""
    pairs: list[Pair] = []
    for sign in _SIGNS:
        groups: dict[tuple[str, str, Hashable], tuple[list[Owned], list[Owned]]] = defaultdict(lambda: ([], []))
        for side, objects in enumerate((a, b)):
            for owned in objects:
                groups[owned.item.group, owned.item.kind, sign(owned)][side].append(owned)
        a, b = [], []
        for (*_, shown), (of_a, of_b) in groups.items():
            if shown and len(of_a) == len(of_b) == 1:
                pairs.append((of_a[0], of_b[0]))
            else:
                a += of_a
                b += of_b
    return [*pairs, *((owned, None) for owned in a), *((None, owned) for owned in b)]


def changes(pairs: Sequence[Pair], masker: Masker) -> list[ObjectChange]:
    """From a to b: what only a has counts as deleted, and what only b has as created."""
    found = []
    for a, b in pairs:
        if not (owned := b or a) or (a and b and digest(a.body) == digest(b.body)):
            continue
        entry: Tree = owned.item.summary() | {"name": masker.text(owned.item.name)}
        diff = manifests.diff(*(masker.object(side.body) if side else None for side in (a, b)))
        found.append(ObjectChange(**entry, action=UPDATE if a and b else DELETE if a else CREATE, diff=diff))
    return sorted(found, key=lambda change: (change.kind, change.name))
