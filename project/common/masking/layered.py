"""Masking for a reader who wrote part of what is masked.

Such a reader could fill their part with guesses at a secret, and see which one gets hidden, or gets a mask that they
have seen. So the masker that knows the real secrets never looks at what the reader wrote. Another one does, which has
a key of its own and never meets a real secret.
"""

from collections.abc import Iterable
from typing import Any, Self

from project.common.masking.counterparts import masked_alike
from project.common.masking.masker import Masker
from project.common.masking.names import Path
from project.common.masking.places import leaves, rewritten
from project.common.trees import Tree


class Layered(Masker):
    """`values` and `object` are for what was there before the reader came. Only `own` can be taught."""

    def __init__(self, trusted: Masker, own: Masker) -> None:
        super().__init__(own._key)
        self.trusted, self._own = trusted, own

    @property
    def own(self) -> Masker:
        return self._own

    def learn_values(self, *trees: Any) -> Self:
        return self

    def learn_names(self, *public: str) -> Self:
        return self

    def learn_objects(self, objects: Iterable[Tree]) -> Self:
        return self

    def values(self, tree: Any, path: Path = ()) -> Any:
        return self.own.values(rewritten(tree, self.trusted._leaf, path=path), path)

    def object(self, manifest: Tree) -> Tree:
        return self.own.object(self.trusted.object(manifest))

    def text(self, text: str, *, template: str | None = None) -> str:
        """Any message may quote the reader, so it must not quote a real secret."""
        return self.own.text(text, template=template)

    def sides(self, before: Tree | None, after: Tree, written: Tree, sources: Iterable[Tree]) -> tuple[Any, Tree]:
        """An object before and after the reader's write, without the real secrets. Those of the reader are for `own`.

        `written` is what the write sets. It may have taken secrets from `sources`, each in the same place.
        """
        shown = before and self.trusted.object(before)
        pairs = zip(leaves(before or {}, is_object=True), leaves(shown or {}, is_object=True), strict=True)
        left = {(real.path, real.text): masked.value for real, masked in pairs if real.text != masked.text}
        for leaf in leaves(written, is_object=True):
            left.pop((leaf.path, leaf.text), None)
        after = rewritten(after, lambda leaf: left.get((leaf.path, leaf.text), leaf.value), is_object=True)
        for real, masked in ((before, shown), *((each, self.trusted.object(each)) for each in sources)):
            after = masked_alike(after, real, masked, self.trusted.original)
        return shown, after
