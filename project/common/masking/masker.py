"""Hiding secrets in values, manifests and logs.

A secret is replaced by a keyed fingerprint such as `<secret:1a2b3c4d5e>`. A diff therefore still shows that it
changed, and values that come back from an editor can have their secrets put back.
"""

import hmac
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from project.common.errors import Invalid
from project.common.masking import names, shapes, spotting
from project.common.masking.knowledge import Knowledge
from project.common.masking.names import Path, Role
from project.common.masking.places import Leaf, leaves, rewritten
from project.common.masking.search import Span
from project.common.trees import Tree, pointer

PLACEHOLDER = re.compile(r"<secret:[0-9a-f]{10}>")

_DAMAGED = re.compile(r"(?:<|&lt;)secret:[0-9a-f]|secret:[0-9a-f]{10}(?:>|&gt;)")


class Masker:
    """Learns secrets from values and objects, then hides them wherever they appear."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self.known = Knowledge()
        self.supplied: dict[Path, str] = {}  # the masked texts that `restore` was given
        self._originals: dict[str, Any] = {}

    @property
    def own(self) -> "Masker":
        """The one for what the reader wrote. It is another only for a reader who may be guessing: see `layered`."""
        return self

    def learn_values(self, *trees: Any) -> "Masker":
        for tree in trees:
            self.known.learn_values(tree)
        return self

    def learn_names(self, *public: str) -> "Masker":
        """Names are shown to everyone. Hiding a secret that equals one would garble messages, and give it away."""
        self.known.learn_public(public)
        return self

    def learn_objects(self, objects: Iterable[Tree]) -> "Masker":
        """Whatever a chart puts into a Secret is one, under any name in the values."""
        for manifest in objects:
            self.known.learn_object(manifest)
        return self

    def learn_secrets(self, texts: Iterable[str]) -> "Masker":
        for text in texts:
            self.known.learn_secret(text, is_value=True)
            self._placeholder(text)
        return self

    def learn_declared(self, texts: Sequence[str]) -> "Masker":
        """For values that were taken from Secrets. They are hidden even if they are ordinary words or numbers."""
        self.known.declared.update(filter(None, texts))
        return self.learn_secrets(texts)

    def learn_named(self, tree: Any, name: str) -> "Masker":
        """Only what its path calls a secret, for a tree that also holds our own ids and fingerprints."""
        return self.learn_secrets(
            leaf.text
            for leaf in leaves(tree, path=(name,))
            if leaf.is_in_secret or names.is_secret(leaf.path, leaf.text)
        )

    def knows(self, text: str) -> bool:
        """Whether it has learnt all of this text as a secret."""
        return self.known.is_secret(text) or self.known.is_stored(text)

    def forget_searched(self) -> "Masker":
        """To mask other values exactly as a new masker would, while `restore` still knows the earlier ones."""
        self.known = Knowledge()
        return self

    def values(self, tree: Any, path: Path = ()) -> Any:
        """`path` leads to `tree`, if it is a part of some values."""
        self.known.learn_values(tree, path)
        return rewritten(tree, self._leaf, path=path)

    def data(self, tree: Any) -> Any:
        """As `values`, for what no chart is given, and so need not be looked for in Secrets."""
        for leaf in leaves(tree):
            self.known.learn_leaf(leaf)
        return rewritten(tree, self._leaf)

    def object(self, manifest: Tree) -> Tree:
        masked: Tree = rewritten(manifest, self._leaf, is_object=True)
        return masked

    def secret(self, tree: Any) -> Any:
        """Hides all of it, whatever it is called."""
        self.learn_secrets(leaf.text for leaf in leaves(tree))
        return rewritten(tree, lambda leaf: self._placeholder(leaf.value))

    def text(self, text: str, *, template: str | None = None) -> str:
        """A message or a log. With the `template` that it was made from, an ordinary word can be told from a value."""
        return self.hide(text, [*self._known_in(text, template), *spotting.in_prose(text)])

    def output(self, text: str) -> str:
        """What a hook or a script printed. It may have made up a secret itself."""
        found = [*spotting.in_prose(text), *spotting.random_words(text)]
        for start, end in found:
            self.known.learn_secret(text[start:end])
        return self.hide(text, [*self._known_in(text), *found])

    def hide(self, text: str, spans: Iterable[Span]) -> str:
        """Spans that overlap become one secret."""
        parts, position = [], 0
        for start, end in joined(spans):
            secret = text[start:end]
            parts += [text[position:start], secret if PLACEHOLDER.fullmatch(secret) else self._placeholder(secret)]
            position = end
        return "".join([*parts, text[position:]])

    def restore(self, tree: Any, path: Path = ()) -> Any:
        """Undoes `values` for the secrets that this masker has hidden or knows."""
        if isinstance(tree, dict):
            return {key: self.restore(value, (*path, str(key))) for key, value in tree.items()}
        if isinstance(tree, list):
            return [self.restore(value, (*path, str(index))) for index, value in enumerate(tree)]
        if not isinstance(tree, str):
            return tree
        if _DAMAGED.search(blanked(tree)):
            raise Invalid(
                f"{pointer(path)} holds a part of a masked secret. Leave the mask whole, or type the real value there."
            )
        if any(placeholder not in self._originals for placeholder in PLACEHOLDER.findall(tree)):
            for secret in self.known.spellings():  # a page may know more than the values themselves tell
                self._placeholder(secret)
        if any(placeholder not in self._originals for placeholder in PLACEHOLDER.findall(tree)):
            raise Invalid(
                f"{pointer(path)} holds a masked secret that is not among the current values. "
                "Type the real value there."
            )
        real = self._originals.get(tree, PLACEHOLDER.sub(lambda match: str(self._originals[match[0]]), tree))
        if real != tree:
            self.supplied[path] = tree
        return real

    def remember(self, tree: Any) -> None:
        """So that `restore` can put back any of its values, secret or not."""
        rewritten(tree, lambda leaf: self._placeholder(leaf.value))

    def original(self, placeholder: str) -> Any:
        """The placeholder itself, unless this masker made it."""
        return self._originals.get(placeholder, placeholder)

    def _leaf(self, leaf: Leaf) -> Any:
        text = leaf.text
        if PLACEHOLDER.fullmatch(text):
            return text
        is_declared = isinstance(leaf.value, str) and text in self.known.declared and not leaf.is_public
        if is_declared or (leaf.is_secret and not self._is_reference(leaf)):
            return self._placeholder(leaf.value)
        if self.known.is_public(text) and (leaf.is_public or leaf.is_description or shapes.is_name(text)):
            return leaf.value
        is_stored = leaf.kind is None and self.known.is_stored(
            text, "".join(leaf.path[-1:]), is_description=leaf.is_description
        )
        if is_stored or self.known.is_secret(text):
            return self._placeholder(leaf.value)
        if not isinstance(leaf.value, str):
            return leaf.value
        is_prose = leaf.path[-1:] in (("description",), ("message",), ("summary",))
        return self.hide(
            text, [*self._known_in(text), *(spotting.in_prose if is_prose else spotting.in_settings)(text)]
        )

    def _is_reference(self, leaf: Leaf) -> bool:
        """`secret: web` beside an object of that name."""
        return (
            bool(leaf.path)
            and not leaf.is_in_secret
            and names.role(leaf.path[-1]) is Role.KEY
            and self.known.is_public(leaf.text)
        )

    def _known_in(self, text: str, template: str | None = None) -> Iterable[Span]:
        return self.known.spans(blanked(text), template)

    def _placeholder(self, secret: Any) -> str:
        placeholder = f"<secret:{hmac.digest(self._key, json.dumps(secret).encode(), 'sha256').hex()[:10]}>"
        self._originals[placeholder] = secret
        return placeholder


def blanked(text: str) -> str:
    """Of the same length, with nothing to find in its placeholders."""
    return PLACEHOLDER.sub(lambda match: "\0" * len(match[0]), text) if "<secret:" in text else text


def joined(spans: Iterable[Span]) -> list[Span]:
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start < found[-1][1]:
            found[-1] = (found[-1][0], max(end, found[-1][1]))
        elif start < end:
            found.append((start, end))
    return found
