"""What the code at hand may reach while it works for a limited person. `access` applies it to every client and to Helm.

It is ambient, so that no call deep inside a plan or a step can forget it. Threads do not inherit it: give them a
client.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from project.accounts.roles import Actor

_DISCOVERY = re.compile(r"/version|/apis?|/api/v1|/apis/[^/]+(/[^/]+)?")
_NAMESPACED = re.compile(r"(?:/api/v1|/apis/[^/]+/[^/]+)/namespaces/([^/]+)(?:/.*)?")


@dataclass
class Confinement:
    actor: Actor
    # The cluster and the namespace whose account acts. Without them, nothing can be written and Helm cannot run.
    place: tuple[str, str] | None = None
    has_account: bool = False  # so that it is checked once

    def allows(self, cluster: str, path: str) -> bool:
        if {".", ".."} & set(path.split("/")):
            return False
        if inside := _NAMESPACED.fullmatch(path):
            return self.actor.reaches(cluster, inside[1])
        return bool(_DISCOVERY.fullmatch(path))


_current: ContextVar[Confinement | None] = ContextVar("confinement", default=None)


def current() -> Confinement | None:
    return _current.get()


def sees(cluster: str, namespace: str) -> bool:
    return not (held := current()) or held.actor.reaches(cluster, namespace)


def reading(actor: Actor | None) -> AbstractContextManager[None]:
    """With Quarterdeck's own credentials, but only in the actor's namespaces."""
    return _holding(Confinement(actor) if actor and actor.is_limited else None)


def acting(actor: Actor | None, cluster: str, namespace: str) -> AbstractContextManager[None]:
    """As the namespace's account, so that the API server itself refuses whatever lies outside."""
    return _holding(Confinement(actor, (cluster, namespace)) if actor and actor.is_limited else None)


def only_reading() -> AbstractContextManager[None]:
    """For a look at the actor's other namespaces, which the acting account cannot read."""
    return reading(held.actor if (held := current()) else None)


@contextmanager
def _holding(confinement: Confinement | None) -> Iterator[None]:
    token = _current.set(confinement)
    try:
        yield
    finally:
        _current.reset(token)
