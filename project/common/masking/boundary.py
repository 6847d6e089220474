"""The last look at text that leaves the product, so that code which forgets to mask leaks nothing.

A request or a step is `guarded`. What may hold secrets is noted where it is read: encrypted columns, Secrets, Helm's
records, and all that a masker learns. The response, the Events and the lines of the server's log are then searched.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache

from project.common.errors import Problem
from project.common.masking import shapes, spotting
from project.common.masking.masker import Masker, blanked, joined
from project.common.masking.search import Search, Span

HIDDEN = "<secret>"
_SHORTEST = 7
_MOST_REMEMBERED_CHARACTERS = 20_000_000

Lesson = Callable[[Masker], object]


class _Memory:
    """What each lesson taught. An open page reads the same rows and records every few seconds."""

    def __init__(self) -> None:
        self._taught: dict[Hashable, list[str]] = {}
        self._size = 0

    def of(self, key: Hashable, lesson: Lesson) -> list[str]:
        if (found := self._taught.get(key)) is None:
            masker = Masker(b"")
            with suppress(Problem):  # whoever wanted to show it has met the same fault
                lesson(masker)
            found = [text for text in masker.known.spellings() if not masker.known.is_public(text)]
            self._size += 1000 + sum(map(len, found))
            if self._size > _MOST_REMEMBERED_CHARACTERS:
                self._taught, self._size = {}, 0
            self._taught[key] = found
        return found


_memory = _Memory()
_handed_over: set[str] = set()


class Guard:
    def __init__(self, masker: Masker, sent: Callable[[], str]) -> None:
        self.is_open = False
        self.for_the_answer: Guard = self
        self.maskers = [masker]
        self.lessons: dict[Hashable, Lesson] = {}
        self._sent = cache(sent)
        self._secrets = Search()
        self._counts = cache(self._is_unmistakable)

    def catch_up(self) -> None:
        """Learning waits until there is a text to look at."""
        while self.lessons:
            self._secrets.add(_memory.of(*self.lessons.popitem()))
        self._secrets.add(text for masker in self.maskers for text in masker.known.spellings())

    def spans(self, text: str, *, by_shape: bool = True) -> list[Span]:
        """What the reader has just typed is not hidden from them. That would lose it, and confirm a guess."""
        known = [(start, end) for start, end in self._secrets.spans(blanked(text)) if self._counts(text[start:end])]
        evident = spotting.self_evident(text) if by_shape else ()
        return [*known, *((start, end) for start, end in evident if text[start:end] not in self._sent())]

    def hide(self, text: str, *, by_shape: bool = True) -> str:
        return self.maskers[0].hide(text, self.spans(text, by_shape=by_shape))

    def _is_unmistakable(self, text: str) -> bool:
        """One page may show many releases, and a password of one may be the name of another."""
        if len(text) < _SHORTEST or shapes.is_name(text) or shapes.is_place(text):
            return False
        if (" " in text and shapes.is_wordy(text)) or self.maskers[0].known.is_setting(text):
            return False
        return text not in self._sent() and not any(masker.known.is_public(text) for masker in self.maskers)


_guard: ContextVar[Guard | None] = ContextVar("guard", default=None)


@contextmanager
def guarded(masker: Masker, sent: Callable[[], str] = str) -> Iterator[Guard]:
    """`sent` gives the text of the request."""
    token = _guard.set(guard := Guard(masker, sent))
    try:
        yield guard
    finally:
        _guard.reset(token)


def consult(masker: Masker) -> Masker:
    if guard := _guard.get():
        guard.maskers.append(masker)
    return masker


def note(key: Hashable, lesson: Lesson) -> None:
    """`lesson` teaches a masker the secrets of what was just read. `key` changes whenever that does."""
    if guard := _guard.get():
        guard.lessons[key] = lesson


def open_up() -> None:
    """For a response whose reader may see secrets, and has asked to."""
    if guard := _guard.get():
        guard.is_open = True


def expect_guesses(own: Masker) -> None:
    """For a reader who can make the answer hold any text, and must not learn which of it is a secret.

    The answer then loses only what is shaped like one, to masks from `own`. The log still loses all.
    """
    if guard := _guard.get():
        guard.for_the_answer = Guard(own, guard._sent)


def hand_over(secrets: Iterable[str]) -> None:
    """For those that any program which this process starts may get, and may quote when it fails."""
    _handed_over.update(secret for secret in secrets if len(secret) >= _SHORTEST)


def hide(text: str) -> str:
    """A message for an Event, a notification or the server's log."""
    if guard := _guard.get():
        guard.catch_up()
        text = guard.hide(text, by_shape=False)
    return _without(text, list(spotting.in_prose(text)))


def hide_output(text: str) -> str:
    """A few lines that a hook or a script printed, for a message that everyone may read."""
    known = [found.span() for secret in _handed_over.copy() for found in re.finditer(re.escape(secret), text)]
    return _without(text, [*known, *spotting.in_prose(text), *spotting.random_words(text)])


def _without(text: str, spans: list[Span]) -> str:
    edges = [0, *(edge for span in joined(spans) for edge in span), len(text)]
    return HIDDEN.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
