"""What Kubernetes accepts as a name, a label or an annotation."""

import re
from typing import Any

from releases_app.installations.desired.manifest.checking import (
    MAX_ENTRIES,
    Node,
    Place,
    mapping,
    matching,
    quoted,
    require_at_most,
    text,
)
from releases_app.installations.desired.manifest.macros import MACRO, Macros, expand

MAX_NAME = 63
MAX_STATEFUL_SET_NAME = 52  # its pods get a label of this name, a dash and a hash of up to 10 characters
MAX_ANNOTATION_BYTES = 256 << 10

QUANTITY = re.compile(r"\+?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]{1,2})?")

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_NAME = r"(?=[^/]{1,253}(/|\Z))[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_WORD_RULE = "up to 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end"
_KEY = re.compile(f"({_DNS_NAME}/)?{_WORD}")

dns_label = matching(_DNS_LABEL, "up to 63 lower-case letters, digits and dashes, with no dash at either end")
dns_name = matching(_DNS_NAME, "up to 253 lower-case letters, digits, dashes and dots, with neither at either end")
data_key = matching(r"(?!\.\Z|\.\.)[-._a-zA-Z0-9]{1,253}", "up to 253 letters, digits, dashes, underscores and dots")
label_key = matching(_KEY.pattern, f"an optional domain and slash, then {_WORD_RULE}")
part_name = matching(r"[a-zA-Z0-9-]{1,15}", "1 to 15 letters, digits and dashes")


def labels(value: Any, place: Place, macros: Macros | None = None) -> Node:
    """Without `macros`, any macro passes for now: what it stands for depends on where the label is used."""
    found = _texts(value, place)
    for key, label in found.items():
        _require_key(_filled(key, macros), found.place_of(key), "label")
        if label and not re.fullmatch(_WORD, filled := _filled(label, macros)):
            shown = label if macros is None else filled
            raise found.place_of(key).refusal(f"{quoted(shown)} is not a valid label value: use {_WORD_RULE}")
    return found


def final_labels(value: Any, place: Place) -> Node:
    return labels(value, place, {})


def label_value(value: Any, place: Place) -> str | None:
    word = text(value, place)
    if word and not re.fullmatch(_WORD, _filled(word, None)):
        raise place.refusal(f"{quoted(word)} is not a valid label value: use {_WORD_RULE}")
    return word


def annotations(value: Any, place: Place, macros: Macros | None = None) -> Node:
    found = _texts(value, place)
    for key in found:
        _require_key(_filled(key, macros).lower(), found.place_of(key), "annotation")
    if sum(len(f"{key}{note}".encode()) for key, note in found.items()) > MAX_ANNOTATION_BYTES:
        raise place.refusal(f"Kubernetes allows {MAX_ANNOTATION_BYTES >> 10} KiB of annotations")
    return found


def final_annotations(value: Any, place: Place) -> Node:
    return annotations(value, place, {})


class Registry:
    """The names that an installation's objects have taken."""

    def __init__(self) -> None:
        self._owners: dict[tuple[str, str], str] = {}

    def has(self, kind: str, name: str) -> bool:
        return (kind, name) in self._owners

    def take(self, kind: str, name: str, owner: str, place: Place) -> str:
        """A ConfigMap is held to the rules for a volume, since the pod names one after it."""
        limit = MAX_STATEFUL_SET_NAME if kind == "StatefulSet" else MAX_NAME
        intro = f"the {kind} of {owner} would be named {quoted(name)}"
        if len(name) > limit:
            raise place.refusal(f"{intro}, which has {len(name)} characters where {limit} fit; use shorter names")
        if not re.fullmatch(_DNS_LABEL, name) or (kind == "Service" and name[0].isdigit()):
            raise place.refusal(f"{intro}, but must have only lower-case letters, digits and dashes, a letter first")
        if (kind, name) in self._owners:
            raise place.refusal(f"{intro}, like that of {self._owners[kind, name]}")
        self._owners[kind, name] = owner
        return name


def _texts(value: Any, place: Place) -> Node:
    found = value if isinstance(value, Node) else Node(place, mapping(value, place))
    require_at_most(MAX_ENTRIES, found, place)
    for key, item in found.items():
        if item is None:
            found[key] = ""
        elif not isinstance(item, str):
            raise found.place_of(key).wrong_type("text in quotes", item)
    return found


def _filled(word: str, macros: Macros | None) -> str:
    return MACRO.sub("0", word) if macros is None else expand(word, macros)


def _require_key(key: str, place: Place, kind: str) -> None:
    if not _KEY.fullmatch(key):
        raise place.refusal(f"this is not a valid {kind} key: use an optional domain and slash, then {_WORD_RULE}")
