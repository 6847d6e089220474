"""Carries what a refused change was about out of its transaction, to where it is audited."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from project.common.errors import Problem


@dataclass(frozen=True)
class Refusal:
    target: str
    what: str
    problem: Problem | None


_noted: ContextVar[list[Refusal]] = ContextVar("refusals")


@contextmanager
def noting(target: str, what: str) -> Iterator[None]:
    """Says what a refusal from inside was about. It is audited even if a view catches it."""
    try:
        yield
    except Problem as problem:
        _noted.get([]).append(Refusal(target, what, problem))
        raise


@contextmanager
def collecting() -> Iterator[list[Refusal]]:
    outer = _noted.set(noted := list[Refusal]())
    try:
        yield noted
    finally:
        _noted.reset(outer)
