"""Values that are secret although their names do not say so."""

from collections.abc import Iterator
from typing import Any

from project.common.masking import Masker
from project.common.trees import Tree, texts


def by_schema(schema: Tree | None, value: Any) -> Iterator[str]:
    """Those with `format: password`."""
    if not isinstance(schema, dict):
        return
    if schema.get("format") == "password":
        yield from texts(value)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from by_schema(schema.get("properties", {}).get(key, schema.get("additionalProperties")), item)
    elif isinstance(value, list):
        for item in value:
            yield from by_schema(schema.get("items"), item)


def still_known(known: list[str], values: Any, masker: Masker) -> list[str]:
    """The texts among the values that were known to be secret, or that this masker has met in a Secret."""
    return sorted({text for text in texts(values) if text in known or masker.knows(text)})
