"""Each value of a tree with its place, which says whether it is secret, public or neither."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from project.common.masking import names, shapes, spotting
from project.common.masking.names import Path, Role

_PUBLIC_FIELDS = frozenset(("name", "namespace", "kind", "apiVersion", "image", "secretName", "serviceAccountName"))
_LABELS = frozenset(("labels", "matchLabels", "selector", "nodeSelector"))
_VALID = re.compile(r"[\w./:@-]+")
_FILES = frozenset(("data", "stringData", "binaryData"))


@dataclass(slots=True)
class Leaf:
    value: Any
    text: str
    path: Path
    previous: Any  # in its list
    kind: str | None  # of the object that it is in, and None among values

    @property
    def is_in_secret(self) -> bool:
        return self.kind == "Secret" and bool(self.path) and self.path[0] in _FILES

    @property
    def is_public(self) -> bool:
        """A name, a label or an image of an object."""
        if self.kind is None or not self.path or self.path[0] in _FILES:
            return False
        is_named = self.path[-1] in _PUBLIC_FIELDS or not _LABELS.isdisjoint(self.path[-2:-1])
        return is_named and bool(_VALID.fullmatch(self.text))  # or it is a value in the wrong place

    @property
    def is_image(self) -> bool:
        return self.path[-1:] == ("image",) or self.path[-2:] in (("image", "repository"), ("image", "tag"))

    @property
    def is_description(self) -> bool:
        return any(names.role(name) is Role.DESCRIPTION for name in self.path[-1:]) or not _LABELS.isdisjoint(self.path)

    @property
    def is_secret(self) -> bool:
        if self.is_in_secret or spotting.follows_a_secret_flag(self.previous, self.text):
            return True
        if self.kind is None:
            is_random = shapes.looks_random(self.text) or shapes.looks_like_a_password(self.text)
            is_certificate = self.text.startswith("LS0t")  # in base64. A private key is found by its shape
            return (is_random and not (self.is_description or is_certificate)) or names.is_secret(self.path, self.text)
        if self.is_public or self.kind == "CustomResourceDefinition" or not self.path:
            return False
        # Sections and keys are the API's here: `secret.defaultMode`, `secretKeyRef.key`.
        name = self.path[-1]
        if names.role(name) is Role.KEY and shapes.is_name(self.text) and not name.isupper():
            return False
        return names.is_secret(self.path[-1:] if name.lower() != "key" else self.path[-2:], self.text)


def rewritten(tree: Any, rewrite: Callable[[Leaf], Any], *, is_object: bool = False, path: Path = ()) -> Any:
    """A copy, in which each text and number is what `rewrite` makes of it."""

    def walk(value: Any, path: Path, previous: Any, kind: str | None) -> Any:
        if isinstance(value, dict):
            # An object may stand among values, as in a chart's `extraObjects`, or in a list of objects.
            if isinstance(value.get("kind"), str) and (kind is None or path == ("items",)) and _is_object(value, kind):
                path, kind = (), value["kind"]
            variable = value.get("name") or value.get("key")  # as in an `env` entry
            return {
                key: walk(
                    item, (*path, variable if key == "value" and isinstance(variable, str) else str(key)), None, kind
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [walk(item, path, before, kind) for before, item in zip([None, *value], value, strict=False)]
        if value is None or value == "" or isinstance(value, bool):
            return value
        return rewrite(Leaf(value, str(value), path, previous, kind))

    return walk(tree, path, None, str(tree.get("kind")) if is_object else None)


def leaves(tree: Any, *, is_object: bool = False, path: Path = ()) -> list[Leaf]:
    found: list[Leaf] = []
    rewritten(tree, found.append, is_object=is_object, path=path)
    return found


def _is_object(value: dict[str, Any], inside: str | None) -> bool:
    return inside is not None or (value["kind"] == "Secret" and "apiVersion" in value)
