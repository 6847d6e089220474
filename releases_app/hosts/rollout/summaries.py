"""The sentences in which a step says what it deleted and what it kept."""

from collections import defaultdict
from collections.abc import Iterable

from releases_app.hosts.rollout.wanted import listed

Named = tuple[str, str]  # a kind and a name


def of_removal(deleted: Iterable[Named], kept: Iterable[Named]) -> str:
    parts = (("Deleted", _by_kind(deleted)), ("Kept", _by_kind(kept)))
    return " ".join(f"{verb} {objects}." for verb, objects in parts if objects)


def _by_kind(objects: Iterable[Named]) -> str:
    """Each kind is shortened by itself, so that many Services cannot hide a claim."""
    names: dict[str, list[str]] = defaultdict(list)
    for kind, name in objects:
        names[kind].append(name)
    return "; ".join(f"the {kind}{'s' * (len(each) > 1)} {listed(each)}" for kind, each in names.items())
