"""A block of text that ends a template loses its last newline on the way to Helm 4's post-renderer, if the file has
none. Without a post-renderer it keeps it, so a run would apply another value than a dry run has shown.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import at
from releases_app.helm import manifests
from releases_app.helm.postrender import edits

# Helm writes such a text as a block that is marked as stripped, or in quotes if a line ends in a space.
_CUT_OR_MEANT = re.compile(r'[|>]\d?-\d?\n|\\n| "\n')
_FIRST_WORD = re.compile(r"[|>]\d?-\d?\n\s*(\S+)")


def may_be_lost(manifest: str, bodies: Iterable[Any]) -> bool:
    """A post-renderer's input does not tell a lost newline from one that the chart left out on purpose."""
    first_words = set(_FIRST_WORD.findall(manifest))
    texts = (text for _, _, text in map(_ending, bodies) if text.strip() and not text.endswith("\n"))
    return any("\n" in text or text.endswith(" ") or text.split()[0] in first_words for text in texts)


def restored(manifest: str, planned: Iterable[str]) -> str:
    """With the newlines that the `planned` texts have, which come from a dry run."""
    if not _CUT_OR_MEANT.search(manifest):
        return manifest
    endings = (_ending(body) for text in planned for body in _bodies(text))
    wanted = {place for place, _, text in endings if text.endswith("\n")}
    return "".join(_with_newline(text, wanted) for text in edits.DOCUMENT_START.split(manifest)) if wanted else manifest


def _with_newline(text: str, wanted: set[tuple[Any, ...]]) -> str:
    for body in _bodies(text) if _CUT_OR_MEANT.search(text) else ():
        source = manifests.take_source(body)
        place, holder, value = _ending(body)
        if place in wanted and value and not value.endswith("\n"):
            holder[place[-1]] += "\n"
            manifests.put_source(body, source)
            return edits.rewritten(text, body)
    return text


def _bodies(text: str) -> Iterator[Any]:
    with suppress(Invalid):  # for Helm to judge
        yield from yaml.load_all(text, "A rendered document", edits.MAX_DOCUMENT_BYTES)


def _ending(body: Any) -> tuple[tuple[Any, ...], Any, str]:
    """Where a document's last value is, what holds it, and that value if it is text."""
    place: list[Any] = [str(at(body, *path)) for path in (["kind"], ["metadata", "namespace"], ["metadata", "name"])]
    holder, value = None, body
    while isinstance(value, dict | list) and value:
        place.append(next(reversed(value)) if isinstance(value, dict) else -1)
        holder, value = value, value[place[-1]]
    return tuple(place), holder, value if isinstance(value, str) else ""
