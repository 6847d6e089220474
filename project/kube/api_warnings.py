"""What the API server says in its `Warning` headers, such as that a version of a kind is deprecated."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MOST_SHOWN = 20
MAX_LENGTH = 500

_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


class Heard(set[str]):
    def notes(self, mask: Callable[[str], str]) -> list[str]:
        """For a plan. They are sorted, since its requests run side by side."""
        notes = [f"The cluster warns: {mask(text)[:MAX_LENGTH]}" for text in sorted(self)[:MOST_SHOWN]]
        return notes + [f"The cluster has {len(self) - MOST_SHOWN} more warnings."] * (len(self) > MOST_SHOWN)


_heard: ContextVar[Heard | None] = ContextVar("warnings", default=None)


@contextmanager
def listening(passed_on_as: Callable[[str], str] = str) -> Iterator[Heard]:
    """To every request inside the block. Reads count too: an object that would not change may get no dry run."""
    outer, token = _heard.get(), _heard.set(heard := Heard())
    try:
        yield heard
    finally:
        _heard.reset(token)
        if outer is not None:
            outer.update([passed_on_as(text) for text in heard])


def note(headers: Iterable[str]) -> None:
    """A proxy may have joined several. The library reads a header as Latin-1, and the server writes UTF-8."""
    if (heard := _heard.get()) is not None:
        texts = (re.sub(r"\\(.)", r"\1", text) for header in headers for text in _WARNING.findall(header))
        heard.update([text.encode("latin-1", "replace").decode(errors="replace") for text in texts if text])
