"""Finds any number of texts in another in one pass, while more are being added."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ahocorasick_rs import AhoCorasick

Span = tuple[int, int]

# The automaton holds only so much from the middle of each text, where two keys or certificates differ.
_ANCHOR = 16


class Search:
    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._texts: set[str] = set()
        self._endings: set[str] = set()
        self._lengths: dict[str, set[int]] = defaultdict(set)
        self._new: list[str] = []
        self._tiers: list[tuple[list[str], AhoCorasick]] = []
        self.add(texts)

    def __bool__(self) -> bool:
        return bool(self._texts)

    def __contains__(self, text: str) -> bool:
        return text in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            if text and text not in self._texts:
                start = _anchor_start(len(text))
                if (anchor := _encodable(text[start : start + _ANCHOR])) not in self._lengths:
                    self._new.append(anchor)
                self._lengths[anchor].add(len(text))
                self._texts.add(text)
                self._endings |= {text[:_ANCHOR], text[-_ANCHOR:]}

    def spans(self, text: str) -> Iterator[Span]:
        """They may overlap, but one that is longer than an anchor does not overlap itself."""
        self._build()
        haystack, reached = _encodable(text), dict[tuple[str, int], int]()
        for anchors, automaton in self._tiers:
            for index, at, _ in automaton.find_matches_as_indexes(haystack, overlapping=True):
                for length in self._lengths[anchors[index]]:
                    start = at - _anchor_start(length)
                    if length <= _ANCHOR:
                        if text[start : start + length] in self._texts:
                            yield start, start + length
                    elif start >= reached.get((anchors[index], length), 0) and self._is_at(text, start, length):
                        reached[anchors[index], length] = start + length
                        yield start, start + length

    def _is_at(self, text: str, start: int, length: int) -> bool:
        end = start + length
        endings = (text[start : start + _ANCHOR], text[end - _ANCHOR : end])
        return end <= len(text) and self._endings.issuperset(endings) and text[start:end] in self._texts

    def _build(self) -> None:
        """An automaton cannot grow. Merging only those of a like size builds each anchor a few times at most."""
        anchors, self._new = self._new, []
        while anchors and self._tiers and len(self._tiers[-1][0]) <= 2 * len(anchors):
            anchors = self._tiers.pop()[0] + anchors
        if anchors:
            anchors.sort()  # so that building a large one jumps about less in memory
            self._tiers.append((anchors, AhoCorasick(anchors, store_patterns=False)))


def _anchor_start(length: int) -> int:
    return max(0, (length - _ANCHOR) // 2)


def _encodable(text: str) -> str:
    """Of the same length, without lone surrogates."""
    return text if text.isascii() else text.encode(errors="replace").decode()
