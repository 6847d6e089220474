"""Masking for a reader who wrote part of what is masked.

A masker hides a value that it finds inside a Secret. Someone who chooses the values could therefore spell a Secret out,
letter by letter, from which of their guesses get hidden. So what knows the real secrets learns nothing from the reader,
and what learns from the reader never meets a real secret.
"""

from collections.abc import Iterable
from typing import Any, Self

from project.common.masking.masker import Masker
from project.common.masking.names import Path
from project.common.masking.places import rewritten
from project.common.trees import Tree


class Layered(Masker):
    """Hides what `trusted` knows, and then the reader's own secrets. Only `own` can be taught."""

    def __init__(self, trusted: Masker) -> None:
        super().__init__(trusted._key)
        self._trusted, self.own = trusted, Masker(trusted._key)

    def learn_values(self, *trees: Any) -> Self:
        return self

    def learn_names(self, *public: str) -> Self:
        return self

    def learn_objects(self, objects: Iterable[Tree]) -> Self:
        return self

    def values(self, tree: Any, path: Path = ()) -> Any:
        return self.own.values(rewritten(tree, self._trusted._leaf, path=path), path)

    def object(self, manifest: Tree) -> Tree:
        return self.own.object(self._trusted.object(manifest))

    def text(self, text: str, *, template: str | None = None) -> str:
        return self.own.text(self._trusted.text(text, template=template), template=template)

    def withheld(self, value: Any) -> Any:
        """A single value, with masks for what the reader did not send. Its name plays no part."""
        trusted, text = self._trusted, str(value)
        if text in trusted.supplied:
            return trusted.supplied[text]
        if trusted.knows(text):
            return trusted._placeholder(value)
        return trusted.hide(text, trusted._known_in(text)) if isinstance(value, str) else value
