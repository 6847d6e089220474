"""What is known to be secret and what to be public, and where the secrets stand in a text."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from project.common.masking import names, shapes, spotting, words
from project.common.masking.names import Path, Role
from project.common.masking.places import Leaf, leaves
from project.common.masking.search import Search, Span
from project.common.trees import Tree, mapping_at

SHORTEST_DISTINCT = 4
# From this length a secret is found even in the middle of a word, and a line of one is searched for by itself.
_LONG = 12
_MOST_PIECES = 12

_PIECE = re.compile(r"[^-./:_@]+")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{8,}+={0,2}")
_ESCAPE = re.compile(r'\\(?:["\\/nt]|u[0-9a-fA-F]{4})')
_NAME_BEFORE = re.compile(r"""([\w.-]+)["']?[ \t]*[:=>][ \t]*["']?\Z""")
_ANNOUNCES = re.compile(
    r"(?:(?:pass(?:word|phrase|wd)?|\bpwd?|token|\bpin|credentials?|(?:log|sign) ?in)\b"
    r"(?:[^\n.,;]{0,40}?(?:\bis|\bwith|[:=/]))?| -p)[\s\"'`(]{0,12}\Z",
    re.IGNORECASE,
)


class Knowledge:
    def __init__(self) -> None:
        self.secrets = Search()  # in every spelling
        self._learnt: set[str] = set()
        self._public: set[str] = set()
        self._named: set[str] = set()  # values whose names say that they are secret
        self._entries: dict[str, set[str]] = {}  # all that Secrets hold, and under which keys
        self._stored: set[str] = set()  # and those of them, or parts, that are no plain setting
        self.declared: set[str] = set()  # secrets by someone's word, however ordinary they look
        # A value is a secret if it turns up in a Secret. Either may be learnt first.
        self._values: dict[str, bool] = {}  # and whether all its names describe something
        self._contents: set[str] = set()
        self._new_values: list[str] = []
        self._new_contents: list[str] = []
        self._traced = Search()

    def learn_public(self, texts: Iterable[str]) -> None:
        """With their parts, such as `redis` of `bitnami/redis:7`, but not a part that could be a password."""
        for text in texts:
            if text in self._public:
                continue
            self._public.add(text)
            pieces = [piece.span() for piece in _PIECE.finditer(text[:300])][:_MOST_PIECES]
            parts = (text[start:end] for index, (start, _) in enumerate(pieces) for _, end in pieces[index:])
            self._public.update(parts if shapes.is_wordy(text) else filter(shapes.is_wordy, parts))

    def learn_values(self, tree: Any, path: Path = ()) -> None:
        for leaf in leaves(tree, path=path):
            self._public.update(name for name in leaf.path if name.isalpha())
            if self.learn_leaf(leaf):
                self._named.add(leaf.text)
            elif leaf.is_image:
                self.learn_public([leaf.text])
            elif len(leaf.text) >= SHORTEST_DISTINCT:
                if leaf.text not in self._values:
                    self._new_values.append(leaf.text)
                self._values[leaf.text] = self._values.get(leaf.text, True) and leaf.is_description

    def learn_object(self, manifest: Tree) -> None:
        if manifest.get("kind") == "CustomResourceDefinition":  # large, and all about names
            manifest = {"metadata": {"name": mapping_at(manifest, "metadata").get("name")}}
        for leaf in leaves(manifest, is_object=True):
            if leaf.is_public:
                self.learn_public([leaf.text])
            elif leaf.is_in_secret:
                is_encoded = leaf.path[-2:-1] == ("data",)
                self._learn_entry(leaf.path[-1], (is_encoded and shapes.decoded(leaf.text)) or leaf.text)
                self._add_contents([leaf.text])
            else:
                self.learn_leaf(leaf)

    def learn_leaf(self, leaf: Leaf) -> bool:
        """Whether all of it is a secret."""
        if is_secret := leaf.is_secret:
            self.learn_secret(leaf.text)
        else:
            self._learn_spans(leaf.text, spotting.in_settings(leaf.text))
        return is_secret

    def learn_secret(self, text: str, *, is_value: bool = False) -> None:
        if is_value:
            self._stored.add(text)
        if text in self._learnt or _is_certificate(text):
            return
        self._learnt.add(text)
        self._add(text)
        self._add(text.strip())
        self._learn_spans(text, spotting.in_settings(text))
        if "\n" in text:  # a template may indent it, and a log may show some of it
            lines = (line.strip() for line in text.splitlines())
            self.secrets.add(line for line in lines if len(line) >= _LONG and not re.search(r"[\s:<]|=.*[^=]", line))

    def is_secret(self, text: str) -> bool:
        """Whether all of this text is one, and tells itself apart from ordinary text."""
        self._trace()
        return text in self.secrets and not self.is_ordinary(text)

    def is_stored(self, text: str, name: str = "", *, is_description: bool = False) -> bool:
        """Whether a value goes into a Secret. An ordinary word does not, if a password that equals it explains that."""
        self._trace()
        if text not in self._entries and text not in self._stored:
            return False
        if name and not is_description and name.lower() in self._entries.get(text, ()):
            return True
        if self.is_ordinary(text):
            return text in self._stored and not (text in self._named or text in self._public or is_description)
        has_path = "/" in text.partition("://")[2].rstrip("/")
        return text in self._stored or has_path or not shapes.is_place(text)

    def is_public(self, text: str) -> bool:
        return text in self._public

    def is_ordinary(self, text: str) -> bool:
        if len(text) < SHORTEST_DISTINCT or text in self._public or shapes.is_measure(text):
            return True
        return (
            text not in self.declared and len(parts := text.split(" ", 3)) <= 3 and all(map(words.is_ordinary, parts))
        )

    def spans(self, text: str, template: str | None = None) -> Iterator[Span]:
        """An ordinary word counts only after the likes of `password is`, or if the text's `template` lacks it."""
        self._trace()
        for start, end in self.secrets.spans(text):
            found = text[start:end]
            if (len(found) < _LONG or found in self._public) and not _stands_alone(text, start, end):
                if len(found) >= 8 and not shapes.is_wordy(found) and found not in self._public:
                    yield start, end
            elif (
                not self.is_ordinary(found)
                or _ANNOUNCES.search(text, max(0, start - 80), start)
                or (template is not None and found in self._named and not (found in self._public or found in template))
            ):
                yield start, end

    def spellings(self) -> Search:
        self._trace()
        return self.secrets

    def _learn_entry(self, key: str, text: str) -> None:
        """A Secret also holds user names, hosts and whole files of ordinary settings."""
        if _is_certificate(text):
            return
        contents, bare = [text, unquote(text), unquote_plus(text), html.unescape(text), _unescaped(text)], text.strip()
        for each in (text, bare):
            self._entries.setdefault(each, set()).add(key.lower())
        contents += filter(None, map(shapes.decoded, _BASE64.findall(text[:100_000]) if len(bare) > 8 else ()))
        self._add_contents(contents)
        is_plain = shapes.is_measure(bare) or shapes.is_place(bare) or not bare.strip("{}[]")
        is_described = names.role(key) is Role.DESCRIPTION and shapes.is_wordy(bare)
        if (is_named := names.is_secret((key,), bare)) or not (is_plain or is_described):
            self._stored.update((text, bare))
            self.learn_secret(text)
        elif shapes.is_place(bare) and "/" not in bare and names.role(key) is not Role.DESCRIPTION:
            self._stored.add(bare)  # a passphrase with dots looks like a host
        if not is_named and re.search(r"\s", bare):
            self._learn_spans(text, () if "CERTIFICATE-----" in text else spotting.random_words(text))
            self._stored.update(text[start:end] for start, end in spotting.in_settings(text))

    def _add_contents(self, texts: Iterable[str]) -> None:
        self._new_contents += (new := set(texts) - self._contents)
        self._contents |= new

    def _learn_spans(self, text: str, spans: Iterable[Span]) -> None:
        for start, end in spans:
            self._add(text[start:end])

    def _add(self, secret: str) -> None:
        if not secret.strip() or secret in self.secrets:
            return
        spellings = {secret, *(json.dumps(secret, ensure_ascii=escaped)[1:-1] for escaped in (True, False))}
        if len(secret) >= SHORTEST_DISTINCT:
            spellings.add(base64.b64encode(secret.encode(errors="replace")).decode())
        if len(secret) <= 200:
            spellings |= {spell(secret, safe="", errors="replace") for spell in (quote, quote_plus)}
            spellings |= {unquote(secret), secret.replace("'", "''"), repr(secret)[1:-1]}
        self.secrets.add(spellings)

    def _trace(self) -> None:
        """Looks for each value in each Secret, once."""
        if self._new_contents and self._traced:
            self._trace_in(self._new_contents, self._traced)
        if self._new_values and self._contents:
            new = [text for text in self._new_values if not (shapes.is_measure(text) or shapes.is_place(text))]
            self._trace_in(self._contents, Search(new))
            self._traced.add(new)
            self._new_values = []
        self._new_contents = []

    def _trace_in(self, contents: Iterable[str], values: Search) -> None:
        for content in contents if values else ():
            for start, end in values.spans(content):
                text = content[start:end]
                if text in self.secrets or not (len(text) >= 8 or _stands_alone(content, start, end)):
                    continue
                before = _NAME_BEFORE.search(content, max(0, start - 60), start)
                is_described = self._values[text] or bool(before and names.role(before[1]) is Role.DESCRIPTION)
                if shapes.is_wordy(text) and (
                    is_described or not _stands_alone(content, start, end) or self.is_setting(text)
                ):
                    continue
                if text.isalpha() and text.islower() and shapes.is_wordy(text):
                    self._stored.add(text)  # as likely a term of the program, such as `alertname`
                elif not (shapes.is_stand_in(text) or _is_certificate(text)):
                    self.learn_secret(text)

    def is_setting(self, text: str) -> bool:
        """Such as `warning` and `RollingUpdate`."""
        return self.is_ordinary(text) or (
            text.isalpha() and not text.islower() and all(map(words.is_ordinary, names.words_of(text)))
        )


def _unescaped(text: str) -> str:
    """As a value was before `toJson`, `quote` or `toYaml`."""
    return _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), text).replace("''", "'")


def _is_certificate(text: str) -> bool:
    return text.lstrip().startswith("-----BEGIN CERTIFICATE") and "PRIVATE KEY" not in text


def _stands_alone(text: str, start: int, end: int) -> bool:
    joins_before = text[start - 1 : start].isalnum() and not text.endswith((" -p", "\\n", "\\t"), 0, start)
    return not (joins_before and text[start].isalnum()) and not (
        text[end : end + 1].isalnum() and text[end - 1].isalnum()
    )
