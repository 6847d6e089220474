"""Hiding secrets in values, manifests and logs.

A secret is replaced by a keyed fingerprint such as `<secret:1a2b3c4d5e>`. A diff therefore still shows that it
changed, and values that come back from an editor can have their secrets put back.
"""

import base64
import binascii
import hmac
import json
import re
from collections.abc import Iterable
from typing import Any

from project.common.errors import Invalid
from project.common.trees import Tree

# Shorter secrets are masked where they stand, but not searched for elsewhere: they would match ordinary words.
SHORTEST_SEARCHED = 6
SHORTEST_SEARCHED_LINE = 12

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(r"(password|passwd|passphrase|secret|token|credential|apikey|privatekey)s?$")
_SECRET_LAST_WORDS = {"pass", "pwd", "key", "dsn", "salt", "dockerconfigjson", "htpasswd", "kubeconfig"}
_REFERENCE_LAST_WORDS = {"name", "names", "ref", "path", "file", "namespace", "type", "enabled", "ttl", "seconds"}
_REFERENCE_KEYS = re.compile(r"^existing|pullsecrets?$|^(topology|label|selector)?key$|publickey$", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"<secret:[0-9a-f]{10}>")
_URL_PASSWORD = re.compile(rf"://(?:{_PLACEHOLDER.pattern}|[^/\s:@<]){{0,200}}:([^/\s@]{{1,200}})@")


def names_a_secret(key: str) -> bool:
    words = [word.lower() for word in _WORD.findall(key)]
    if not words or words[-1] in _REFERENCE_LAST_WORDS or _REFERENCE_KEYS.search(key):
        return False
    return words[-1] in _SECRET_LAST_WORDS or any(_SECRET_WORD.search(word) for word in words)


class Masker:
    """Learns secrets from values and objects, then hides them wherever they appear."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._searched: set[str] = set()
        self._originals: dict[str, Any] = {}

    def learn_values(self, *trees: Any) -> "Masker":
        for tree in trees:
            self._walk(tree, secret=False, replace=False)
        return self

    def learn_objects(self, objects: Iterable[Tree]) -> "Masker":
        """Whatever a chart puts into a Secret is one, under any name in the values."""
        for manifest in objects:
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

    def forget_searched(self) -> "Masker":
        """To mask other values exactly as a new masker would, while `restore` still knows the earlier ones."""
        self._searched = set()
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
        if found := sorted((secret for secret in self._searched if secret in text), key=len, reverse=True):
            pattern = "|".join([f"({_PLACEHOLDER.pattern})", *map(re.escape, found)])  # placeholders stay whole
            return re.sub(pattern, lambda match: match[1] or self._placeholder(match[0]), text)
        return text

    def restore(self, tree: Any, path: str = "") -> Any:
        """Undoes `values` for the secrets that this masker has hidden."""
        if isinstance(tree, dict):
            return {key: self.restore(value, f"{path}/{key}") for key, value in tree.items()}
        if isinstance(tree, list):
            return [self.restore(value, f"{path}/{index}") for index, value in enumerate(tree)]
        if not isinstance(tree, str):
            return tree
        if any(placeholder not in self._originals for placeholder in _PLACEHOLDER.findall(tree)):
            raise Invalid(f"{path} holds a masked secret that the release does not. Type the real value there.")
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
                    or (by_key and names_a_secret(key))
                    or (key == "value" and isinstance(named, str) and names_a_secret(named)),
                    replace=replace,
                    by_key=by_key,
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._walk(item, secret=secret, replace=replace, by_key=by_key) for item in value]
        if value is None or value == "" or isinstance(value, bool):
            return value
        if secret or (isinstance(value, str) and "PRIVATE KEY-----" in value):
            if not replace:
                self._remember(str(value))
                for line in str(value).splitlines():  # a template may indent it
                    if len(line.strip()) >= SHORTEST_SEARCHED_LINE:
                        self._searched.add(line.strip())
            return self._placeholder(value)
        if not isinstance(value, str):
            return self._placeholder(value) if str(value) in self._searched else value
        if not replace:
            for password in _URL_PASSWORD.findall(value):
                self._remember(password)
            return value
        return _URL_PASSWORD.sub(self._hide_url_password, self.text(value))

    def _hide_url_password(self, match: re.Match[str]) -> str:
        if _PLACEHOLDER.fullmatch(match[1]):
            return match[0]
        password = _PLACEHOLDER.sub(lambda part: str(self._originals.get(part[0], part[0])), match[1])
        return f"{match[0][: match.start(1) - match.start()]}{self._placeholder(password)}@"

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
