"""Hiding secrets in values, manifests and logs.

A secret is replaced by a keyed fingerprint such as `<secret:1a2b3c4d5e>`. A diff therefore still shows that it
changed, and values that come back from an editor can have their secrets put back.
"""

import base64
import binascii
import hmac
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from project.common import secret_spotting
from project.common.errors import Invalid
from project.common.secret_spotting import Span, follows_a_secret_flag, holds_a_secret
from project.common.secret_spotting import names_a_secret as names_a_secret
from project.common.trees import Tree

# Shorter secrets are masked where they stand, but not searched for elsewhere: they would match ordinary words.
SHORTEST_SEARCHED = 6
SHORTEST_SEARCHED_LINE = 12
# A text may hold any number. The rest are masked where they stand, but searching for each would take quadratic time.
MOST_SEARCHED_PER_TEXT = 100

_PLACEHOLDER = re.compile(r"<secret:[0-9a-f]{10}>")


class Masker:
    """Learns secrets from values and objects, then hides them wherever they appear."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._searched: set[str] = set()
        self._names: set[str] = set()
        self._originals: dict[str, Any] = {}

    def learn_values(self, *trees: Any) -> "Masker":
        for tree in trees:
            self._walk(tree, secret=False, replace=False)
        return self

    def learn_names(self, *names: str) -> "Masker":
        """Names are shown to everyone. Hiding a secret that equals one would garble messages, and give it away."""
        self._names.update(names)
        return self

    def learn_objects(self, objects: Iterable[Tree]) -> "Masker":
        """Whatever a chart puts into a Secret is one, under any name in the values."""
        for manifest in objects:
            if isinstance(metadata := manifest.get("metadata"), dict):
                self.learn_names(*(str(metadata[field]) for field in ("name", "namespace") if field in metadata))
            if manifest.get("kind") != "Secret":
                continue
            for value in _leaves(manifest.get("stringData")):
                self._remember(value)
            for value in _leaves(manifest.get("data")):
                try:
                    self._remember(base64.b64decode(value).decode())
                except (binascii.Error, ValueError):
                    self._remember(value)
        return self

    def learn_secrets(self, texts: Iterable[str]) -> "Masker":
        return self.learn_values({"secret": list(texts)})

    def knows(self, text: str) -> bool:
        """Whether it has learnt all of this text as a secret."""
        return text in self._searched and text not in self._names

    def forget_searched(self) -> "Masker":
        """To mask other values exactly as a new masker would, while `restore` still knows the earlier ones."""
        self._searched, self._names = set(), set()
        return self

    def values(self, tree: Any) -> Any:
        self.learn_values(tree)
        return self._walk(tree, secret=False, replace=True)

    def object(self, manifest: Tree) -> Tree:
        masked = {}
        for field, value in manifest.items():
            if field in ("apiVersion", "kind"):
                masked[field] = value
            elif field == "items" and isinstance(value, list):
                masked[field] = [self.object(item) if isinstance(item, dict) else item for item in value]
            elif field in ("data", "stringData"):
                masked[field] = self._walk(value, secret=manifest.get("kind") == "Secret", replace=True)
            else:
                # Field names are the API's here (`secretKeyRef`, `topologyKey`), so they say nothing about secrecy.
                masked[field] = self._walk(value, secret=False, replace=True, by_key=False)
        return masked

    def text(self, text: str) -> str:
        return self._hide(text, self._known_in(text))

    def restore(self, tree: Any, path: str = "") -> Any:
        """Undoes `values` for the secrets that this masker has hidden."""
        if isinstance(tree, dict):
            return {key: self.restore(value, f"{path}/{key}") for key, value in tree.items()}
        if isinstance(tree, list):
            return [self.restore(value, f"{path}/{index}") for index, value in enumerate(tree)]
        if not isinstance(tree, str):
            return tree
        if any(placeholder not in self._originals for placeholder in _PLACEHOLDER.findall(tree)):
            raise Invalid(
                f"{path} holds a masked secret that is not among the current values. Type the real value there."
            )
        if tree in self._originals:
            return self._originals[tree]
        return _PLACEHOLDER.sub(lambda match: str(self._originals[match[0]]), tree)

    def _walk(self, value: Any, *, secret: bool, replace: bool, by_key: bool = True) -> Any:
        if isinstance(value, dict):
            named = value.get("name")  # an `env` entry
            return {
                key: self._walk(
                    item,
                    secret=secret
                    or (by_key and holds_a_secret(key, item))
                    or (key == "value" and isinstance(named, str) and holds_a_secret(named, item)),
                    replace=replace,
                    by_key=by_key,
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [
                self._walk(item, secret=secret or follows_a_secret_flag(previous, item), replace=replace, by_key=by_key)
                for previous, item in zip([None, *value], value, strict=False)
            ]
        if value is None or value == "" or isinstance(value, bool):
            return value
        if secret or (isinstance(value, str) and "PRIVATE KEY-----" in value):
            if not replace:
                self._remember(str(value))
                self._remember_parts(str(value))
                for line in str(value).splitlines():  # a template may indent it
                    if len(line.strip()) >= SHORTEST_SEARCHED_LINE:
                        self._searched.add(line.strip())
            return self._placeholder(value)
        if not isinstance(value, str):
            is_known = str(value) in self._searched and str(value) not in self._names
            return self._placeholder(value) if is_known else value
        if not replace:
            self._remember_parts(value)
            return value
        return self._hide(value, [*self._known_in(value), *secret_spotting.spans(value)])

    def _known_in(self, text: str) -> Iterator[Span]:
        found = [secret for secret in self._searched if secret in text and secret not in self._names]
        if found:
            longest_first = map(re.escape, sorted(found, key=len, reverse=True))
            pattern = "|".join([f"({_PLACEHOLDER.pattern})", *longest_first])  # placeholders stay whole
            yield from (match.span() for match in re.finditer(pattern, text) if not match[1])

    def _hide(self, text: str, spans: Iterable[Span]) -> str:
        """Spans that overlap become one secret."""
        joined: list[Span] = []
        for start, end in sorted(spans):
            if joined and start < joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        parts, position = [], 0
        for start, end in joined:
            secret = text[start:end]
            parts += [text[position:start], secret if _PLACEHOLDER.fullmatch(secret) else self._placeholder(secret)]
            position = end
        return "".join([*parts, text[position:]])

    def _remember_parts(self, text: str) -> None:
        for start, end in islice(secret_spotting.spans(text), MOST_SEARCHED_PER_TEXT):
            self._remember(text[start:end])

    def _remember(self, secret: str) -> None:
        if len(secret) >= SHORTEST_SEARCHED:
            encoded = base64.b64encode(secret.encode(errors="replace")).decode()
            quoted = (json.dumps(secret, ensure_ascii=escaped)[1:-1] for escaped in (True, False))
            self._searched |= {secret, encoded, *quoted}

    def _placeholder(self, secret: Any) -> str:
        placeholder = f"<secret:{hmac.digest(self._key, json.dumps(secret).encode(), 'sha256').hex()[:10]}>"
        self._originals[placeholder] = secret
        return placeholder


def _leaves(mapping: Any) -> list[str]:
    return [str(value) for value in mapping.values()] if isinstance(mapping, dict) else []
